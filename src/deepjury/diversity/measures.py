"""Diversity measures of the members of an ensemble."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Diversity:
    """Pairwise measures are means over the pairs of members, and NaN if no pair has a defined value."""

    disagreement: float
    """The fraction of rows on which two members predict different classes."""
    q_statistic: float
    """Yule's Q of correctness: 1 if two members make the same errors, 0 if their errors are independent."""
    double_fault: float
    """The fraction of rows that both members of a pair misclassify."""
    all_wrong: float
    """The fraction of rows that every member misclassifies."""
    member_errors: tuple[float, ...]
    """The error rate of each member."""


def measure_diversity(predictions: np.ndarray, labels: np.ndarray) -> Diversity:
    """Compare (member, row) predicted class indices with the (row,) true ones."""
    is_error = (predictions != labels).astype(np.float64)
    first, second = np.triu_indices(len(predictions), 1)
    error_counts = is_error.sum(1)
    n00 = (is_error @ is_error.T)[first, second]
    n01, n10 = error_counts[first] - n00, error_counts[second] - n00
    concordant, discordant = n00 * (len(labels) - n00 - n01 - n10), n01 * n10
    is_defined = concordant + discordant > 0
    indicators = ((predictions == label).astype(np.float64) for label in np.unique(predictions))
    agreement_counts = np.asarray(sum(indicator @ indicator.T for indicator in indicators))
    return Diversity(
        disagreement=1 - _compute_mean(agreement_counts[first, second]) / len(labels),
        q_statistic=_compute_mean((concordant - discordant)[is_defined] / (concordant + discordant)[is_defined]),
        double_fault=_compute_mean(n00) / len(labels),
        all_wrong=float(is_error.all(0).mean()),
        member_errors=tuple(is_error.mean(1).tolist()),
    )


def _compute_mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else float("nan")
