"""The data that `fit` accepts."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from helpers import (
    DENSE_IMAGE_PARAMETERS,
    have_equal_weights,
    make_default_classifier,
    make_small_classifier,
    make_sparse_table,
)

from deepjury import load


@pytest.mark.parametrize("denoising", ["joint", "layerwise"])
def test_x_unlabeled_equals_rows_with_missing_labels(digits, denoising):
    (X, y), parameters = digits, DENSE_IMAGE_PARAMETERS | {"denoising": denoising}
    single, passed = (
        make_small_classifier(**parameters).fit(X[:50], y[:50]),
        make_small_classifier(**parameters).fit(X[:50], y[:50], X_unlabeled=X[50:]),
    )
    marked = make_small_classifier(**parameters).fit(X, [*y[:50], *[None] * 350])
    assert have_equal_weights(passed, marked) and not have_equal_weights(passed, single)


@pytest.mark.parametrize(
    "classes",
    [np.array(["b", "NA", "None", "a"]), np.array([7, -1, 300, 2], np.int16), np.array([True, False, True, False])],
    ids=["text", "gaps", "booleans"],
)
def test_predictions_have_the_type_of_the_labels(blobs, classes, tmp_path):
    X, y = blobs[0], classes[blobs[1]]
    classifier = make_small_classifier(recipe={"patience": 3}).fit(X, y, X_val=X, y_val=y)
    classifier.save(tmp_path / "model.jury")
    for predicted in (classifier.predict(X), load(tmp_path / "model.jury").predict(X)):
        assert type(predicted.tolist()[0]) is type(y.tolist()[0]) and (predicted == y).mean() > 0.95


@pytest.mark.parametrize(
    "parameters", [{"bootstrap": 0.05}, {"bootstrap": 0.05, "code": "ovo", "split_code": True}, {}]
)
def test_a_class_with_one_row_keeps_its_column(blobs, parameters):
    y = np.where(np.arange(240) == 0, -5, np.where(np.arange(240) == 1, 9, blobs[1]))
    classifier = make_small_classifier(**parameters).fit(blobs[0], y)
    assert classifier.classes_.tolist() == [-5, 0, 1, 2, 3, 9]
    assert np.isfinite(proba := classifier.predict_proba(blobs[0])).all() and proba.shape == (240, 6)


@pytest.mark.parametrize("row_count", [2, 9, 33])
def test_row_counts_that_do_not_divide_into_batches_are_learnt(row_count):
    y = np.arange(row_count) % 2
    X = y[:, None] + np.random.default_rng(0).normal(0, 0.05, (row_count, 3))
    assert make_small_classifier(epochs=30, recipe={"normalize": True}).fit(X, y).score(X, y) == 1


def test_every_kind_of_array_is_accepted_without_warnings(blobs, tmp_path):
    X, y = np.rint(3 * blobs[0]), blobs[1]
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    frozen = X.copy()
    frozen.flags.writeable = False
    expected = make_small_classifier().fit(X, y).predict_proba(X)
    kinds = [frozen, X.astype(np.int32), X.astype(">f4"), np.asfortranarray(X), X.tolist(), pd.DataFrame(X)]
    kinds += [
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        scipy.sparse.csr_array(X),
        torch.tensor(X, requires_grad=True),
    ]
    with warnings.catch_warnings(action="error"):
        for kind in kinds:
            np.testing.assert_allclose(
                make_small_classifier().fit(kind, torch.tensor(y)).predict_proba(kind), expected, atol=1e-5
            )


def test_the_error_names_invalid_data(blobs):
    X, y = blobs
    for arguments, message in [
        ((X, 0 * y), "only one class, 0"),
        ((X[:0], y[:0]), "0 sample"),
        ((X, y[:-1]), "240 rows, and 239 labels"),
        ((X, X[:, 0]), "regression"),
        ((X, np.arange(240) * 7), "regression"),
        ((X, ["NA", *(f"{i % 50},5" for i in range(239))]), "regression"),
        ((X, [1, "a"] * 120), "all text"),
        ((X, y, -np.ones(240)), "not negative"),
        ((np.zeros((2004, 1)), np.arange(2004) // 2), "limit is 1,000"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_small_classifier().fit(*arguments)
    with pytest.raises(ValueError, match="X has 5 features, but .* expecting 6"):
        make_small_classifier().fit(X, y).predict(X[:, :5])
    with pytest.raises(ValueError, match="y_val has the label 9"):
        make_small_classifier().fit(X, y, X_val=X[:1], y_val=[9])


def make_edge_case_table(name):
    """Return arguments of `fit` whose labels can be learnt exactly."""
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = 4 * y[:, None] + rng.random((60, 2))
    categories = pd.DataFrame({"a": np.array(["x", "y"])[y], "b": rng.choice(list("abcdefghijkl"), 60)})
    sparse_X, _ = make_sparse_table(60, 0)
    many_labels = np.arange(400) % 100
    return {
        "two rows": {"X": X[:2], "y": y[:2]},
        "four rows": {"X": X[:4], "y": y[:4]},
        "two sparse rows": {"X": sparse_X[:2], "y": y[:2]},
        "only categories": {"X": categories, "y": y},
        "only one large category": {"X": categories[["b"]], "y": categories["b"] < "g"},
        "constant columns": {"X": np.column_stack([X, np.ones(60), np.full(60, np.nan)]), "y": y},
        "unlabelled rows": {"X": categories, "y": y, "X_unlabeled": categories.assign(b="z")},
        "validation rows": {"X": categories, "y": y, "X_val": categories[:9], "y_val": y[:9]},
        "one group": {"X": X, "y": y, "groups": np.zeros(60)},
        "100 classes": {"X": rng.normal(size=(100, 10))[many_labels] + 0.01 * rng.random((400, 10)), "y": many_labels},
    }[name]


@pytest.mark.parametrize(
    "name",
    [
        *("two rows", "four rows", "two sparse rows", "only categories", "only one large category"),
        *("constant columns", "unlabelled rows", "validation rows", "one group", "100 classes"),
    ],
)
def test_the_default_learns_an_edge_case_table(name):
    arguments = make_edge_case_table(name)
    classifier = make_default_classifier().fit(**arguments)
    assert classifier.score(arguments["X"], arguments["y"]) > 0.95
    assert classifier.validation_error_ == (0 if "X_val" in arguments else None)


def test_the_default_handles_a_class_with_one_row_and_missing_labels(blobs):
    X, y = blobs[0][:80], [9, *[None] * 19, *blobs[1][20:80].tolist()]
    classifier = make_default_classifier().fit(X, y)
    assert classifier.classes_.tolist() == [0, 1, 2, 3, 9] and classifier.score(blobs[0][80:], blobs[1][80:]) > 0.9
    assert np.array_equal(np.isnan(classifier.left_out_proba_[:, 0]), np.arange(80) < 20)


def test_the_default_predicts_the_prior_if_every_column_is_constant():
    probabilities = (
        make_default_classifier().fit(np.ones((80, 2)), np.arange(80) % 4 == 0).predict_proba(np.ones((1, 2)))
    )
    np.testing.assert_allclose(probabilities, [[0.75, 0.25]], atol=0.05)
