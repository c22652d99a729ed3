"""Tree tensors, against LightGBM's own predictions."""

from unittest import mock

import lightgbm
import numpy as np
import pytest
import scipy.sparse
import torch
from helpers import CPU, make_sparse_table

from deepjury.ensemble.groups.base import to_tensor
from deepjury.nn.batched_forest import BatchedForest
from deepjury.nn.forest import evaluate_forest, parse_lightgbm_models, select_features, truncate_forest


def train_boosters(X, y, **overrides):
    """Return two members' models, each trained on half of the rows."""
    parameters = {"objective": "binary", "num_leaves": 8, "max_depth": 5, "min_data_in_leaf": 3, "verbosity": -1}
    parameters |= {"num_threads": 1, "feature_pre_filter": False} | overrides
    return [lightgbm.train(parameters, lightgbm.Dataset(X[start::2], y[start::2]), 6) for start in (0, 1)]


def parse_boosters(boosters):
    has_trees = np.array([np.arange(6) < booster.current_iteration() for booster in boosters])
    return parse_lightgbm_models([booster.model_to_string() for booster in boosters], has_trees)


def assert_equal_scores(boosters, X):
    forest = parse_boosters(boosters)
    for iteration_count in (6, 2):
        actual = evaluate_forest(truncate_forest(forest, iteration_count), to_tensor(X, CPU), range(2), 5)
        expected = [
            booster.predict(X, raw_score=True, num_iteration=iteration_count, num_threads=1) for booster in boosters
        ]
        np.testing.assert_allclose(actual, np.reshape(expected, actual.shape), atol=1e-5)
        for tile_nodes in (20, 4096):
            with mock.patch("deepjury.nn.batched_forest.TILE_NODES", tile_nodes):
                batched = BatchedForest(truncate_forest(forest, iteration_count), 5)
            scores = batched.evaluate_batch(select_features(forest, to_tensor(X, CPU)).numpy())
            np.testing.assert_allclose(scores, np.reshape(expected, actual.shape), atol=1e-5)
    torch.testing.assert_close(
        *(evaluate_forest(forest, to_tensor(X, CPU), members, 5)[-1] for members in (range(2), range(1, 2)))
    )


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_missing_infinite_and_threshold_values_reach_the_same_leaves(class_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 5))
    y = (X[:, :class_count] + rng.normal(size=(300, class_count))).argmax(1)
    X[rng.random(300) < 0.2, 0] = np.nan
    X[(y == 1) & (rng.random(300) < 0.5), 4] = np.nan  # only the missingness of this column is informative
    boosters = train_boosters(X, y, **({"objective": "multiclass", "num_class": 4} if class_count > 2 else {}))
    thresholds = boosters[0].trees_to_dataframe()["threshold"].dropna().to_numpy(float)
    thresholds = thresholds[(np.abs(thresholds) > 1e-30) & (np.abs(thresholds) < 100)]  # LightGBM reads 1e-35 as 0
    special_values = [np.nan] * 30 + [0.0, 1e150, -1e150, -np.inf] * 5
    special_values += [*thresholds, *np.nextafter(thresholds, np.inf)]
    assert_equal_scores(boosters, np.where(rng.random(X.shape) < 0.5, rng.choice(special_values, X.shape), X))


def test_infinity_is_a_large_number_and_not_a_missing_value():
    X = np.where(np.arange(120) % 3 == 0, np.nan, np.linspace(-1, 1, 120))[:, None]
    boosters = train_boosters(X, np.isnan(X[:, 0]))
    forest = parse_boosters(boosters)
    infinite, largest, missing = evaluate_forest(forest, torch.tensor([[np.inf], [1], [np.nan]]), range(1), 5)[0]
    assert infinite == largest < 0 < missing


@pytest.mark.parametrize("overrides", [{}, {"objective": "multiclass", "num_class": 3}])
def test_one_leaf_trees_give_the_prior(overrides):
    X, y = np.ones((60, 2)), np.arange(60) % 5 % 2
    assert_equal_scores(train_boosters(X, y, **overrides), X)


def test_sparse_rows_reach_the_same_leaves():
    X, y = make_sparse_table(120, 0)
    X, y = scipy.sparse.csr_matrix(X)[np.argsort(y)], np.sort(y)
    assert_equal_scores(train_boosters(X, y), X)
