"""The view of images and of flat rows of intensities."""

from typing import Self

from torch import Tensor

from deepjury.preprocessing.base import LabelledRows, Preprocessor
from deepjury.preprocessing.rows import Matrix, ParsedRows


class ImagePreprocessor(Preprocessor):
    """The pixels as parsed. Networks rescale each batch, so 8-bit images stay 8-bit in memory."""

    view = "pixels"

    image_shape: tuple[int, ...]

    @classmethod
    def fit(cls, data: LabelledRows) -> Self:
        return cls(image_shape=data.schema.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image_shape

    def compute_view(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return numbers

    def transform(self, rows: ParsedRows) -> Matrix:
        return rows.numbers
