"""Saving and loading."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from helpers import generate_mutations, have_equal_weights, make_small_classifier, make_sparse_table
from sklearn.base import clone

from deepjury import Noise, load, make_code
from deepjury.io.tensor_files import compute_checksum


@pytest.fixture(scope="module")
def model_path(blobs, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.jury"
    make_small_classifier(code="ovo").fit(*blobs).save(path)
    return path


def rewrite_metadata(source, target, change):
    """A copy of a model whose metadata `change` has edited, with a checksum to match."""
    with safetensors.safe_open(source, "pt") as file:
        metadata = file.metadata()
    tensors, header = safetensors.torch.load_file(source), json.loads(metadata["model"])
    change(metadata, header)
    metadata["model"] = json.dumps(header)
    metadata["crc32"] = compute_checksum(metadata["model"], tensors)
    safetensors.torch.save_file(tensors, target, metadata)
    return target


def test_a_loaded_model_has_the_parameters_that_reproduce_it(blobs, tmp_path):
    parameters = {"code": make_code("ovr", 4), "class_weight": {1: 2.0}, "noise": Noise(inputs=0.2), "voting": "hard"}
    classifier = make_small_classifier(random_state=None, **parameters).fit(*blobs)
    classifier.save(tmp_path / "model.jury")
    loaded = load(tmp_path / "model.jury")
    assert loaded.plan_ == classifier.plan_ and loaded.left_out_error_ == classifier.left_out_error_
    assert np.array_equal(loaded.predict_proba(blobs[0]), classifier.predict_proba(blobs[0]))
    assert have_equal_weights(clone(loaded).set_params(device="cpu").fit(*blobs), classifier)


def test_the_file_does_not_grow_with_the_rows(blobs, model_path, tmp_path):
    X, y = np.tile(blobs[0], (10, 1)), np.tile(blobs[1], 10)
    make_small_classifier(code="ovo").fit(X, y).save(tmp_path / "more.jury")
    assert (tmp_path / "more.jury").stat().st_size == pytest.approx(model_path.stat().st_size, rel=0.02)


def test_a_failed_save_leaves_the_existing_file_unchanged(model_path, tmp_path, monkeypatch):
    path = tmp_path / "model.jury"
    path.write_bytes(before := model_path.read_bytes())

    def fill_disk(self, content):
        with self.open("wb") as file:
            file.write(content[:100])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_disk)
    with pytest.raises(OSError, match="No space"):
        load(path).save(path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_invalid_files_are_rejected_and_never_run(model_path, tmp_path):
    class PicklePayload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    invalid_files = [
        b"",
        b"a,b\n1,2\n",
        pickle.dumps(PicklePayload()),
        model_path.read_bytes()[:-9],
        safetensors.torch.save({"w": torch.ones(1)}),
    ]
    for content in invalid_files:
        (tmp_path / "bad.jury").write_bytes(content)
        with pytest.raises(ValueError, match="not a deepjury model"):
            load(tmp_path / "bad.jury")
    assert not (tmp_path / "ran").exists()


def test_a_newer_format_is_rejected(model_path, tmp_path):
    with pytest.raises(ValueError, match="format 3, .* upgrade deepjury"):
        load(rewrite_metadata(model_path, tmp_path / "new.jury", lambda metadata, _: metadata.update(version="3")))


@pytest.mark.parametrize(
    "change",
    [
        {"n_members": 10**5},
        {"hidden_layer_sizes": [2**31, 2**31]},
        {"input_shape": [2**31]},
        {"n_classes": 3},
        {"encoder": "conv"},
    ],
    ids=str,
)
def test_an_inconsistent_header_is_rejected_before_allocation(model_path, tmp_path, change):
    def change_header(_, header):
        header["groups"][0]["network"].update(change)
        header["groups"][0]["n_members"] = header["groups"][0]["network"]["n_members"]

    with pytest.raises(ValueError, match="cannot open"):
        load(rewrite_metadata(model_path, tmp_path / "false.jury", change_header))


def test_a_mutated_file_gives_an_error_or_the_same_predictions(model_path, blobs, tmp_path):
    rng, expected, rejected = np.random.default_rng(0), load(model_path).predict_proba(blobs[0]), 0
    for content in generate_mutations(model_path.read_bytes(), rng, 300):
        (tmp_path / "mutant.jury").write_bytes(content)
        try:
            classifier = load(tmp_path / "mutant.jury")
        except ValueError:
            rejected += 1
        else:
            assert np.array_equal(classifier.predict_proba(blobs[0]), expected)
    assert rejected > 250


def test_a_multi_group_model_is_restored_exactly(mixed_table, multi_group_classifier, tmp_path):
    multi_group_classifier.save(tmp_path / "model.jury")
    loaded, X = load(tmp_path / "model.jury"), mixed_table[0]
    assert np.array_equal(loaded.predict_proba(X), multi_group_classifier.predict_proba(X))
    assert (
        loaded.plan_ == multi_group_classifier.plan_
        and loaded.error_estimate_ == multi_group_classifier.error_estimate_
    )
    pd.testing.assert_frame_equal(loaded.leaderboard_, multi_group_classifier.leaderboard_)


def test_a_sparse_model_is_restored_exactly(sparse_classifier, tmp_path):
    sparse_classifier.save(tmp_path / "model.jury")
    loaded, (X, y) = load(tmp_path / "model.jury"), make_sparse_table(100, 1)
    assert np.array_equal(loaded.predict_proba(X.toarray()), sparse_classifier.predict_proba(X))
    assert loaded.score(X, y) > 0.95
