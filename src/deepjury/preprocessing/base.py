"""The interface of all preprocessors."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from deepjury.config.content import ContentOptions
from deepjury.io.limits import check_free_memory
from deepjury.preprocessing.rows import Matrix, ParsedRows
from deepjury.preprocessing.schema import Schema
from deepjury.splitting import Splits

CHUNK_VALUES = 2**19  # intermediate values that fit the cache


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The rows of a fit, including unlabelled ones."""

    schema: Schema
    rows: ParsedRows
    labels: np.ndarray
    """(row,) class indices, or `MISSING`."""
    weights: np.ndarray
    """(row,) training weights; 0 for a row without a label."""
    class_count: int
    fit_mask: np.ndarray
    """(row,) whether statistics such as scales may be computed from the row."""
    content: ContentOptions | None = None
    """None if no further backbone may be loaded, as in distillation."""

    def get_fit_rows(self) -> ParsedRows:
        return self.rows if self.fit_mask.all() else self.rows[self.fit_mask]


class Preprocessor(BaseModel, ABC):
    """Computes one named view of parsed rows. Its state is its JSON fields and `tensors`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)

    view: ClassVar[str]
    reads_labels: ClassVar[bool] = False
    """If true, training uses `transform_folds` instead of `transform`."""

    tensors: dict[str, Tensor] = Field(default_factory=dict, exclude=True)

    @classmethod
    @abstractmethod
    def fit(cls, data: LabelledRows) -> Self: ...

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of one row of the view."""

    @abstractmethod
    def compute_view(self, numbers: Tensor, codes: Tensor) -> Tensor:
        """Transform the fields of `ParsedRows` with operations that ONNX export can trace."""

    @property
    def working_size(self) -> int:
        """The number of values that `compute_view` holds for one row."""
        return math.prod(self.shape)

    def transform(self, rows: ParsedRows) -> Matrix:
        """Apply `compute_view` to any number of rows."""
        chunk_size, output = max(16, CHUNK_VALUES // max(1, self.working_size)), np.empty(0)
        for start in range(0, len(rows), chunk_size):
            chunk = rows[start : start + chunk_size]
            numbers, codes = np.array(chunk.numbers, order="C"), np.array(chunk.codes, np.int64, order="C")
            values = self.compute_view(torch.from_numpy(numbers), torch.from_numpy(codes)).numpy()
            if len(values) == len(rows):
                return values
            if not start:
                check_free_memory(len(rows) * values[0].nbytes, "the preprocessed features")
                output = np.empty((len(rows), *self.shape), values.dtype)
            output[start : start + chunk_size] = values
        return output

    def transform_on_device(self, rows: ParsedRows, device: torch.device) -> Matrix:
        """`transform`, for a preprocessor that can compute on `device`. The result is on the CPU."""
        return self.transform(rows)

    def transform_folds(self, data: LabelledRows, splits: Splits) -> np.ndarray:
        """Return (fold, row, feature) values, each computed from the labels of that fold's training rows."""
        raise NotImplementedError(f"the {self.view} view does not read labels")
