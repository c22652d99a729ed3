"""Target encoding and counts of categories, and of pairs of categories."""

import itertools
from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor

from deepjury.preprocessing.base import LabelledRows, Preprocessor
from deepjury.preprocessing.scaling import gather_columns
from deepjury.rng import derive_seed
from deepjury.splitting import Splits, make_stratified_folds

MIN_CARDINALITY = 9  # below this, one-hot features are enough
MIN_PAIRED_CARDINALITY = 64  # of the larger column of a pair
MAX_ENCODED_CLASSES, MAX_PAIR_FEATURES, MAX_PAIR_CELLS = 8, 96, 2**23
PRIOR_WEIGHT = 4.0  # in rows
INNER_FOLD_COUNT = 8
KEY_BASE = 2**20  # above the number of categories in a column


class TargetEncodingPreprocessor(Preprocessor):
    """For each encoded column or pair: smoothed class log-odds relative to the prior, and the log count.

    In training, a row's log-odds never include its own label. Validation rows are encoded from the training
    rows of their fold, and those training rows are cross-fitted. New rows are encoded from all labels.
    """

    view = "target_encoding"
    reads_labels = True

    column_pairs: tuple[tuple[int, int], ...]
    """Indices into `ParsedRows.codes`. A single column is paired with itself."""
    encoded_classes: tuple[int, ...]

    @classmethod
    def fit(cls, data: LabelledRows) -> Self:
        class_totals = np.bincount(data.labels.clip(0), data.weights, data.class_count)
        classes = [1] if data.class_count == 2 else np.argsort(-class_totals)[:MAX_ENCODED_CLASSES].tolist()
        cardinalities = data.rows.codes.max(0, initial=-1) + 1
        columns = [int(i) for i in np.argsort(-cardinalities, kind="stable") if cardinalities[i] >= MIN_CARDINALITY]
        pairs = [
            pair for pair in itertools.combinations(columns, 2) if cardinalities[pair[0]] >= MIN_PAIRED_CARDINALITY
        ]
        max_pair_count = min(MAX_PAIR_FEATURES, MAX_PAIR_CELLS // len(data.rows)) // (len(classes) + 1)
        fitted = cls(
            column_pairs=(*zip(columns, columns, strict=True), *pairs[:max_pair_count]), encoded_classes=tuple(classes)
        )
        if columns:
            keys, key_ids = fitted._index_keys(data)
            log_odds = fitted._compute_log_odds(data, key_ids, np.flatnonzero(data.weights), len(keys))
            counts = np.bincount(key_ids[data.fit_mask].ravel(), minlength=len(keys))
            values = np.column_stack([log_odds, _scale_counts(counts)])
            unknown = np.append(np.zeros(len(classes)), _scale_counts(np.zeros(1)))
            fitted.tensors = {
                "keys": torch.from_numpy(keys),
                "values": torch.from_numpy(np.vstack([values, unknown])).float(),
            }
        return fitted

    @property
    def shape(self) -> tuple[int]:
        return (len(self.column_pairs) * (len(self.encoded_classes) + 1),)

    def compute_view(self, numbers: Tensor, codes: Tensor) -> Tensor:
        queries, keys = self._compute_keys(codes), self.tensors["keys"]
        search: Callable[[Tensor, Tensor], Tensor] = torch.searchsorted
        indices = (_search_sorted if torch.compiler.is_exporting() else search)(keys, queries).clamp(max=len(keys) - 1)
        return self.tensors["values"][torch.where(keys[indices] == queries, indices, len(keys))].flatten(1)

    def transform_folds(self, data: LabelledRows, splits: Splits) -> np.ndarray:
        keys, key_ids = self._index_keys(data)
        features = np.empty((len(splits.folds), *key_ids.shape, len(self.encoded_classes) + 1), np.float32)
        # A new row is not among the counted rows, so a training row does not count itself either.
        counts = np.bincount(key_ids[data.fit_mask].ravel(), minlength=len(keys))
        features[..., -1] = _scale_counts(counts[key_ids] - data.fit_mask[:, None])
        for index, fold in enumerate(splits.folds):
            training_indices = np.setdiff1d(np.flatnonzero(data.weights), fold.excluded_indices)
            features[index, ..., :-1] = self._compute_log_odds(data, key_ids, training_indices, len(keys))[key_ids]
            seed = derive_seed(splits.seed, "target-encoding", index)
            for indices in make_stratified_folds(training_indices, data.labels, splits.groups, INNER_FOLD_COUNT, seed):
                log_odds = self._compute_log_odds(data, key_ids, np.setdiff1d(training_indices, indices), len(keys))
                features[index, indices, :, :-1] = log_odds[key_ids[indices]]
        return features.reshape(*features.shape[:2], -1)

    def _compute_keys(self, codes: Tensor) -> Tensor:
        """Return (row, pair) integers that identify the pair and its two categories."""
        first, second = (gather_columns(codes + 1, columns) for columns in torch.tensor(self.column_pairs).T)
        return (torch.arange(len(self.column_pairs)) * KEY_BASE + first) * KEY_BASE + second

    def _index_keys(self, data: LabelledRows) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted distinct keys, and the (row, pair) indices into them."""
        return np.unique(self._compute_keys(torch.from_numpy(data.rows.codes.astype(np.int64))), return_inverse=True)

    def _compute_log_odds(
        self, data: LabelledRows, key_ids: np.ndarray, row_indices: np.ndarray, key_count: int
    ) -> np.ndarray:
        """Return (key, encoded class) log-odds from the labels at `row_indices`."""

        def sum_weights(indices: np.ndarray) -> np.ndarray:
            weights = np.repeat(data.weights[indices], key_ids.shape[1])
            return np.bincount(key_ids[indices].ravel(), weights, key_count)

        totals, columns = sum_weights(row_indices), []
        for label in self.encoded_classes:
            positives = sum_weights(row_indices[data.labels[row_indices] == label])
            prior = (positives.sum() + 0.5) / (totals.sum() + 1)
            negatives = (totals - positives).clip(0)
            odds = (positives / prior + PRIOR_WEIGHT) / (negatives / (1 - prior) + PRIOR_WEIGHT)
            columns.append(np.log(odds))
        return np.column_stack(columns)


def _scale_counts(counts: np.ndarray) -> np.ndarray:
    return np.log1p(counts) / 3 - 1


def _search_sorted(keys: Tensor, queries: Tensor) -> Tensor:
    """`torch.searchsorted` as a binary search of fixed depth, as ONNX has no such operator."""
    indices = torch.zeros_like(queries)
    for bit in reversed(range(len(keys).bit_length())):
        candidates = indices + 2**bit
        indices = torch.where(keys[(candidates - 1).clamp(max=len(keys) - 1)] < queries, candidates, indices)
    return indices
