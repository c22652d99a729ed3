"""Target encoding, and that it leaks no label."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import keep_all_groups, make_default_classifier

from deepjury.preprocessing.base import LabelledRows
from deepjury.preprocessing.rows import ParsedRows
from deepjury.preprocessing.target_encoding import PRIOR_WEIGHT, TargetEncodingPreprocessor
from deepjury.splitting import SplitResolver, Splits, SplitSettings


def make_rows(codes, labels):
    rows, ones = ParsedRows(np.zeros((len(codes), 0)), codes), np.ones(len(codes), np.float32)
    return LabelledRows(None, rows, labels, ones, int(labels.max()) + 1, ones > 0)


def test_new_rows_get_smoothed_log_odds_and_unknown_categories_get_the_prior():
    rng = np.random.default_rng(0)
    codes, labels = rng.integers(20, size=(300, 1)), rng.integers(2, size=300)
    encoder = TargetEncodingPreprocessor.fit(make_rows(codes, labels))
    actual = encoder.transform(ParsedRows(np.zeros((21, 0)), np.arange(-1, 20)[:, None]))
    counts, positives = np.bincount(codes[:, 0]), np.bincount(codes[:, 0], labels)
    prior = (labels.sum() + 0.5) / 301
    smoothed = (positives + PRIOR_WEIGHT * prior) / (counts + PRIOR_WEIGHT)
    expected = np.log(smoothed / (1 - smoothed)) - np.log(prior / (1 - prior))
    np.testing.assert_allclose(actual[:, 0], [0, *expected], atol=1e-5)
    assert np.corrcoef(actual[:, 1], np.log1p([0, *counts]))[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("class_count", [2, 3])
def test_no_feature_of_a_fold_depends_on_its_validation_labels(class_count):
    rng = np.random.default_rng(0)
    data = make_rows(rng.integers((70, 10), size=(300, 2)), rng.integers(class_count, size=300))
    splits = SplitResolver(np.arange(300), data.labels, None, 0).resolve_splits(SplitSettings(3, has_full_member=False))
    encoder = TargetEncodingPreprocessor.fit(data)
    expected = encoder.transform_folds(data, splits)
    for index, fold in enumerate(splits.folds):
        labels = data.labels.copy()
        labels[fold.validation_indices] = rng.integers(class_count, size=100)
        actual = encoder.transform_folds(replace(data, labels=labels), splits)
        assert [np.array_equal(*pair) for pair in zip(actual, expected, strict=True)] == [i == index for i in range(3)]


def test_a_training_row_is_encoded_without_the_labels_of_its_group():
    groups = np.arange(300) // 3
    data = make_rows(groups[:, None], np.random.default_rng(0).integers(2, size=100)[groups])
    encoder = TargetEncodingPreprocessor.fit(data)
    assert not encoder.transform_folds(data, Splits(groups=groups))[0, :, 0].any()
    assert np.array_equal(encoder.transform(data.rows)[:, 0] > 0, data.labels == 1)


def test_a_category_with_random_labels_does_not_lower_the_estimate():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": pd.Categorical(rng.integers(120, size=300)), "x": rng.normal(size=300)})
    with keep_all_groups():
        classifier = make_default_classifier().fit(X, rng.integers(2, size=300))
    assert "target_encoding" in classifier.ensemble_.preprocessors and classifier.leaderboard_["error"].min() > 0.4
