"""Intervals and paired tests of per-row losses. Rows with equal `groups` are not treated as independent."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

MAX_PERMUTED_BLOCKS = 200  # bounds the time of a permutation test, at a negligible loss of power


def compute_mean_interval(values: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, float]:
    """Return the 95% t interval of the mean of (row,) `values`. It is NaN for fewer than 2 groups."""
    mean = float(values.mean())
    residuals = _sum_by_group(values - mean, groups)
    if len(residuals) < 2:
        return np.nan, np.nan
    standard_error = stats.sem(residuals) * len(residuals) / len(values)
    if not standard_error:
        return mean, mean
    low, high = stats.t.interval(0.95, len(residuals) - 1, mean, standard_error)
    return float(low), float(high)


def compute_paired_p_value(first: np.ndarray, second: np.ndarray, groups: np.ndarray | None = None) -> float:
    """Return the two-sided p-value of a paired permutation test of equal means for two (row,) losses.

    For independent 0/1 outcomes this is McNemar's exact test, which has a closed form.
    """
    differences = _sum_by_group(first.astype(np.float64) - second, groups)
    differences = differences[np.abs(differences) > 1e-12]
    if len(differences) < 2:
        return 1.0
    if np.allclose(np.abs(differences), abs(differences[0]), atol=0):
        return float(stats.binomtest(int((differences > 0).sum()), len(differences)).pvalue)
    block_sums = np.bincount(np.arange(len(differences)) % MAX_PERMUTED_BLOCKS, differences)
    result = stats.permutation_test((block_sums,), np.sum, permutation_type="samples", vectorized=True, rng=0)
    return float(result.pvalue)


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Adjust `p_values` for the number of comparisons. SciPy controls only the false discovery rate."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)[np.argsort(order)].tolist()


def _sum_by_group(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    return values if groups is None else np.bincount(np.unique(groups, return_inverse=True)[1], values)
