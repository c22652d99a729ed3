"""Concurrent tasks in one process, each with its own part of PyTorch's threads.

Intra-op threads synchronise at the end of every operation. Threads with one task each never do, and keep
that task's weights in their own cache.
"""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import TypeVar

import torch

from deepjury.execution.cpu_load import adapt_thread_count
from deepjury.progress import ProgressCallback

T = TypeVar("T")


def run_in_threads(
    tasks: Sequence[Callable[[ProgressCallback], T]], worker_count: int, report_progress: ProgressCallback
) -> Generator[T, None, None]:
    """Yield the tasks' results as they complete. After an error, the others stop at their next report."""
    worker_count, thread_count = max(1, min(worker_count, len(tasks))), torch.get_num_threads()
    fractions, cancelled = [0.0] * len(tasks), threading.Event()

    def run_task(index: int) -> T:
        def report_task_progress(fraction: float) -> None:
            if cancelled.is_set():
                raise CancelledError
            adapt_thread_count(thread_count, worker_count)
            fractions[index] = fraction
            report_progress(sum(fractions) / len(tasks))

        adapt_thread_count(thread_count, worker_count)
        result = tasks[index](report_task_progress)
        fractions[index] = 1.0
        return result

    pool = ThreadPoolExecutor(worker_count)  # it starts no thread before its first task
    try:
        if worker_count == 1:
            yield from map(run_task, range(len(tasks)))
            return
        # No list keeps the futures, so each result is freed once the caller has consumed it.
        for future in as_completed([pool.submit(run_task, index) for index in range(len(tasks))]):
            yield future.result()
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
        if worker_count > 1 or torch.get_num_threads() != thread_count:
            torch.set_num_threads(thread_count)
