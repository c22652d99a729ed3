"""The training, validation and test rows of a study."""

import itertools

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from deepjury import TimeOrderedSplit
from deepjury.studies.data import prepare_study_data
from deepjury.studies.splits import make_splits


def generate_rows(row_count):
    return np.random.default_rng(0).normal(size=(row_count, 4)), np.arange(row_count) % 3


def split_rows(X, y, test_set=(None, None), groups=None, cv=None, max_rows=None):
    """Return the training, validation and test indices of each split."""
    splits = make_splits(prepare_study_data(X, y, *test_set, groups, cv, None, 0), 0, max_rows)
    return [(split.training_indices, split.validation_indices, split.test_indices) for split in splits]


def assert_disjoint(splits, values):
    for parts in splits:
        assert all(len(part) for part in parts)
        assert not any(set(values[first]) & set(values[second]) for first, second in itertools.combinations(parts, 2))


@pytest.mark.parametrize(
    ("row_count", "cv", "split_count", "test_count"), [(300, None, 3, 300), (300, 5, 5, 300), (6000, None, 1, 1200)]
)
def test_each_split_partitions_the_rows(row_count, cv, split_count, test_count):
    splits = split_rows(*generate_rows(row_count), cv=cv)
    assert len(splits) == split_count
    assert all(sorted(np.concatenate(parts)) == list(range(row_count)) for parts in splits)
    assert len(np.unique(np.concatenate([parts[2] for parts in splits]))) == test_count


def test_given_test_rows_replace_the_folds_and_unlabelled_rows_are_unused():
    X, y = generate_rows(120)
    y = np.where(np.isin(np.arange(120), [0, 119]), np.nan, y)
    [(training, validation, test)] = split_rows(X[:100], y[:100], (X[100:], y[100:]), max_rows=50)
    assert test.tolist() == list(range(100, 119)) and len(training) == 50
    assert {*training, *validation} <= set(range(1, 100))
    with pytest.warns(UserWarning, match="cv has no effect"):
        split_rows(X[:100], y[:100], (X[100:], y[100:]), cv=4)


@pytest.mark.parametrize("cv", [None, GroupKFold(4)])
def test_groups_stay_together(cv):
    groups = np.array([f"person {index % 20}" for index in range(200)])
    assert_disjoint(split_rows(*generate_rows(200), groups=groups, cv=cv), groups)


def test_copies_of_a_row_stay_together():
    X, y = generate_rows(60)
    original_indices = np.tile(np.arange(60), 3)
    assert_disjoint(split_rows(X[original_indices], y[original_indices]), original_indices)


@pytest.mark.parametrize("kind", ["times", "times and groups", "row order"])
def test_training_validation_and_test_rows_follow_each_other_in_time(kind):
    times = np.arange(600) if kind == "row order" else np.random.default_rng(1).integers(100, size=600)
    groups = np.arange(600) % 31 if kind == "times and groups" else None
    cv = TimeSeriesSplit(3) if kind == "row order" else TimeOrderedSplit(times, 3)
    splits = split_rows(*generate_rows(600), groups=groups, cv=cv)
    assert len(splits) == 3
    assert all(times[a].max() < times[b].min() for parts in splits for a, b in itertools.pairwise(parts))
    assert_disjoint(splits, times if groups is None else groups)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.arange(90) % 2}, "2 groups, which is too few"),
        ({"groups": np.arange(90) % 3}, "only one class"),
        ({"groups": [1, 2]}, "groups needs one value for each of the 90 rows"),
        ({"cv": 1}, "cv must be"),
        ({"test_set": (np.zeros((5, 4)), None)}, "must be given together"),
        ({"test_set": (np.zeros((5, 3)), np.zeros(5, int))}, "those of X_test"),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        split_rows(*generate_rows(90), **options)
