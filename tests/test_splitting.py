"""Folds, groups, time order, splitters and the bootstrap."""

import numpy as np
import pytest
import sklearn
from helpers import make_default_classifier, make_job, make_small_classifier
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from deepjury import TimeOrderedSplit
from deepjury.splitting import SplitResolver, SplitSettings, run_splitter
from deepjury.training.spec import NetworkSpec


def test_folds_are_stratified_and_the_first_member_trains_on_every_row(blobs):
    job = make_job(*blobs, recipe={"folds": 4})
    validation_indices = [
        np.setdiff1d(np.arange(240), job.get_training_indices(NetworkSpec(member))) for member in range(5)
    ]
    assert len(validation_indices[0]) == 0
    assert sorted(np.concatenate(validation_indices)) == list(range(240))
    assert all(np.bincount(blobs[1][rows]).tolist() == [15] * 4 for rows in validation_indices[1:])


def resolve_splits(labels, groups=None, **settings):
    return SplitResolver(np.arange(len(labels)), labels, groups, 0).resolve_splits(SplitSettings(**settings))


@pytest.mark.parametrize("group_count", [12, 1500])  # scikit-learn's group splitter, and the faster one
def test_folds_partition_the_rows_and_keep_groups_whole(group_count):
    rng = np.random.default_rng(0)
    groups, labels = rng.integers(group_count, size=3 * group_count + 100), rng.integers(2, size=3 * group_count + 100)
    splits, rows = resolve_splits(labels, groups, fold_count=4, has_full_member=False), np.arange(len(labels))
    validation_sets = [splits.get_validation_indices(member, rows) for member in range(4)]
    assert sorted(np.concatenate(validation_sets)) == rows.tolist()
    for member, validation_indices in enumerate(validation_sets):
        training_indices = splits.get_training_indices(member, rows)
        assert len(training_indices) + len(validation_indices) == len(rows)
        assert not set(groups[training_indices]) & set(groups[validation_indices])


def test_a_class_within_one_group_is_in_every_training_set():
    groups = np.arange(40) // 4
    labels = np.where(groups == 3, 2, np.arange(40) % 2)
    splits = resolve_splits(labels, groups, fold_count=3, has_full_member=False)
    assert all(2 in labels[splits.get_training_indices(member, np.arange(40))] for member in range(3))


def test_members_cycle_through_the_folds_after_the_full_member():
    labels = np.arange(30) % 2
    with_full, without = (resolve_splits(labels, fold_count=3, has_full_member=flag) for flag in (True, False))
    assert [with_full.get_fold_index(member) for member in range(6)] == [0, 1, 2, 3, 1, 2]
    assert [without.get_fold_index(member) for member in range(6)] == [0, 1, 2, 0, 1, 2]


def test_the_bootstrap_samples_whole_groups():
    groups, rows = np.repeat(np.arange(100), 3), np.arange(300)
    splits = resolve_splits(rows % 2, groups, bootstrap=0.8)
    counts = np.bincount(splits.get_training_indices(1, rows), minlength=300).reshape(100, 3)
    assert (counts == counts[:, :1]).all() and counts[:, 0].sum() == 80 and counts.max() > 1
    assert np.array_equal(splits.get_validation_indices(1, rows), np.flatnonzero(counts.ravel() == 0))


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize(("time_count", "split_count"), [(2, 1), (5, 2), (60, 3)])
def test_validation_rows_are_later_than_training_rows(has_groups, time_count, split_count):
    rng = np.random.default_rng(0)
    times = np.datetime64("2024-01-01") + rng.integers(time_count, size=300)
    groups = rng.integers(30, size=300) if has_groups else None
    pairs = list(TimeOrderedSplit(times, 3).split(np.zeros((300, 1)), groups=groups))
    assert len(pairs) == split_count and times[pairs[-1][1]].max() == times.max()
    for training_indices, validation_indices in pairs:
        assert times[training_indices].max() < times[validation_indices].min()
        if has_groups:
            assert not set(groups[training_indices]) & set(groups[validation_indices])
        else:
            assert len(training_indices) == (times < times[validation_indices].min()).sum()


def test_a_splitter_does_not_validate_on_copies_of_its_training_rows():
    rows, groups = np.arange(6), np.array([0, 1, 2, 0, 4, 5])
    [fold] = run_splitter([([0, 1], [3, 4])], rows[:, None], rows % 2, None, rows, groups)
    assert (fold.excluded_indices.tolist(), fold.validation_indices.tolist()) == ([2, 3, 4, 5], [4])


def test_a_time_ordered_estimate_shows_drift_and_one_member_trains_on_all_rows():
    X = np.random.default_rng(0).normal(size=(200, 2))
    times = np.random.default_rng(1).permutation(200)
    y = (X[:, 0] > 0) ^ (times >= 100)
    classifier = make_default_classifier(cv=TimeOrderedSplit(times, 2)).fit(np.column_stack([X, times / 7]), y)
    assert np.array_equal(np.isnan(classifier.left_out_proba_[:, 0]), times < 100)
    assert set(classifier.leaderboard_["members"]) == {3} and classifier.leaderboard_["error"].min() > 0.25


def test_groups_reach_fit_through_metadata_routing(blobs):
    groups = np.arange(240) // 8
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), make_small_classifier(epochs=1, cv=GroupKFold(2)))
        result = cross_validate(pipeline, *blobs, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True)
    assert [fitted[-1].error_estimate_.row_count for fitted in result["estimator"]] == [120, 120]


@pytest.mark.parametrize(
    ("parameters", "groups", "message"),
    [
        ({"cv": 1}, None, "cv must be"),
        ({"cv": 3, "recipe": {"folds": 4}}, None, "cv has 3 folds, but recipe.folds is 4"),
        ({"cv": [([0, 1, 2], [2, 3])]}, None, "overlap"),
        ({"cv": KFold(2)}, np.arange(240) % 5, "no split with labelled validation rows that are independent"),
        ({"cv": TimeOrderedSplit(np.zeros(240))}, None, "at least 2 distinct times"),
        ({"cv": TimeOrderedSplit(np.arange(9))}, None, "times needs one value for each of the 240 rows"),
        ({}, [1, 2], "groups needs one value for each of the 240 rows"),
        ({}, ["a", None] * 120, "groups has a missing value at index 1"),
    ],
)
def test_invalid_splits_are_rejected(blobs, parameters, groups, message):
    with pytest.raises(ValueError, match=message):
        make_small_classifier(**parameters).fit(*blobs, groups=groups)


def test_times_as_text_are_ordered_as_iso_dates_or_rejected():
    times = ["2020-01-01T03:00+05:00", "2019-12-31T23:00Z"]
    [(training_indices, validation_indices)] = TimeOrderedSplit(times).split(np.zeros((2, 1)))
    assert (training_indices.tolist(), validation_indices.tolist()) == ([0], [1])
    with pytest.raises(ValueError, match="not ISO 8601"):
        list(TimeOrderedSplit(["9/1/2020", "10/1/2020"]).split(np.zeros((2, 1))))
