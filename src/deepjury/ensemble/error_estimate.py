"""The out-of-fold error estimate."""

import numpy as np
from pydantic.dataclasses import dataclass

from deepjury.metrics import compute_effective_row_count, compute_wilson_interval


@dataclass(frozen=True)
class ErrorEstimate:
    """The error rate on training rows, as predicted by members that did not train on them."""

    error: float
    interval: tuple[float, float] | None = None
    """The 95% Wilson interval, widened for `sample_weight` and for correlation within groups."""
    row_count: int | None = None
    """The number of out-of-fold rows."""
    baseline_error: float | None = None
    """The error of always predicting the most frequent class."""

    def describe(self) -> str:
        text = f"Error on left-out rows: {self.error:.2%}"
        if self.interval is None:
            return text
        return (
            f"{text} (95% interval {self.interval[0]:.2%} to {self.interval[1]:.2%}, from {self.row_count:,} rows); "
            f"majority-class baseline {self.baseline_error:.2%}"
        )


def estimate_error(
    predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> ErrorEstimate:
    """Score (row,) out-of-fold class indices."""
    is_error, weights = predictions != labels, weights.astype(np.float64)
    error = float(np.average(is_error, weights=weights))
    effective_count = compute_effective_row_count(is_error, weights, groups)
    low, high = compute_wilson_interval(error * effective_count, effective_count)
    baseline_error = float(1 - np.bincount(labels, weights).max() / weights.sum())
    return ErrorEstimate(error, (min(low, error), max(high, error)), len(labels), baseline_error)
