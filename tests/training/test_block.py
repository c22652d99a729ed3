"""Weight averaging and epoch snapshots."""

from dataclasses import replace

import pytest
import torch
from helpers import make_job, train_stack

from deepjury.training.averaging import DECAY_EXPONENT, UPDATE_INTERVAL
from deepjury.training.block import train_block
from deepjury.training.context import TaskContext
from deepjury.training.spec import NetworkSpec

SPECS = [NetworkSpec(0), NetworkSpec(1)]


def test_weight_averaging_returns_the_polynomial_average_of_the_iterates(blobs):
    """An epoch has as many steps as the update interval, so the epoch snapshots are the averaged iterates."""
    parameters = {"epochs": 20, "batch_size": 240 // UPDATE_INTERVAL}
    job = make_job(*blobs, epoch_candidates=range(1, 20), **parameters)
    iterates = train_block(job, SPECS, TaskContext())[1]["head.weight"]
    expected = iterates[0]
    for update_count, weights in enumerate(iterates, 1):
        expected = expected + min(1, DECAY_EXPONENT / update_count) * (weights - expected)
    actual = train_stack(make_job(*blobs, recipe={"weight_averaging": True}, **parameters), SPECS)["head.weight"][1]
    torch.testing.assert_close(actual, expected)
    assert not torch.allclose(actual, iterates[-1], atol=1e-5)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"recipe": {"normalize": True, "gates": True, "weight_averaging": True}}, {"denoising": "layerwise"}],
    ids=str,
)
def test_a_snapshot_equals_a_run_that_stops_at_its_epoch(blobs, step_counter, parameters):
    job = make_job(*blobs, epochs=4, epoch_candidates=(1, 3), noise={"dropout": 0.1}, **parameters)
    for index, epoch in enumerate((1, 3, 4)):
        step_counter.count = 0
        stopped = train_stack(replace(job, config=job.config.select_snapshot(index)), SPECS)
        assert step_counter.count == 8 * (epoch + (4 if "denoising" in parameters else 0))
        torch.testing.assert_close(train_stack(job, SPECS, index), stopped, atol=0, rtol=0)
