"""The schema of images, and of flat rows of pixel intensities."""

import math
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic.dataclasses import dataclass

from deepjury.config.schema import STRICT, PositiveInt
from deepjury.io.limits import MAX_CHANNELS, MAX_IMAGE_SIDE
from deepjury.io.options import TableFormat
from deepjury.preprocessing.columns import Column
from deepjury.preprocessing.identifiers import predicts_labels
from deepjury.preprocessing.image_cells import is_image_list, stack_images
from deepjury.preprocessing.inputs import (
    Data,
    as_data,
    check_column_count,
    convert_formatted_numbers,
    extract_numbers,
    get_table_format,
    match_columns,
)
from deepjury.preprocessing.rows import ParsedRows
from deepjury.rng import make_rng

MIN_INTENSITY_COLUMNS = 64
MIN_CORRELATION, CORRELATION_SAMPLE_ROWS, CORRELATION_SAMPLE_COLUMNS = 0.4, 2000, 64
#: Fewer images than this may all be dark by chance, so their range alone does not show another scale.
MIN_REPRESENTATIVE_ROWS = 20


@dataclass(frozen=True, config=STRICT)
class PixelSchema:
    """Intensities on one common scale. 8-bit values stay 8-bit."""

    shape: tuple[PositiveInt, ...]
    range: tuple[float, float]
    names: tuple[str, ...] | None = None
    kind: Literal["pixels"] = "pixels"
    typical_range: tuple[float, float] | None = None
    """The medians of the training rows' minima and maxima, which outliers do not affect."""
    table_format: TableFormat | None = None

    @classmethod
    def from_images(cls, X: Data, image_shape: Any) -> Self:
        uses_array_shape = X.ndim > 2 and (image_shape is None or np.array_equal(image_shape, X.shape[1:3]))
        shape = resolve_image_shape(X.shape[1:] if uses_array_shape else image_shape)
        if math.prod(shape) != math.prod(X.shape[1:]) or (X.ndim > 2 and X.shape[1:3] != shape[:2]):
            raise ValueError(
                f"image_shape {shape} has {math.prod(shape):,} values, but the rows have shape {X.shape[1:]}"
            )
        return cls.from_values(X, _extract_values(X), shape)

    @classmethod
    def from_intensities(cls, X: Data, labels: np.ndarray) -> Self | None:
        """Return a schema if the flat, numeric rows `X` look like pixels.

        Scaling such columns one by one would amplify those that are almost always zero.
        """
        if X.shape[1] < MIN_INTENSITY_COLUMNS or not _resembles_pixels(values := _extract_values(X), labels):
            return None
        return cls.from_values(X, values, (X.shape[1],))

    @classmethod
    def from_values(cls, X: Data, values: np.ndarray, shape: tuple[int, ...]) -> Self:
        row_axes = tuple(range(1, values.ndim))
        minima, maxima = values.min(row_axes).astype(float), values.max(row_axes).astype(float)
        low, high = float(minima.min()), float(maxima.max())
        if not math.isfinite(low + high):
            raise ValueError("the images have missing or infinite values")
        return cls(
            shape,
            (low, high if high > low else low + 1),
            tuple(X.columns) if isinstance(X, pd.DataFrame) else None,
            typical_range=(float(np.median(minima)), float(np.median(maxima))),
            table_format=get_table_format(X),
        )

    @property
    def n_columns(self) -> int:
        return math.prod(self.shape)

    def parse_rows(self, X: Any) -> ParsedRows:
        X = as_data(X)
        if isinstance(X, pd.DataFrame) and len(self.shape) == 3 and is_image_list(X):
            X = stack_images(X.iloc[:, 0], self.shape)
        if isinstance(X, pd.DataFrame):
            X = match_columns(X, self.names, self.names or (), self.n_columns)
            X = _extract_values(convert_formatted_numbers(X, X.columns, self.table_format))
        if X.ndim == 2:
            check_column_count(X.shape[1], self.n_columns)
        elif X[0].size != self.n_columns or (len(self.shape) == 3 and X.shape[1:3] != self.shape[:2]):
            raise ValueError(f"the model takes rows of shape {self.shape}; got {X.shape[1:]}")
        if X.dtype != np.uint8:
            X = X.astype(np.float32, copy=False)
            if not np.isfinite(X.sum()):
                X = np.nan_to_num(X, nan=self.range[0], neginf=self.range[0], posinf=self.range[1])
        self.check_scale(X)
        return ParsedRows.from_numbers(X.reshape(len(X), *self.shape))

    def describe(self) -> list[str]:
        prefix = "images of" if len(self.shape) == 3 else "intensities:"
        size, (low, high) = " × ".join(map(str, self.shape)), self.range
        return [f"{prefix} {size}, with values from {low:g} to {high:g}"]

    def check_scale(self, X: np.ndarray) -> None:
        """Values on another scale, such as bytes for a model of [0, 1], would get confident wrong predictions."""
        (low, high), (typical_low, typical_high) = self.range, self.typical_range or self.range
        minimum, maximum = float(X.min()), float(X.max())
        is_image, is_representative = len(self.shape) == 3, len(X) >= MIN_REPRESENTATIVE_ROWS
        tolerance = (4 if is_image else 50) * (high - low)
        is_too_wide = maximum > high + tolerance or minimum < low - tolerance
        if is_image and is_representative and maximum > 2 * high - low:
            is_too_wide |= bool(np.median(X.reshape(len(X), -1).max(1)) > 2 * high - low)
        is_standardized = (
            low >= 0 > minimum and (X < 0).mean() > 0.25 and (X.mean() < 0.05 * high or minimum < -0.9 * high)
        )
        is_unstandardized = is_representative and minimum >= 0 and typical_low < -0.05 * (high - low)
        relative_span = (maximum - minimum) / max(typical_high - typical_low, 1e-30)
        if X.dtype == np.uint8:  # bytes are on the model's scale, however dark, unless it exceeds 8 bits
            is_too_narrow = relative_span > 0 and typical_high > 2 * 255
        elif is_representative:
            is_too_narrow = 0 < relative_span < (0.3 if is_image else 0.1)
        else:
            is_too_narrow = 0 < relative_span < 0.1 and high > 10 and bool((X % 1).any())
        if is_too_wide or is_too_narrow or is_standardized or is_unstandardized:
            raise ValueError(
                f"the model was trained on values from {low:g} to {high:g}, and these range from {minimum:g} "
                f"to {maximum:g}; scale them as the training rows were"
            )


def resolve_image_shape(shape: Any) -> tuple[int, int, int]:
    """Return (height, width, channel), checked against the limits."""
    sizes = np.ravel(shape)
    if len(sizes) not in (2, 3) or sizes.dtype.kind not in "iu" or sizes.min() < 1:
        raise ValueError(f"an image's shape is (height, width) or (height, width, channels); got {shape}")
    height, width, channels = (*sizes.tolist(), 1)[:3]
    if channels > MAX_CHANNELS or (height in (1, 3) and channels > 4):
        raise ValueError(
            f"images of shape {tuple(sizes.tolist())} would have {channels} channels; the channel axis comes "
            f"last, as in np.moveaxis(X, 1, -1), and the limit is {MAX_CHANNELS}"
        )
    if max(height, width) > MAX_IMAGE_SIDE:
        raise ValueError(f"images of {height} × {width} exceed the limit of {MAX_IMAGE_SIDE} a side; resize them")
    return height, width, channels


def _extract_values(X: Data) -> np.ndarray:
    if isinstance(X, pd.DataFrame):
        return extract_numbers(X, [Column(name, "number") for name in X.columns])
    return X


def _resembles_pixels(values: np.ndarray, labels: np.ndarray) -> bool:
    """Pixels are often zero, share one maximum, have shades, correlate, and include no column of another scale."""
    minima, maxima = values.min(0).astype(float), values.max(0).astype(float)
    if minima.min() != 0 or not np.isfinite(high := maxima.max()) or np.count_nonzero(values) > 0.75 * values.size:
        return False
    has_intermediate_values = (maxima >= 0.9 * high) & ((values > 0) & (values < maxima)).any(0)
    if (
        has_intermediate_values.mean() <= 1 / 3
        or _compute_typical_correlation(values, has_intermediate_values) < MIN_CORRELATION
    ):
        return False
    for index in np.flatnonzero(maxima - minima < high / 4):  # in images, these are rarely lit border pixels
        is_nonzero = values[:, index] > minima[index]
        nonzero_count = np.count_nonzero(is_nonzero)
        if nonzero_count >= 10 and (nonzero_count > len(values) / 10 or predicts_labels(is_nonzero, labels, 1e-30)):
            return False
    return True


def _compute_typical_correlation(values: np.ndarray, column_mask: np.ndarray) -> float:
    """Return the median over columns of the largest correlation with another column."""
    rng = make_rng(0, "pixel-correlation")
    sample = values[rng.permutation(len(values))[:CORRELATION_SAMPLE_ROWS]][:, column_mask].astype(np.float32)
    sample -= sample.mean(0)
    sample /= np.linalg.norm(sample, axis=0).clip(1e-30)
    indices = rng.permutation(sample.shape[1])[:CORRELATION_SAMPLE_COLUMNS]
    correlations = sample[:, indices].T @ sample
    correlations[np.arange(len(indices)), indices] = 0
    return float(np.median(correlations.max(1)))
