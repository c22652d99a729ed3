"""Adaptation of PyTorch's thread count to the load of other processes.

Intra-op threads spin at the end of each operation until all have finished. If one of them shares its core with
another process, every operation waits for the scheduler, and training is many times slower than on one thread.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from functools import cache

import psutil
import torch

MIN_MEASUREMENT_SECONDS, MAX_MEASUREMENT_SECONDS = 0.4, 5.0  # a longer interval does not show the current load


class LoadMonitor:
    """Measures how many of the cores on which this process may run are not used by other processes."""

    def __init__(self) -> None:
        process = psutil.Process()
        self._cores = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(os.cpu_count() or 1)
        self._lock, self._busy_core_count = threading.Lock(), 0
        self._start_time, self._start_seconds = time.monotonic(), self._read_other_process_seconds()

    def limit_threads(self, max_threads: int) -> int:
        """Return `max_threads`, or the number of available cores if that is lower."""
        with self._lock:
            if (elapsed := time.monotonic() - self._start_time) >= MIN_MEASUREMENT_SECONDS:
                seconds = self._read_other_process_seconds()
                is_current = elapsed <= MAX_MEASUREMENT_SECONDS
                self._busy_core_count = round((seconds - self._start_seconds) / elapsed) if is_current else 0
                self._start_time, self._start_seconds = self._start_time + elapsed, seconds
        return min(max_threads, len(self._cores) - self._busy_core_count)

    def _read_other_process_seconds(self) -> float:
        """Return the total time for which the cores ran other processes, up to a constant."""
        cores = [times for index, times in enumerate(psutil.cpu_times(percpu=True)) if index in self._cores]
        return sum(times.user + times.system for times in cores) - time.process_time()


@cache
def get_load_monitor() -> LoadMonitor:
    """Return the monitor of this process. Sharing it lets a short phase use the previous phase's measurement."""
    return LoadMonitor()


def adapt_thread_count(max_threads: int, worker_count: int = 1) -> None:
    """Give the calling thread, one of `worker_count` workers, its part of the available cores."""
    available_count = get_load_monitor().limit_threads(max_threads) if max_threads > 1 else 1
    # A thread's first `get_num_threads` copies the global count, so it must precede `set_num_threads`.
    if (thread_count := max(1, available_count // worker_count)) != torch.get_num_threads():
        torch.set_num_threads(thread_count)


@contextlib.contextmanager
def avoid_busy_cores() -> Iterator[None]:
    """Apply `adapt_thread_count`, and restore the thread count on exit. It is also a decorator."""
    adapt_thread_count(caller_count := torch.get_num_threads())
    try:
        yield
    finally:
        if torch.get_num_threads() != caller_count:
            torch.set_num_threads(caller_count)
