"""A whole step, optimizer included, can be recorded and replayed. Recorded CPU operations simulate the graph."""

import contextlib
from typing import ClassVar
from unittest import mock

import pytest
import torch
from helpers import have_equal_weights, make_job, make_small_classifier, train_stack
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from deepjury.config.network import Hyperparameters
from deepjury.training import trainer
from deepjury.training.spec import NetworkSpec


class SimulatedGraph(TorchDispatchMode):
    """Like a CUDA graph, it repeats operations on the same memory, with the same constants, and runs no Python.

    Recording a graph executes nothing, so the in-place operations of the recording are undone.
    """

    replayed_operations: ClassVar[set[str]] = set()

    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation.__name__.split(".")[0] not in ("_local_scalar_dense", "lift_fresh", "nonzero"), (
            "the host would have to synchronise with the device"
        )
        for argument, value in zip(operation._schema.arguments, args, strict=False):
            if argument.alias_info and argument.alias_info.is_write:
                self.overwritten += [(tensor, tensor.clone()) for tensor in tree_leaves(value)]
        result = operation(*args, **kwargs or {})
        if not operation.is_view:
            self.calls.append((operation, args, kwargs or {}, result))
        return result

    def __exit__(self, *exception):
        super().__exit__(*exception)
        for tensor, previous_value in reversed(self.overwritten):
            tensor.data.copy_(previous_value)

    def reset(self):
        self.calls.clear()

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, result in self.calls:
            self.replayed_operations.add(operation.__name__.split(".")[0])
            for old, new in zip(tree_leaves(result), tree_leaves(operation(*args, **kwargs)), strict=True):
                if old is not None:
                    old.copy_(new)


@contextlib.contextmanager
def simulate_graphs():
    cuda = dict.fromkeys(("device", "stream", "current_stream", "current_device"), mock.MagicMock())
    cuda |= {"CUDAGraph": SimulatedGraph, "graph": lambda graph, **_: graph}
    SimulatedGraph.replayed_operations.clear()
    with (
        mock.patch.multiple(torch.cuda, **cuda),
        mock.patch("deepjury.training.cuda_graph._get_side_stream"),
        mock.patch.object(trainer, "should_use_cuda_graph", return_value=True),
    ):
        yield
    assert SimulatedGraph.replayed_operations & {"_fused_adamw_", "_fused_sgd_"}


@pytest.mark.parametrize(
    "parameters",
    [
        {"encoder": "conv", "hidden_layer_sizes": (4,)},
        {"encoder": "dense", "recipe": {"optimizer": "muon"}},
        {"encoder": "dense", "denoising": "joint", "noise": {"dropout": 0.1}, "recipe": {"patience": 2}},
        {"encoder": "dense", "denoising": "layerwise", "code": "ovo", "switch_rate": 0.1, "bootstrap": 1.0},
        {"encoder": "dense", "share_encoder": {"epochs": 2}, "emphasis": (0.5, 0.5), "distortion": "elastic"},
        {"encoder": "dense", "denoising": "joint", "recipe": {"optimizer": "sgd", "weight_averaging": True}},
    ],
)
def test_replayed_steps_reach_the_same_weights(digits, parameters):
    X, y, parameters = digits[0][:160], digits[1][:160], parameters | {"epochs": 2}
    eager = make_small_classifier(**parameters).fit(X, y, X_unlabeled=X[:10])
    with simulate_graphs():
        assert have_equal_weights(eager, make_small_classifier(**parameters).fit(X, y, X_unlabeled=X[:10]))


def test_a_teacher_can_be_replayed(blobs):
    classifier = make_small_classifier(code="ovo").fit(*blobs)
    eager = classifier.distill(blobs[0], epochs=2)
    with simulate_graphs():
        assert have_equal_weights(eager, classifier.distill(blobs[0], epochs=2))


def test_a_stack_with_different_hyperparameters_can_be_replayed(blobs):
    specs = [NetworkSpec(i, hyperparameters=Hyperparameters(0.01 + i / 50, i / 2, i / 4, 0.1, i / 5)) for i in (0, 1)]
    job = make_job(*blobs, epochs=2, noise={"inputs": 0.1, "dropout": 0.25})
    eager = train_stack(job, specs)
    with simulate_graphs():
        torch.testing.assert_close(train_stack(job, specs), eager, atol=0, rtol=0)
