"""Boosted tree members."""

import numpy as np
import pytest
import scipy.sparse
import torch
from helpers import CPU, make_fit_context, make_overlapping_classes

from deepjury.ensemble.groups import trees
from deepjury.ensemble.groups.trees import TreeGroup, TreeGroupConfig


def fit_trees(X, y, weights, **overrides):
    settings = {"iterations": 60, "leaf_count": 4, "max_depth": 3, "learning_rate": 0.2, "feature_fraction": 0.5}
    config = TreeGroupConfig(name="trees", views=("unscaled",), n_members=3, min_leaf_rows=3, **settings | overrides)
    [result] = TreeGroup.fit([config], context := make_fit_context(X, y, weights))
    return result, context


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("constant_column_count", [0, 20])
def test_each_candidate_reproduces_its_out_of_fold_scores(class_count, constant_column_count):
    X, y = make_overlapping_classes(150, 0)
    X[::7, 0], X[1::11, 1], X[2::13, 2] = np.nan, np.inf, -np.inf
    X = np.column_stack([X, np.ones((150, constant_column_count))])  # some iterations then find no split
    result, context = fit_trees(X, y % class_count, np.ones(150), feature_fraction=0.2)
    assert len(result.candidates) > 1
    for candidate, expected in zip(result.candidates, result.out_of_fold.scores["loss"], strict=True):
        actual = candidate.predict_out_of_fold(context.data, context.splits, CPU)
        assert torch.equal(actual.row_indices, result.out_of_fold.row_indices)
        torch.testing.assert_close(actual.scores["loss"][0], expected, atol=1e-4, rtol=1e-4)


def test_boosting_stops_early_on_random_labels_and_not_on_clean_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    noisy, clean = (
        fit_trees(X, y, np.ones(200), iterations=100, learning_rate=0.03)[0].candidates[-1].config.iterations
        for y in (rng.integers(2, size=200), (X[:, 0] > 0).astype(int))
    )
    assert noisy < 50 and clean == 100


def test_weights_set_the_probabilities_of_identical_rows():
    X, y = np.ones((120, 2)), np.arange(120) % 2
    result, _ = fit_trees(X, y, 1 + 2 * y)
    np.testing.assert_allclose(result.candidates[0].predict_outputs(X, CPU).softmax(2)[..., 1], 0.75, atol=1e-3)


def test_trees_split_only_on_the_most_frequent_columns_of_a_sparse_matrix(monkeypatch):
    monkeypatch.setattr(trees, "MAX_SPARSE_COLUMNS", 2)
    X = np.random.default_rng(0).random((300, 5)) < [0.2, 0.6, 0.2, 0.5, 0.2]
    result, _ = fit_trees(scipy.sparse.csr_array(X, dtype=float), X.sum(1) // 3, np.ones(300))
    assert set(result.candidates[-1].tensors["columns"].tolist()) == {0, 1, 3}  # leaves refer to column 0
