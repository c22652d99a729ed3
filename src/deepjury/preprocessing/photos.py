"""The schema of photographs: images of any size, for a pretrained backbone."""

import math
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic.dataclasses import dataclass

from deepjury.config.schema import STRICT
from deepjury.io.images import compute_median_shape
from deepjury.io.options import POSITIONAL_ATTRIBUTE
from deepjury.preprocessing.image_cells import BYTE_RANGE, ImageCell, is_image_list, parse_image_column, reduce_shape
from deepjury.preprocessing.inputs import Data, as_data, match_columns
from deepjury.preprocessing.pixels import PixelSchema
from deepjury.preprocessing.rows import ParsedRows

MAX_EXPORTED_SHORT_SIDE = 224
SHAPE_SAMPLE_SIZE = 256


@dataclass(frozen=True, config=STRICT)
class PhotoSchema:
    pixels: PixelSchema
    """The scale of arrays, and the shape of flat rows and of the ONNX input."""
    names: tuple[str] | None = None
    """The column, if the training images were the only feature of a table."""
    kind: Literal["photos"] = "photos"

    @classmethod
    def from_images(cls, X: Data, image_shape: Any) -> Self:
        if is_image_list(X):
            assert isinstance(X, pd.DataFrame)
            shape = reduce_shape((*measure_image_shape(X)[:2], 3), MAX_EXPORTED_SHORT_SIDE)
            return cls(PixelSchema(shape, BYTE_RANGE), None if X.attrs.get(POSITIONAL_ATTRIBUTE) else (X.columns[0],))
        if X.ndim == 2:
            return cls(PixelSchema.from_images(X, image_shape))
        return cls(PixelSchema.from_values(X, np.asarray(X), measure_image_shape(X)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    @property
    def n_columns(self) -> int:
        return 1 if self.names else math.prod(self.shape)

    @property
    def value_range(self) -> tuple[float, float]:
        """The values of black and white in an array."""
        low, high = self.pixels.range
        return BYTE_RANGE if low >= 0 and 100 < high <= 255 else (low, high)

    def parse_rows(self, X: Any) -> ParsedRows:
        X = as_data(X)
        if isinstance(X, pd.DataFrame) and (self.names or is_image_list(X)):
            column = X if X.shape[1] == 1 else match_columns(X, self.names, self.names or (), 1)
            cells = parse_image_column(column.iloc[:, 0])
        else:
            values = self.pixels.parse_rows(X).numbers if X.ndim == 2 else X
            self.pixels.check_scale(values)
            cells = np.array([ImageCell.from_array(image, self.value_range) for image in values], object)
        return ParsedRows(np.zeros((len(cells), 0)), np.zeros((len(cells), 0), np.int32), images=cells[:, None])

    def describe(self) -> list[str]:
        return ["photographs of any size"]


def measure_image_shape(X: Data) -> tuple[int, int, int]:
    """Return the (height, width, channel) of an array of images, or the median of a sample of a list of images."""
    if isinstance(X, np.ndarray):
        return X.shape[1], X.shape[2], math.prod(X.shape[3:])
    cells = parse_image_column(X.iloc[:: -(-len(X) // SHAPE_SAMPLE_SIZE), 0])
    return compute_median_shape(np.array([cell.read_shape() for cell in cells]))
