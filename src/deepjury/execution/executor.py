"""Runs the tasks of any member group: in parallel, within the time limit, and only once."""

import math
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
import torch

from deepjury.execution.backends import Backend, Task, TaskFunction, ThreadBackend
from deepjury.execution.checkpoints import Checkpoints
from deepjury.nn.stacked_model import StateDict
from deepjury.progress import open_progress_bar, scale_progress
from deepjury.training.context import StateStore, TaskContext, TimeBudget

SECONDS_KEY = "elapsed_seconds"  # in a checkpoint, beside the tensors of a result


@dataclass(frozen=True, eq=False)
class Workload:
    """Items that each produce a state dict. One task computes one block of items."""

    title: str
    """Labels the progress bar. It is part of the checkpoint digest, so a group uses its unique name."""
    function: TaskFunction
    job: Any
    """The first argument of `function`: a dataclass with the `TrainingData` in its field `data`."""
    items: Sequence[Any]
    """Each has a `repr` that identifies it within the job."""
    checkpoint_key: Any = None
    """All that determines the results besides the items; by default `job`."""
    max_block_size: int = 1
    max_threads: int = 1
    """The number of tasks that one process should run at once."""
    min_item_count: int | None = None
    """The leading items that are computed however short the time is; by default all."""
    items_per_member: int = 1
    """Later items are dropped in multiples of this."""
    reserved_seconds_per_item: float = 0.0
    """The time that the caller needs for each result, which is deducted from the tasks' time budget."""


@dataclass(frozen=True, eq=False)
class Executor:
    device: torch.device
    backend: Backend = field(default_factory=ThreadBackend)
    checkpoint_directory: Path | None = None
    deadline: float = math.inf
    """In the time of `time.monotonic`."""
    time_limit: float | None = None
    """Part of the checkpoint digest, as it can shorten training."""
    verbose: bool = False
    restored_seconds: list[float] = field(default_factory=list)
    """The original computing time of each result that was read from a checkpoint. Copies share this list."""

    @property
    def remaining_seconds(self) -> float:
        return self.deadline - time.monotonic()

    def limit_time(self, fraction: float) -> Self:
        """Return an executor with `fraction` of the remaining time."""
        return replace(self, deadline=time.monotonic() + fraction * self.remaining_seconds)

    def run_workload(self, workload: Workload) -> Iterator[tuple[int, StateDict]]:
        """Yield the index and the result of each item, from a checkpoint or as soon as it is computed.

        Under a time limit the blocks run in rounds. One round with its full schedule is more accurate than two
        shortened ones, so a round may use all the remaining time, and later rounds are dropped.
        """
        items, worker_count = workload.items, self.backend.get_worker_count(workload.max_threads)
        checkpoints, completed = self._open_checkpoints(workload), set()
        for index, result in checkpoints.read_results(items) if checkpoints else ():
            completed.add(index)
            self.restored_seconds.append(float(result.pop(SECONDS_KEY, 0)))
            yield index, result
        if completed and self.verbose:
            print(f"{workload.title}: {len(completed):,} of {len(items):,} restored from checkpoints", file=sys.stderr)
        block_size = min(workload.max_block_size, math.ceil(len(items) / worker_count))
        rounds = [blocks := split_into_blocks(len(items), block_size, worker_count)]
        if math.isfinite(self.deadline):
            rounds = _split_into_rounds(blocks, worker_count, workload)
        previous_seconds = -math.inf
        with open_progress_bar(workload.title, self.verbose) as report_progress:
            for round_blocks in rounds:
                start_time = result_time = time.monotonic()
                reserved_seconds = workload.reserved_seconds_per_item * round_blocks[-1].stop
                if (seconds := self.remaining_seconds - reserved_seconds) < previous_seconds / 2:
                    return
                blocks_left = [left for block in round_blocks if (left := [i for i in block if i not in completed])]
                budget = TimeBudget(
                    seconds / max(1, math.ceil(len(blocks_left) / worker_count)),
                    start_time + seconds if self.backend.is_local else math.inf,
                )
                tasks = []
                for number, block in enumerate(blocks_left):
                    block_items = [items[index] for index in block]
                    store = checkpoints.get_state_store(block_items) if checkpoints else StateStore()
                    context = TaskContext(self._select_device(number, worker_count), budget, store)
                    tasks.append(Task(workload.function, block_items, context))
                fractions = len(completed) / len(items), sum(map(len, blocks_left)) / len(items)
                report = scale_progress(report_progress, *fractions)
                with closing(self.backend.run_tasks(workload.job, tasks, workload.max_threads, report)) as results:
                    for number, block_results in results:
                        if checkpoints:
                            item_seconds = (time.monotonic() - result_time) / len(block_results)
                            timed_results = [
                                result | {SECONDS_KEY: torch.tensor(item_seconds)} for result in block_results
                            ]
                            checkpoints.write_results(tasks[number].items, timed_results)
                        result_time = time.monotonic()
                        yield from zip(blocks_left[number], block_results, strict=True)
                        completed.update(blocks_left[number])
                        report_progress(len(completed) / len(items))
                previous_seconds = time.monotonic() - start_time

    def collect_results(self, workload: Workload) -> list[StateDict]:
        """Return the results of `run_workload` in the order of the items."""
        return [result for _, result in sorted(self.run_workload(workload), key=lambda pair: pair[0])]

    @cached_property
    def _version(self) -> str:
        return version("deepjury")

    def _open_checkpoints(self, workload: Workload) -> Checkpoints | None:
        if self.checkpoint_directory is None:
            return None
        key = workload.job if workload.checkpoint_key is None else workload.checkpoint_key
        digest = joblib.hash((self._version, workload.title, key, self.time_limit), coerce_mmap=True)
        return Checkpoints(self.checkpoint_directory, str(digest))

    def _select_device(self, task_index: int, worker_count: int) -> torch.device:
        if self.device == torch.device("cuda") and worker_count > 1:
            return torch.device("cuda", task_index % torch.cuda.device_count())
        return self.device


def split_into_blocks(item_count: int, block_size: int, worker_count: int) -> list[range]:
    """Return ranges of `block_size`. The last items are divided evenly, so that the workers finish together."""
    full_count = item_count - item_count % (block_size * worker_count)
    last_blocks = np.array_split(np.arange(full_count, item_count), worker_count)
    blocks = [range(start, start + block_size) for start in range(0, full_count, block_size)]
    return blocks + [range(block[0], block[-1] + 1) for block in last_blocks if len(block)]


def _split_into_rounds(blocks: list[range], worker_count: int, workload: Workload) -> list[list[range]]:
    """Each round occupies all workers and completes at least one more member. The first has the required items."""
    rounds: list[list[range]] = []
    min_stop = 0
    for start in range(0, len(blocks), worker_count):
        if not rounds:
            rounds.append([])
            min_stop = workload.min_item_count or len(workload.items)
        elif (stop := rounds[-1][-1].stop) >= min_stop:
            rounds.append([])
            min_stop = (stop // workload.items_per_member + 1) * workload.items_per_member
        rounds[-1] += blocks[start : start + worker_count]
    return rounds
