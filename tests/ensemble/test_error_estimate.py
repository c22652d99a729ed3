"""The out-of-fold error estimate and its interval."""

import numpy as np
import pytest
import torch
from helpers import make_default_classifier, make_overlapping_classes, make_small_classifier
from scipy.stats import binomtest

from deepjury.ensemble.cross_fitting import CombinationTarget, fit_combination
from deepjury.ensemble.error_estimate import estimate_error
from deepjury.ensemble.out_of_fold import OutOfFoldScores
from deepjury.splitting import Splits


@pytest.mark.parametrize("parameters", [{}, {"bootstrap": 1.0}, {"share_encoder": {"epochs": 60}}])
def test_out_of_fold_rows_are_not_trained_on(parameters):
    """A classifier that memorises random labels must not report a low error."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 60)), rng.integers(2, size=400)
    classifier = make_small_classifier(
        hidden_layer_sizes=(128,),
        epochs=30,
        noise={"inputs": 0, "dropout": 0, "adversarial": 0},
        recipe={"folds": 4},
        **parameters,
    ).fit(X, y)
    assert classifier.score(X, y) > 0.8 and classifier.left_out_error_ > 0.38


def test_independent_rows_get_the_wilson_interval_and_copies_do_not_narrow_it():
    labels = (np.arange(100) < 30).astype(int)
    predictions = labels ^ (np.arange(100) % 5 == 0)
    for copy_count in (1, 3):
        rows = np.tile(np.arange(100), copy_count)
        estimate = estimate_error(predictions[rows], labels[rows], np.ones(len(rows)), rows)
        assert (estimate.error, estimate.row_count, estimate.baseline_error) == pytest.approx((0.2, len(rows), 0.3))
        assert estimate.interval == pytest.approx(binomtest(20, 100).proportion_ci(method="wilson"))


def test_the_interval_covers_the_error_rate_with_weights_and_correlated_groups():
    rng, groups, covered_count = np.random.default_rng(0), np.arange(400) // 5, 0
    for _ in range(200):
        is_error = rng.random(400) < rng.beta(0.5, 1.5, 80)[groups]
        low, high = estimate_error(is_error, np.zeros(400, int), rng.exponential(size=400), groups).interval
        covered_count += low < 0.25 < high
    assert 180 <= covered_count <= 198


def test_the_estimate_is_weighted_by_sample_weight_and_not_by_class_weight():
    X, y = make_overlapping_classes(300, 0)
    weights = np.random.default_rng(0).exponential(size=300) * (np.arange(300) >= 20)
    classifier = make_small_classifier(n_members=4, cv=3, class_weight={0: 3}).fit(X, y, weights)
    expected = np.average(classifier.left_out_proba_[20:].argmax(1) != y[20:], weights=weights[20:])
    assert classifier.left_out_error_ == pytest.approx(expected) and classifier.error_estimate_.row_count == 280


def test_selection_among_many_random_candidates_does_not_lower_the_estimate():
    errors, lowest_errors, labels, ones = [], [], np.arange(100) % 2, np.ones(100)
    for seed in range(8):
        logits = torch.randn(3, 30, 100, 2, generator=torch.Generator().manual_seed(seed))
        groups = [OutOfFoldScores(torch.arange(100), {"loss": scores}) for scores in logits]
        combination = fit_combination(groups, CombinationTarget(labels, ones, ones, "accuracy", 1), Splits(seed=seed))
        errors.append(combination.estimate.error)
        lowest_errors.append((logits.argmax(3).numpy() != labels).mean(2).min())
    assert np.mean(lowest_errors) < 0.4 and np.mean(errors) > 0.45


@pytest.mark.parametrize("jitter", [0, 0.01], ids=["copies", "groups"])
def test_the_estimate_holds_for_noisy_rows_repeated_three_times(jitter):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2300, 8))
    y, rows = X[:, 0] + 2.5 * rng.normal(size=2300) > 0, np.tile(np.arange(300), 3)
    classifier = make_default_classifier(cv=3).fit(
        X[rows] + jitter * rng.normal(size=(900, 8)), y[rows], groups=rows if jitter else None
    )
    assert classifier.left_out_error_ == pytest.approx(1 - classifier.score(X[300:], y[300:]), abs=0.08)
    assert np.ptp(classifier.error_estimate_.interval) > 0.1, "the interval is that of 300 rows"
