"""Worker threads, and the thread count under a CPU quota and under load."""

import threading
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import CPU, make_job, make_small_classifier
from torch import nn

from deepjury import devices
from deepjury.ensemble import ensemble
from deepjury.execution import capacity, cpu_load
from deepjury.execution.threads import run_in_threads
from deepjury.progress import ignore_progress


@pytest.fixture(autouse=True)
def _use_two_threads(monkeypatch):
    monkeypatch.setattr(devices, "get_core_count", lambda: 2)
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


def test_worker_threads_run_concurrently_and_divide_the_intra_op_threads():
    barrier, reports = threading.Barrier(2, timeout=30), []

    def run_task(report):
        barrier.wait()
        report(1.0)
        return torch.get_num_threads()

    assert list(run_in_threads([run_task] * 4, 2, reports.append)) == [1] * 4
    assert (max(reports), torch.get_num_threads()) == (1, 2)


def test_an_error_in_one_worker_cancels_the_others():
    def loop_forever(report):
        while True:
            report(0.0)

    def raise_error(report):
        raise ValueError("diverged")

    with pytest.raises(ValueError, match="diverged"):
        list(run_in_threads([loop_forever, raise_error, loop_forever], 2, ignore_progress))
    assert torch.get_num_threads() == 2


def test_only_large_networks_get_worker_threads(blobs):
    large = make_job(*blobs, hidden_layer_sizes=(600, 600))
    assert [capacity.get_worker_thread_count(large, CPU, n) for n in (1, 2, 9)] == [1, 2, 2]
    assert capacity.get_worker_thread_count(make_job(*blobs), CPU, 9) == 1


def test_worker_threads_do_not_change_the_members(blobs, monkeypatch):
    single = make_small_classifier().fit(*blobs).predict_members(blobs[0])
    monkeypatch.setattr(capacity, "MIN_BYTES_PER_THREAD", 1)
    np.testing.assert_allclose(make_small_classifier().fit(*blobs).predict_members(blobs[0]), single, atol=1e-3)


@pytest.mark.parametrize("share_encoder", [False, True])
def test_worker_threads_keep_the_row_order_in_prediction(blobs, monkeypatch, share_encoder):
    fitted, X = make_small_classifier(share_encoder=share_encoder).fit(*blobs), np.tile(blobs[0], (3, 1))[1:]
    with mock.patch.object(ensemble, "MIN_ROWS_PER_THREAD", 10**9):
        members, proba = fitted.predict_members(X), fitted.predict_proba(X)
    monkeypatch.setattr(ensemble, "run_in_threads", spy := mock.Mock(wraps=run_in_threads))
    np.testing.assert_allclose(fitted.predict_members(X), members, atol=1e-5)
    np.testing.assert_allclose(fitted.predict_proba(X), proba, atol=1e-5)
    assert [call.args[1] for call in spy.call_args_list] == [2, 2]


def test_fit_and_prediction_stay_within_the_cpu_quota(blobs, monkeypatch):
    thread_counts = set()

    class RecordingIdentity(nn.Identity):
        def forward(self, x):
            thread_counts.add(torch.get_num_threads())
            return super().forward(x)

    monkeypatch.setattr(devices, "get_core_count", lambda: 1)
    make_small_classifier(encoder=lambda: nn.Sequential(RecordingIdentity(), nn.LazyLinear(4)), epochs=1).fit(
        *blobs
    ).predict(blobs[0])
    assert thread_counts == {1} and torch.get_num_threads() == 2


def test_the_thread_count_follows_the_load_of_other_processes(monkeypatch):
    state = SimpleNamespace(now=0.0, own_seconds=0.0, other_process_seconds=0.0)

    def get_core_times(percpu):
        return [SimpleNamespace(user=(state.own_seconds + state.other_process_seconds) / 2, system=0.0)] * 2

    clock = SimpleNamespace(monotonic=lambda: state.now, process_time=lambda: state.own_seconds)
    process = SimpleNamespace(cpu_affinity=lambda: [0, 1])
    monkeypatch.setattr(cpu_load, "time", clock)
    monkeypatch.setattr(cpu_load, "psutil", SimpleNamespace(cpu_times=get_core_times, Process=lambda: process))

    monkeypatch.setattr(cpu_load, "get_load_monitor", mock.Mock(return_value=cpu_load.LoadMonitor()))

    def record_thread_counts(report_progress):
        counts = []
        for other_process_load in (0.0, 0.7, 1.0, 0.1, 1.8):
            state.now += 1
            state.other_process_seconds += other_process_load
            state.own_seconds += 2 - other_process_load
            report_progress(0.0)
            counts.append(torch.get_num_threads())
        return counts

    assert list(run_in_threads([record_thread_counts], 1, ignore_progress)) == [[2, 1, 1, 2, 1]]
    with cpu_load.avoid_busy_cores():
        assert torch.get_num_threads() == 1
    assert torch.get_num_threads() == 2
    state.now += 60
    state.other_process_seconds += 60
    with cpu_load.avoid_busy_cores():
        assert torch.get_num_threads() == 2, "an outdated measurement is discarded"
