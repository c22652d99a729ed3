"""The label-independent views of a table."""

from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from deepjury.preprocessing.base import LabelledRows, Preprocessor
from deepjury.preprocessing.scaling import NumericEncoder, NumericEncoding, gather_columns

MAX_ONE_HOT_CATEGORIES, MIN_ONE_HOT_COUNT = 128, 3
MAX_LOW_CARDINALITY = 12  # such a column is one-hot encoded in full


class OneHotPreprocessor(Preprocessor):
    """The base of the views that end in one-hot features."""

    one_hot_codes: tuple[tuple[int, ...], ...]
    """For each category column, the codes that get a feature."""

    @cached_property
    def one_hot_pairs(self) -> Tensor:
        """(2, feature): the column and the code of each one-hot feature."""
        pairs = [(column, code) for column, codes in enumerate(self.one_hot_codes) for code in codes]
        return torch.tensor(pairs, dtype=torch.int64).view(-1, 2).T.contiguous()

    def append_one_hot(self, values: Tensor, codes: Tensor) -> Tensor:
        if not self.one_hot_pairs.shape[1]:
            return values
        one_hot = (gather_columns(codes, self.one_hot_pairs[0]) == self.one_hot_pairs[1]).to(values.dtype)
        return torch.cat([values, one_hot], 1) if values.shape[1] else one_hot


class TabularPreprocessor(OneHotPreprocessor):
    """Encoded numbers and one-hot categories, on a scale that suits gradient descent."""

    view = "scaled"

    encodings: tuple[NumericEncoding, ...]

    @classmethod
    def fit(cls, data: LabelledRows) -> Self:
        rows = data.get_fit_rows()
        encodings = tuple(NumericEncoding.fit(column, rows.numbers.shape[1]) for column in rows.numbers.T)
        large_count = max(1, int((rows.codes.max(0, initial=0) >= MAX_ONE_HOT_CATEGORIES / 2).sum()))
        max_count = max(MAX_LOW_CARDINALITY, MAX_ONE_HOT_CATEGORIES // large_count)  # large columns share the limit
        return cls(encodings=encodings, one_hot_codes=select_frequent_codes(rows.codes, max_count))

    @cached_property
    def encoder(self) -> NumericEncoder:
        return NumericEncoder(self.encodings)

    @property
    def shape(self) -> tuple[int]:
        return (len(self.encoder.feature_order) + self.one_hot_pairs.shape[1],)

    @property
    def working_size(self) -> int:
        return max(self.shape[0], self.encoder.knots.numel())

    def compute_view(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return self.append_one_hot(self.encoder(numbers) if self.encodings else numbers.float(), codes)


class UnscaledPreprocessor(OneHotPreprocessor):
    """The float64 numbers with their missing values, and one-hot features of the most frequent categories."""

    view = "unscaled"

    number_count: int

    @classmethod
    def fit(cls, data: LabelledRows) -> Self:
        codes = select_frequent_codes(data.get_fit_rows().codes, MAX_LOW_CARDINALITY)
        return cls(number_count=data.rows.numbers.shape[1], one_hot_codes=codes)

    @property
    def shape(self) -> tuple[int]:
        return (self.number_count + self.one_hot_pairs.shape[1],)

    def compute_view(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return self.append_one_hot(numbers, codes)


def select_frequent_codes(codes: np.ndarray, max_count: int) -> tuple[tuple[int, ...], ...]:
    """Return the at most `max_count` most frequent codes of each column of (row, column) `codes`."""
    selected = []
    for column in codes.T:
        counts = np.bincount(column[column >= 0])
        frequent = np.argsort(-counts, kind="stable")[:max_count]
        min_count = 1 if len(counts) <= MAX_LOW_CARDINALITY else MIN_ONE_HOT_COUNT
        selected.append(tuple(sorted(frequent[counts[frequent] >= min_count].tolist())))
    return tuple(selected)
