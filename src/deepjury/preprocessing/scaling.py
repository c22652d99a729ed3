"""Numeric columns as network inputs: centred, of unit scale, and without outliers or missing values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from pydantic.dataclasses import dataclass
from scipy.special import ndtri
from torch import Tensor

from deepjury.config.schema import STRICT, PositiveFloat

Z_SCORE_LIMIT = 4.0
MAX_MAGNITUDE, RELATIVE_TOLERANCE = 1e100, 1e-14
MAX_SAMPLE_SIZE = 100_000
KNOT_COUNT, BIN_COUNT, BIN_SCALE = 33, 8, 0.4
MAX_BINNED_COLUMNS, MAX_QUANTILE_COLUMNS = 256, 2048
MAX_FEATURE_VALUES = 2**28  # 1 GB


@dataclass(frozen=True, config=STRICT)
class NumericEncoding:
    """The features of one numeric column. A missing value is imputed with the median.

    A smoothly clipped z-score preserves distances. A quantile transform to a normal distribution spreads the
    dense part of a skewed column. A piecewise-linear encoding between octiles makes thresholds easy to learn.
    """

    median: float
    mean: float
    deviation: PositiveFloat
    has_missing_indicator: bool
    knots: tuple[float, ...] = ()
    knot_values: tuple[float, ...] = ()
    """The quantile transform at `knots`."""
    bin_edges: tuple[float, ...] = ()
    bin_means: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if len(self.knots) != len(self.knot_values) or len(self.bin_edges[1:]) != len(self.bin_means):
            raise ValueError("the fields of a numeric encoding differ in length")

    @classmethod
    def fit(cls, column: np.ndarray, column_count: int) -> "NumericEncoding":
        """Fit one of `column_count` columns. A very large table gets only z-scores, to bound time and memory."""
        column = np.ascontiguousarray(column)
        values = np.sort(column[np.abs(column) < MAX_MAGNITUDE])
        values = values[:: math.ceil(len(values) / MAX_SAMPLE_SIZE)] if len(values) else np.zeros(1)
        # Values that differ only by rounding are merged, or a feature would depend on their last bit.
        is_distinct = np.diff(values, prepend=-np.inf) > RELATIVE_TOLERANCE * np.abs(values)
        values = values[is_distinct][is_distinct.cumsum() - 1]

        def compute_quantiles(levels: np.ndarray) -> np.ndarray:
            return np.interp(levels * (len(values) - 1), np.arange(len(values)), values)

        low, median, high = compute_quantiles(np.array([0.01, 0.5, 0.99]))
        clipped = values.clip(low, high) if low < high else values
        deviation = clipped.std() if clipped[0] < clipped[-1] and clipped.std() else 1.0
        moments = (median, clipped.mean(), deviation, bool(np.isnan(column).any()))
        cell_count = len(column) * column_count
        if column_count > MAX_QUANTILE_COLUMNS or 2 * cell_count > MAX_FEATURE_VALUES or is_distinct.sum() < 3:
            return cls(*moments)
        knots = np.unique(compute_quantiles(np.linspace(0, 1, KNOT_COUNT)))
        mid_ranks = (np.searchsorted(values, knots, "left") + np.searchsorted(values, knots, "right")) / 2
        knot_values = ndtri(mid_ranks / len(values))
        transformed = np.interp(values, knots, knot_values)
        quantile_fields = knots.tolist(), ((knot_values - transformed.mean()) / transformed.std()).tolist()
        edges = np.unique(compute_quantiles(np.linspace(0, 1, BIN_COUNT + 1)))
        if column_count > MAX_BINNED_COLUMNS or (2 + BIN_COUNT) * cell_count > MAX_FEATURE_VALUES or len(edges) < 3:
            return cls(*moments, *quantile_fields)
        bins = _encode_intervals(*map(torch.from_numpy, (values, edges[:-1, None], np.diff(edges)[:, None])))
        return cls(*moments, *quantile_fields, edges.tolist(), bins.numpy().mean(1).tolist())


class NumericEncoder:
    """Applies the encodings of all columns at once, with operations that ONNX also has."""

    def __init__(self, encodings: Sequence[NumericEncoding]) -> None:
        def to_tensor(values: list[Any], *shape: int) -> Tensor:
            return torch.tensor(np.reshape(values, shape or -1), dtype=torch.float64)

        moments = [(encoding.median, encoding.mean, encoding.deviation) for encoding in encodings]
        self.median, self.mean, self.deviation = to_tensor(moments, -1, 3).T.contiguous()

        # The quantile transform is its value at the first knot plus one clamped linear term for each interval.
        # Columns with fewer knots are padded with terms of height 0.
        with_knots = {column: encoding for column, encoding in enumerate(encodings) if encoding.knots}
        terms = np.zeros((3, len(with_knots), max((len(e.knots) for e in with_knots.values()), default=2) - 1))
        terms[1] = 1
        for column_terms, encoding in zip(terms.swapaxes(0, 1), with_knots.values(), strict=True):
            knots = encoding.knots
            column_terms[:, : len(knots) - 1] = knots[:-1], np.diff(knots), np.diff(encoding.knot_values)
        self.knots, self.knot_widths, self.knot_heights = torch.tensor(terms)
        self.first_knot_values = to_tensor([encoding.knot_values[0] for encoding in with_knots.values()])

        bins = [
            (column, low, high - low, mean)
            for column, encoding in enumerate(encodings)
            for low, high, mean in zip(encoding.bin_edges, encoding.bin_edges[1:], encoding.bin_means, strict=False)
        ]
        bin_columns, self.bin_starts, self.bin_widths, self.bin_means = to_tensor(bins, -1, 4).T.contiguous()

        self.quantile_columns, self.bin_columns = to_tensor(list(with_knots)).long(), bin_columns.long()
        self.indicator_columns = to_tensor([i for i, e in enumerate(encodings) if e.has_missing_indicator]).long()
        source_columns = [torch.arange(len(encodings)), self.quantile_columns, self.bin_columns, self.indicator_columns]
        self.feature_order = torch.cat(source_columns).argsort(stable=True)

    def __call__(self, numbers: Tensor) -> Tensor:
        """Map (row, column) float64 values to (row, feature) float32 values, grouped by column."""
        is_missing = numbers.isnan()
        values = torch.where(is_missing, self.median, numbers)
        z = ((values - self.mean) / self.deviation).clamp(-1e6, 1e6).float()
        parts = [z * (1 + (z / Z_SCORE_LIMIT).square()).rsqrt()]
        if len(self.quantile_columns):
            terms = _encode_intervals(
                gather_columns(values, self.quantile_columns)[..., None], self.knots, self.knot_widths
            )
            parts.append((terms.mul_(self.knot_heights).sum(2) + self.first_knot_values).float())
        if len(self.bin_columns):
            bins = _encode_intervals(gather_columns(values, self.bin_columns), self.bin_starts, self.bin_widths)
            parts.append(BIN_SCALE * (bins - self.bin_means).float())
        if len(self.indicator_columns):
            parts.append(is_missing[:, self.indicator_columns].float())
        return gather_columns(torch.cat(parts, 1), self.feature_order)


def gather_columns(values: Tensor, column_indices: Tensor) -> Tensor:
    """Return `values[:, column_indices]`, several times as fast as indexing."""
    return values.gather(1, column_indices.expand(values.shape[0], -1))


def _encode_intervals(values: Tensor, starts: Tensor, widths: Tensor) -> Tensor:
    """Return the position of each value within each interval, clamped to [0, 1]."""
    return (values - starts).div_(widths).clamp_(0, 1)
