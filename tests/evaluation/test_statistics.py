"""Intervals and paired tests."""

import itertools
import math

import numpy as np
import pytest
from scipy.stats import ttest_1samp, ttest_rel

from deepjury.evaluation.statistics import apply_holm_correction, compute_mean_interval, compute_paired_p_value


def test_binary_outcomes_get_mcnemars_exact_test():
    first, second = np.repeat([[1, 0, 1, 0], [0, 1, 1, 0]], [12, 3, 20, 100], axis=1).astype(bool)
    expected = 2 * sum(math.comb(15, count) for count in range(4)) / 2**15
    assert compute_paired_p_value(first, second) == pytest.approx(expected)
    assert compute_paired_p_value(first, first) == 1


def test_fractional_outcomes_get_a_sign_flip_test():
    first, second = np.random.default_rng(0).random((2, 8))
    totals = np.array(list(itertools.product((-1, 1), repeat=8))) @ (first - second)
    expected = (np.abs(totals) >= abs((first - second).sum()) - 1e-12).mean()
    assert compute_paired_p_value(first, second) == pytest.approx(expected)


def test_many_rows_are_tested_in_blocks_with_a_similar_result():
    first, second = np.random.default_rng(0).random((2, 5000)) + np.array([[0.01], [0]])
    assert compute_paired_p_value(first, second) == pytest.approx(ttest_rel(first, second).pvalue, abs=0.03)


def test_repeating_rows_within_groups_adds_no_evidence():
    first, second = np.random.default_rng(0).random((2, 10))
    groups = np.tile(np.arange(10), 5)
    assert compute_paired_p_value(first[groups], second[groups], groups) == compute_paired_p_value(first, second)
    expected = tuple(ttest_1samp(first, 0).confidence_interval())
    assert compute_mean_interval(first) == pytest.approx(expected)
    assert compute_mean_interval(first[groups], groups) == pytest.approx(expected)


def test_holm_correction():
    assert apply_holm_correction([0.04, 0.01, 0.5, 0.03]) == pytest.approx([0.09, 0.04, 0.5, 0.09])
