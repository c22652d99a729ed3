"""The encoding of numeric columns."""

import itertools

import numpy as np
import pytest
import torch
from helpers import have_equal_weights, make_small_classifier

from deepjury.preprocessing.scaling import BIN_COUNT, BIN_SCALE, NumericEncoder, NumericEncoding


def encode_column(training_values, values):
    encoding = NumericEncoding.fit(training_values, 1)
    return encoding, NumericEncoder([encoding])(torch.tensor(values)[:, None]).numpy()


def test_the_features_follow_their_formulas():
    values = np.random.default_rng(0).lognormal(size=2000)
    _, features = encode_column(values, values)
    clipped = values.clip(*np.quantile(values, [0.01, 0.99]))
    z = (values - clipped.mean()) / clipped.std()
    np.testing.assert_allclose(features[:, 0], z / np.sqrt(1 + (z / 4) ** 2), atol=1e-5)
    assert np.corrcoef(features[:, 1], np.log(values))[0, 1] > 0.98 and features[:, 1].std() == pytest.approx(
        1, abs=1e-3
    )
    edges = np.quantile(values, np.linspace(0, 1, BIN_COUNT + 1))
    bins = np.column_stack([np.interp(values, pair, [0, 1]) for pair in itertools.pairwise(edges)])
    np.testing.assert_allclose(features[:, 2:], BIN_SCALE * (bins - bins.mean(0)), atol=1e-5)


def test_a_missing_value_is_the_median_with_an_indicator():
    _, (missing, median) = encode_column(np.append(np.arange(11.0), np.nan), np.array([np.nan, 5.0]))
    assert np.array_equal(missing[:-1], median[:-1]) and (missing[-1], median[-1]) == (1, 0)


@pytest.mark.parametrize("training_values", [[3.0] * 9, [np.nan] * 9, [0.0] * 500 + [1], [1e300, -np.inf, 0, 1, 2]])
def test_degenerate_columns_and_extreme_values_give_bounded_features(training_values):
    _, features = encode_column(np.array(training_values), np.array([np.inf, -np.inf, 1e300, np.nan, 0]))
    assert np.abs(features).max() <= 4.001


def test_rows_of_weight_zero_do_not_affect_scaling_or_training(blobs):
    X, y = np.vstack([blobs[0], 1e6 * blobs[0][:60]]), np.append(blobs[1], blobs[1][:60])
    expected, actual = make_small_classifier().fit(*blobs), make_small_classifier().fit(X, y, np.arange(300) < 240)
    assert actual.ensemble_.preprocessors["scaled"].encodings == expected.ensemble_.preprocessors["scaled"].encodings
    assert have_equal_weights(actual, expected) and actual.error_estimate_ == expected.error_estimate_
