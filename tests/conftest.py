"""Fixtures that several test packages share."""

import functools
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from content_helpers import build_backbone
from helpers import keep_all_groups, make_default_classifier, make_mixed_table, make_sparse_table
from sklearn.datasets import make_blobs

from deepjury import load_named
from deepjury.execution import checkpoints
from deepjury.preprocessing.pretrained import files
from deepjury.training.dataset import DeviceDataset

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True, scope="session")
def _use_one_thread():
    """The networks here are so small that a second thread only adds synchronisation."""
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _disable_downloads(tmp_path, monkeypatch):
    """Keep every test out of the user's cache, and off the network."""
    from deepjury.io import named_datasets as named

    monkeypatch.setenv("DEEPJURY_DATA", str(tmp_path / "named"))
    monkeypatch.setattr(named, "MIRRORS", dict.fromkeys(named.MIRRORS, "unsupported://"))


@pytest.fixture(scope="session")
def get_backbone(tmp_path_factory):
    """A function from a kind of tiny backbone to its directory."""
    return functools.cache(lambda kind: build_backbone(tmp_path_factory.mktemp(kind.upper()), kind))


@pytest.fixture(autouse=True)
def _tiny_backbones(request, get_backbone, monkeypatch):
    """Substitute a tiny backbone for every name on the hub, unless the test has the marker `hub`."""
    kinds = {"backbone": "transformer", "text_backbone": "text"}
    if not request.node.get_closest_marker("hub"):
        monkeypatch.setattr(files, "_download_files", lambda name, parameter: get_backbone(kinds[parameter]))


@pytest.fixture
def mnist_directory(monkeypatch):
    if not (SHARED_DATA / "mnist").is_dir():
        pytest.skip("MNIST is not in ../shared/data")
    monkeypatch.setenv("DEEPJURY_DATA", os.fspath(SHARED_DATA))


@pytest.fixture(scope="session")
def blobs():
    """240 rows in four classes that barely overlap."""
    centres = 3 * np.eye(4, 6)
    return make_blobs(240, centers=centres, cluster_std=0.7, random_state=0)


@pytest.fixture(scope="session")
def digits():
    """400 images of 8 × 8, in four classes."""
    data = load_named("digits")
    rows = np.flatnonzero(data.y < 4)[:400]
    return data.X[rows], data.y[rows]


@pytest.fixture(scope="session")
def mixed_table():
    return make_mixed_table(200, 0)


@pytest.fixture(scope="session")
def multi_group_classifier(mixed_table):
    """A default fit in which every group has a positive weight. A test must copy it before changing it."""
    with keep_all_groups():
        classifier = make_default_classifier().fit(*mixed_table)
    assert {group.kind for group in classifier.plan_.groups} >= {"trees", "network"}
    return classifier


@pytest.fixture(scope="session")
def sparse_classifier():
    with keep_all_groups():
        return make_default_classifier().fit(*make_sparse_table(120, 0))


@pytest.fixture
def step_counter(monkeypatch):
    """Count the training steps, and interrupt step `interrupt_at`. The state is saved after every epoch."""
    counter, get_batch = SimpleNamespace(count=0, interrupt_at=None), DeviceDataset.get_augmented_batch

    def count_step(self, row_indices):
        counter.count += 1
        if counter.count == counter.interrupt_at:
            raise KeyboardInterrupt
        return get_batch(self, row_indices)

    monkeypatch.setattr(DeviceDataset, "get_augmented_batch", count_step)
    monkeypatch.setattr(checkpoints, "MIN_SAVE_INTERVAL", 0)
    monkeypatch.setattr(checkpoints, "TRAINING_TO_SAVING_RATIO", 0)
    return counter
