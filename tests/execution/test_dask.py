"""Fits on a Dask cluster on the loopback interface."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import joblib
import numpy as np
import pytest
from helpers import (
    CPU,
    SMALL_OPTIONS,
    assert_similar_probabilities,
    get_member_weights,
    keep_all_groups,
    make_default_classifier,
    make_job,
    make_small_classifier,
    run_cli,
    wait_until,
)

from deepjury import load
from deepjury.execution.backends import DaskBackend, Task
from deepjury.training.context import TaskContext

distributed = pytest.importorskip("distributed")


@pytest.fixture
def client():
    """A client of two workers in this process."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    with (
        distributed.Client(n_workers=2, threads_per_worker=1, memory_limit=0, **options) as client,
        joblib.parallel_config(backend="dask"),
    ):
        yield client


def count_executed_tasks(client):
    return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_cluster_trains_the_same_groups(mixed_table, multi_group_classifier, client):
    with keep_all_groups():
        remote = make_default_classifier(n_jobs=-1).fit(*mixed_table)
    assert_similar_probabilities(remote, multi_group_classifier, mixed_table[0])
    assert min(count_executed_tasks(client)) > 0


def test_the_rows_are_uploaded_once_for_all_phases(blobs, client, monkeypatch):
    uploaded, upload_value = [], DaskBackend._upload_value
    monkeypatch.setattr(
        DaskBackend, "_upload_value", lambda self, value: uploaded.append(value) or upload_value(self, value)
    )
    make_small_classifier(epochs=1, emphasis="auto", guide_folds=5).fit(*blobs)
    jobs = [value for value in uploaded if not isinstance(value, np.ndarray)]
    assert len(jobs) == len(uploaded) - 1 == 7 and all(job.data.inputs is None for job in jobs)


def test_the_cluster_drops_a_result_once_it_is_downloaded(blobs, client):
    tasks = [Task(lambda job, items, context: items, [index], TaskContext(CPU)) for index in range(2)]
    with closing(DaskBackend(client, 2).run_tasks(make_job(*blobs), tasks, 1, lambda fraction: None)) as results:
        assert sorted([next(results), next(results)]) == [(0, [0]), (1, [1])]
        wait_until(lambda: not any("run_on_cluster" in key for key in client.who_has()), timeout=20)


@pytest.fixture
def process_client(tmp_path):
    """A client of two worker processes, each started as the docs say."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    with distributed.Client(n_workers=0, set_as_default=False, **options) as client:
        command = [sys.executable, "-m", "dask", "worker", client.scheduler.address, "--nthreads", "1", "--no-nanny"]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
        processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            yield client
        finally:
            for process in processes:
                process.kill()
                process.wait()


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_a_fit_recovers_from_the_exit_of_the_only_worker_that_holds_the_rows(process_client, tmp_path):
    client, marker_path = process_client, tmp_path / "killed"
    command = ["fit", "digits", *SMALL_OPTIONS, "--epochs", "1", "--device", "cpu", "-o"]
    assert run_cli(*command, tmp_path / "local.jury").status == 0

    def install_fault(dask_worker):
        """The worker that starts the last member waits until the other has no copy of the rows, and dies."""
        from deepjury.training import block

        build_network = block.build_network

        def build_or_exit(job, specs, device):
            if specs[0].member_index == 2 and not marker_path.exists():
                marker_path.touch()
                for _ in range(600):
                    distributed.get_client().amm.run_once()
                    workers_by_key = distributed.get_client().who_has()
                    if all(
                        set(workers_by_key[key]) == {dask_worker.address}
                        for key in workers_by_key
                        if "return_value" in key
                    ):
                        os.kill(os.getpid(), signal.SIGKILL)
                    time.sleep(0.1)
            return build_network(job, specs, device)

        block.build_network = build_or_exit

    client.run(install_fault)
    result = run_cli(*command, tmp_path / "cluster.jury", "--cluster", client.scheduler.address)
    assert result.status == 0 and len(client.nthreads()) == 1, result.err
    local, remote = (get_member_weights(load(tmp_path / name)) for name in ("local.jury", "cluster.jury"))
    np.testing.assert_allclose(local["head.weight"], remote["head.weight"], atol=1e-4)

    # A task that the first fit cancelled may still be running, and is counted when it ends.
    wait_until(lambda: not any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()))
    [count_before] = count_executed_tasks(client)
    result = run_cli(*command, tmp_path / "again.jury", "--n-members", 2, "--cluster", client.scheduler.address)
    upload_count = 2  # the rows and the job
    assert result.status == 0 and count_executed_tasks(client) == [count_before + upload_count + 2]
