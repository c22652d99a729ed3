"""joblib's worker processes."""

import contextlib
import os
import subprocess
import sys

import joblib
import numpy as np
import psutil
import pytest
import torch
from helpers import (
    CPU,
    assert_similar_probabilities,
    keep_all_groups,
    make_default_classifier,
    make_small_classifier,
    wait_until,
)

from deepjury.execution.backends import JoblibBackend, Task, ThreadBackend, select_backend
from deepjury.progress import ignore_progress
from deepjury.training.context import TaskContext


def test_worker_processes_train_the_same_networks(blobs):
    if joblib.cpu_count() < 2:
        pytest.skip("needs two cores")
    one, two = (make_small_classifier(n_members=6, n_jobs=n).fit(*blobs).predict_members(blobs[0]) for n in (1, 2))
    np.testing.assert_allclose(one, two, atol=1e-3)


def test_workers_times_threads_stay_within_the_cores():
    def get_thread_count():
        import torch

        return torch.get_num_threads()

    for n_jobs in (-1, 1000):
        workers = select_backend(n_jobs, CPU, None).get_worker_count(1)
        assert (
            workers * max(joblib.Parallel(workers)(joblib.delayed(get_thread_count)() for _ in range(4)))
            <= joblib.cpu_count()
        )


def test_worker_processes_train_the_same_groups(mixed_table, multi_group_classifier):
    with keep_all_groups():
        parallel = make_default_classifier(n_jobs=2).fit(*mixed_table)
    assert_similar_probabilities(parallel, multi_group_classifier, mixed_table[0])


def test_no_process_starts_under_a_short_time_limit(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    assert [type(select_backend(2, CPU, limit)) for limit in (3, 600)] == [ThreadBackend, JoblibBackend]


BLOCKING_SCRIPT = """
import time
from deepjury.execution.backends import JoblibBackend, Task

def sleep_forever(job, items, context):
    print("started", flush=True)
    time.sleep(1000)

list(JoblibBackend(2).run_tasks(None, [Task(sleep_forever, [], None)], 1, None))
"""


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_busy_and_idle_workers_exit_after_their_parent_is_killed():
    def has_exited(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    with subprocess.Popen([sys.executable, "-c", BLOCKING_SCRIPT], stdout=subprocess.PIPE, text=True) as parent:
        assert parent.stdout.readline() == "started\n"
        children = psutil.Process(parent.pid).children()
        parent.kill()
    try:
        assert len(children) >= 2
        wait_until(lambda: all(map(has_exited, children)))
    finally:
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()


def test_a_failed_allocation_becomes_a_memory_error():
    task = Task(lambda job, items, context: torch.empty(2**60, dtype=torch.uint8), [], TaskContext())
    with pytest.raises(MemoryError, match="lower batch_size"):
        list(ThreadBackend().run_tasks(None, [task], 1, ignore_progress))
