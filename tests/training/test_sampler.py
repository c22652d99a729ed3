"""The rows that each member trains on."""

import numpy as np
import pytest
import torch
from helpers import make_job, make_small_classifier

from deepjury.training import block
from deepjury.training.dataset import DeviceDataset
from deepjury.training.spec import NetworkSpec


def test_each_member_keeps_one_bootstrap_sample(monkeypatch):
    seen = []

    class RecordingDataset(DeviceDataset):
        def get_augmented_batch(self, rows):
            seen.append(rows)
            return super().get_augmented_batch(rows)

    monkeypatch.setattr(block, "DeviceDataset", RecordingDataset)
    X = np.random.default_rng(0).normal(size=(2000, 3))
    make_small_classifier(bootstrap=1.0, epochs=5, batch_size=200, n_members=2).fit(X, X[:, 0] > 0)

    epochs = torch.cat(seen, 1).view(2, 5, 2000)
    samples = epochs.sort(2).values
    assert (samples == samples[:, :1]).all()
    assert not torch.equal(epochs[:, 0], epochs[:, 1]), "each epoch is shuffled anew"
    assert not torch.equal(samples[0], samples[1])
    for sample in samples[:, 0]:
        assert 1 - len(sample.unique()) / 2000 == pytest.approx(np.exp(-1), abs=0.03)


@pytest.mark.parametrize("fraction", [0.6, 1.2])
def test_bootstrap_sets_the_size_of_the_sample(blobs, fraction):
    assert len(make_job(*blobs, bootstrap=fraction).get_training_indices(NetworkSpec(1))) == round(fraction * 240)
