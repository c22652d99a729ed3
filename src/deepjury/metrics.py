"""Confidence intervals of error rates."""

import numpy as np
from scipy.stats import binomtest


def compute_wilson_interval(error_count: float, row_count: float) -> tuple[float, float]:
    """Return the 95% Wilson interval of an error rate. Fractional counts are rounded."""
    trial_count = max(1, round(row_count))
    interval = binomtest(round(error_count / row_count * trial_count), trial_count).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


def compute_effective_row_count(is_error: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> float:
    """Return the number of independent, unweighted rows whose error rate would have the same variance.

    The variance is the cluster-robust estimate over `groups`. The result is at most Kish's effective size.
    """
    fractions = weights / weights.sum()
    error = fractions @ is_error
    variance = np.square(np.bincount(groups, fractions * (is_error - error))).sum()
    if variance < 1e-20:  # no evidence of the correlation within a group, so assume that it is 1
        return float(1 / np.square(np.bincount(groups, fractions)).sum())
    return float(min(error * (1 - error) / variance, 1 / np.square(fractions).sum()))
