"""Factories and utilities that several test packages share."""

import contextlib
import io
import sys
import time
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch import nn

from deepjury import JuryClassifier
from deepjury.cli.app import main
from deepjury.config.network import NetworkConfig
from deepjury.ensemble import fitting
from deepjury.ensemble.cross_fitting import fit_combination
from deepjury.ensemble.groups.base import FitContext
from deepjury.execution.executor import Executor
from deepjury.splitting import SplitResolver, SplitSettings
from deepjury.training.block import train_block
from deepjury.training.context import TaskContext
from deepjury.training.data import TrainingData
from deepjury.training.job import TrainingJob
from deepjury.training.noise import PrecomputedNoise

CPU = torch.device("cpu")
SMALL_PARAMETERS = {"n_members": 3, "hidden_layer_sizes": (16,), "epochs": 8, "batch_size": 32, "learning_rate": 0.02}
SMALL_OPTIONS = ["--n-members", "3", "--hidden-layer-sizes", "16", "--epochs", "8", "--batch-size", "32"]
DENSE_IMAGE_PARAMETERS = {"encoder": "dense", "epochs": 1, "n_members": 2, "denoising": None, "distortion": None}


def make_small_classifier(**changes):
    """Return one group of tiny networks. float32 makes the tests' tolerances the same on every processor."""
    recipe = changes.pop("recipe", {})
    recipe = {"precision": "float32"} | recipe if isinstance(recipe, dict) else recipe
    return JuryClassifier(**(SMALL_PARAMETERS | {"random_state": 0, "device": "cpu", "recipe": recipe} | changes))


def make_job(X, y, weights=None, guide=None, **changes):
    recipe = {"precision": "float32"} | changes.pop("recipe", {})
    shape = {"input_shape": X.shape[1:], "n_classes": int(y.max()) + 1}
    config = NetworkConfig(**(SMALL_PARAMETERS | shape | {"seed": 0, "encoder": "dense", "recipe": recipe} | changes))
    weights = np.ones(len(y)) if weights is None else weights
    data = TrainingData(X.astype(np.float32), y, weights.astype(np.float32), guide_probabilities=guide)
    settings = SplitSettings(config.recipe.folds, bootstrap=config.bootstrap)
    return TrainingJob(config, data, SplitResolver(data.labelled_indices, y, None, 0).resolve_splits(settings))


def make_default_classifier(**changes):
    """Return the default estimator, which trains several member groups, with the smallest compute budget."""
    return JuryClassifier(**({"compute_budget": "fast", "random_state": 0, "device": "cpu"} | changes))


def make_overlapping_classes(row_count, seed):
    """Return three classes with a Bayes error near 22%."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=row_count)
    return 1.6 * np.eye(3)[y] + rng.normal(size=(row_count, 3)), y


def make_mixed_table(row_count, seed):
    """Return numbers with missing values, a category that is target encoded, and a small one; and text labels."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["a", "b", "c"])
    shops = rng.integers(15, size=row_count)
    y = np.where(X["a"] + X["b"] * X["c"] + 2 * (shops % 2) > 1.3, "yes", "no")
    X.loc[rng.random(row_count) < 0.1, "a"] = np.nan
    return X.assign(shop=[f"shop {index}" for index in shops], size=rng.choice(["S", "M"], row_count)), y


def make_sparse_table(row_count, seed):
    """Return a matrix that is wide enough to stay sparse, and labels that its first two columns determine."""
    rng, y = np.random.default_rng(seed), np.arange(row_count) % 2
    X = (rng.random((row_count, 1100)) < 0.005) * rng.uniform(0.5, 1, (row_count, 1100))
    X[:, :2] = np.eye(2)[y] * rng.uniform(1, 2, (row_count, 1))
    return scipy.sparse.csr_array(X), y


def make_noise(*offsets):
    noise = PrecomputedNoise(0, CPU, torch.float32)
    noise.set_offsets(torch.tensor(offsets or [7]))
    return noise


def build_custom_encoder():
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.1))


def train_stack(job, specs, snapshot_index=-1):
    """Return the (member, ...) weights of one block."""
    results = train_block(job, specs, TaskContext())
    return {name: torch.stack([result[name][snapshot_index] for result in results]) for name in results[0]}


@contextlib.contextmanager
def keep_all_groups():
    """Prevent the combiner from dropping a group, so that a test covers every kind of member."""
    with mock.patch.object(fitting, "fit_combination", lambda *arguments: fit_combination(*arguments[:3], False)):
        yield


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.05)


def get_member_weights(classifier):
    """Return the (network, ...) weights of a classifier with one group of networks."""
    return classifier.ensemble_.groups[0].members.weights


def have_equal_weights(first, second):
    first_weights, second_weights = get_member_weights(first), get_member_weights(second)
    return all(torch.equal(value, second_weights[name]) for name, value in first_weights.items())


@dataclass
class CommandResult:
    status: int
    out: str
    err: str


def run_cli(*arguments):
    """Run the command line in this process. Any exception that would be a traceback fails the test."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    argv = mock.patch.object(sys, "argv", ["deepjury", *map(str, arguments)])
    with argv, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as exit:
            status = exit.code
    return CommandResult(status, out.getvalue(), err.getvalue())


def generate_mutations(content, rng, count):
    """Yield copies of a file with a byte changed, a range deleted or inserted, or the end truncated."""
    for _ in range(count):
        index = int(rng.integers(min(len(content), rng.choice([16, 500, len(content)]))))
        random_bytes = rng.bytes(int(rng.integers(1, 9)))
        tails = [
            random_bytes[:1] + content[index + 1 :],
            content[index + len(random_bytes) :],
            random_bytes + content[index:],
            b"",
        ]
        yield content[:index] + tails[rng.integers(4)]


def assert_similar_probabilities(actual, expected, X):
    """Allow for rounding in bfloat16, which depends on the division of the networks into blocks."""
    assert [group.name for group in actual.plan_.groups] == [group.name for group in expected.plan_.groups]
    assert np.abs(actual.predict_proba(X) - expected.predict_proba(X)).mean() < 0.003


def make_fit_context(X, y, weights):
    """Return the context in which a member group trains on three folds."""
    data = TrainingData(X, y, weights.astype(np.float32))
    settings = SplitSettings(3, has_full_member=False)
    splits = SplitResolver(data.labelled_indices, y, None, 0).resolve_splits(settings)
    return FitContext(data, splits, int(y.max()) + 1, Executor(CPU))
