"""The view of sparse matrices."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from deepjury.preprocessing.base import LabelledRows, Preprocessor
from deepjury.preprocessing.rows import Matrix, ParsedRows


class SparsePreprocessor(Preprocessor):
    """Divides each column by its largest magnitude in training, which keeps zeros."""

    view = "sparse"

    @classmethod
    def fit(cls, data: LabelledRows) -> Self:
        magnitudes = abs(data.get_fit_rows().numbers).max(axis=0).toarray().ravel()
        return cls(tensors={"magnitudes": torch.from_numpy(np.where(magnitudes > 0, magnitudes, np.inf))})

    @property
    def shape(self) -> tuple[int]:
        return (len(self.tensors["magnitudes"]),)

    def compute_view(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return (numbers / self.tensors["magnitudes"]).float()

    def transform(self, rows: ParsedRows) -> Matrix:
        matrix = rows.numbers.copy()
        matrix.data = (matrix.data / self.tensors["magnitudes"].numpy()[matrix.indices]).astype(np.float32)
        return matrix
