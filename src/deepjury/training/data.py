"""Preprocessed rows with their labels and weights."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from deepjury.preprocessing.labels import MISSING


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Rows of weight 0 are not trained on, except that unlabelled rows are used for denoising."""

    inputs: Any
    """(row, ...) features: a NumPy array, or a CSR matrix for groups that take sparse views."""
    labels: np.ndarray
    """(row,) class indices, or `MISSING`."""
    weights: np.ndarray
    fold_inputs: np.ndarray | None = None
    """(fold, row, feature) further features that depend on labels, computed separately for each fold."""
    guide_probabilities: np.ndarray | None = None
    """(row, class) predictions of the guide of pre-emphasis."""
    soft_labels: np.ndarray | None = None
    """(row, class) probabilities that replace the labels in distillation."""

    @cached_property
    def labelled_indices(self) -> np.ndarray:
        return np.flatnonzero(self.weights > 0)

    @cached_property
    def unlabelled_indices(self) -> np.ndarray:
        return np.flatnonzero(self.labels == MISSING)

    def get_inputs(self, row_indices: np.ndarray, fold_index: int) -> Any:
        """Return all features of some rows, as a member of that fold receives them."""
        inputs = self.inputs[row_indices]
        return inputs if self.fold_inputs is None else np.hstack([inputs, self.fold_inputs[fold_index, row_indices]])

    def select_rows(self, row_indices: np.ndarray) -> "TrainingData":
        return TrainingData(self.inputs[row_indices], self.labels[row_indices], self.weights[row_indices])

    def exclude_rows(self, row_indices: np.ndarray) -> Self:
        """Return the same rows, with a weight of 0 at `row_indices`."""
        weights = self.weights.copy()
        weights[row_indices] = 0
        return replace(self, weights=weights)
