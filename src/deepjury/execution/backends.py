"""Where tasks run: in threads of this process, in joblib's worker processes, or on a Dask cluster."""

import os
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import joblib
import psutil
import torch
from joblib.parallel import LokyBackend, get_active_backend

from deepjury.execution.threads import run_in_threads
from deepjury.nn.stacked_model import StateDict
from deepjury.progress import ProgressCallback
from deepjury.training.context import TaskContext

TaskFunction = Callable[[Any, Sequence[Any], TaskContext], list[StateDict]]
"""Takes a job, some items and a context, and returns one result for each item."""
TaskResults = Generator[tuple[int, list[StateDict]], None, None]

MIN_PROCESS_SECONDS = 60  # under a shorter time limit, starting worker processes costs more than they gain


@dataclass(frozen=True)
class Task:
    function: TaskFunction
    items: Sequence[Any]
    context: TaskContext


class Backend(ABC):
    is_local = True
    """Whether the workers share this machine's clock and memory."""

    @abstractmethod
    def get_worker_count(self, max_threads: int) -> int:
        """Return how many tasks run at once, if this process could run `max_threads`."""

    @abstractmethod
    def run_tasks(self, job: Any, tasks: list[Task], max_threads: int, report: ProgressCallback) -> TaskResults:
        """Yield the index and the results of each task as it completes."""


class ThreadBackend(Backend):
    def get_worker_count(self, max_threads: int) -> int:
        return max_threads

    def run_tasks(self, job: Any, tasks: list[Task], max_threads: int, report: ProgressCallback) -> TaskResults:
        def run_task(index: int, report_progress: ProgressCallback) -> tuple[int, list[StateDict]]:
            context = replace(tasks[index].context, report_progress=report_progress)
            return _run_task(index, job, replace(tasks[index], context=context))

        return run_in_threads([partial(run_task, index) for index in range(len(tasks))], max_threads, report)


@dataclass(frozen=True)
class JoblibBackend(Backend):
    worker_count: int

    def get_worker_count(self, max_threads: int) -> int:
        return self.worker_count

    def run_tasks(self, job: Any, tasks: list[Task], max_threads: int, report: ProgressCallback) -> TaskResults:
        # Copy-on-write maps share the rows with local workers, as writable arrays, which PyTorch requires.
        options: dict[str, Any] = {"return_as": "generator_unordered", "batch_size": 1, "mmap_mode": "c"}
        if isinstance(get_active_backend()[0], LokyBackend):
            options |= {"initializer": _exit_with_parent, "initargs": (os.getpid(),)}
        parallel = joblib.Parallel(self.worker_count, **options)
        return parallel(joblib.delayed(_run_task)(index, job, task) for index, task in enumerate(tasks))


class DaskBackend(Backend):
    is_local = False

    def __init__(self, client: Any, worker_count: int) -> None:
        self._client, self._worker_count = client, worker_count
        self._input_futures: dict[int, tuple[Any, Any]] = {}  # by id; the array is kept so that the id stays valid

    def get_worker_count(self, max_threads: int) -> int:
        return self._worker_count

    def run_tasks(self, job: Any, tasks: list[Task], max_threads: int, report: ProgressCallback) -> TaskResults:
        from distributed import as_completed

        inputs = job.data.inputs
        if id(inputs) not in self._input_futures:
            self._input_futures[id(inputs)] = inputs, self._upload_value(inputs)
        arguments = self._upload_value(_replace_inputs(job, None)), self._input_futures[id(inputs)][1]
        futures = [
            self._client.submit(partial(_run_on_cluster, index, task), *arguments, pure=False)
            for index, task in enumerate(tasks)
        ]
        try:
            for future in as_completed(futures, loop=self._client.loop):
                result = future.result()
                future.release()  # the scheduler recomputes any referenced result whose worker dies
                yield result
        finally:
            self._client.cancel(futures)

    def _upload_value(self, value: Any) -> Any:
        """Return a future of `value`. Unlike scattered data, the scheduler can restore it if its workers die."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(partial(_return_value, value), pure=False)


def select_backend(n_jobs: int | None, device: torch.device, time_limit: float | None) -> Backend:
    """Resolve `n_jobs` under joblib's active backend. Local processes never outnumber the cores or the GPUs."""
    joblib_backend, default_n_jobs = get_active_backend()
    worker_count = joblib.effective_n_jobs(default_n_jobs if n_jobs is None else n_jobs)
    if client := getattr(joblib_backend, "client", None):
        return DaskBackend(client, worker_count)
    if isinstance(joblib_backend, LokyBackend):
        worker_count = min(worker_count, torch.cuda.device_count() if device.type == "cuda" else joblib.cpu_count())
        if time_limit is not None and time_limit < MIN_PROCESS_SECONDS:
            worker_count = 1
    return JoblibBackend(worker_count) if worker_count > 1 else ThreadBackend()


def _run_task(index: int, job: Any, task: Task) -> tuple[int, list[StateDict]]:
    try:
        return index, task.function(job, task.items, task.context)
    except torch.OutOfMemoryError as error:
        raise MemoryError("the GPU ran out of memory; lower batch_size or hidden_layer_sizes") from error
    except RuntimeError as error:
        if "allocate memory" not in str(error):  # PyTorch has no exception type for a failed CPU allocation
            raise
        raise MemoryError("the process ran out of memory; lower batch_size or hidden_layer_sizes") from error


def _run_on_cluster(index: int, task: Task, job: Any, inputs: Any) -> tuple[int, list[StateDict]]:
    return _run_task(index, _replace_inputs(job, inputs), task)


def _replace_inputs(job: Any, inputs: Any) -> Any:
    return replace(job, data=replace(job.data, inputs=inputs))


def _return_value(value: Any) -> Any:
    return value


def _exit_with_parent(parent_pid: int) -> None:
    """End this worker process, busy or idle, within a second of its parent, even if the parent is killed."""

    def wait_for_parent_exit() -> None:
        with suppress(psutil.NoSuchProcess):  # an ancestor can exit while they are listed
            while parent_pid in (ancestor.pid for ancestor in psutil.Process().parents()):
                time.sleep(1)
        os._exit(1)

    threading.Thread(target=wait_for_parent_exit, daemon=True).start()
