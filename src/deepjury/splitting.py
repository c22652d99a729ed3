"""Training and validation indices, resolved once from `cv`, `groups`, time order or the bootstrap."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import (
    BaseCrossValidator,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    check_cv,
)

from deepjury.rng import derive_seed, make_rng

DEFAULT_HOLDOUT_FOLD_COUNT = 10
MAX_BALANCED_GROUPS = 1000  # StratifiedGroupKFold loops over the groups in Python


@dataclass(frozen=True)
class Fold:
    """The rows that a member does not train on, and the subset of them that it is validated on."""

    excluded_indices: np.ndarray
    validation_indices: np.ndarray


#: The fold of a member that trains on every row.
EMPTY_FOLD = Fold(np.zeros(0, np.int64), np.zeros(0, np.int64))


@dataclass(frozen=True)
class Splits:
    """Maps a member index to its training and validation rows. All member groups of a fit share one."""

    folds: tuple[Fold, ...] = (EMPTY_FOLD,)
    """Members cycle through these. A leading `EMPTY_FOLD` belongs to member 0 alone."""
    holdout: Fold = EMPTY_FOLD
    """The fold of a shared encoder, and the validation set of early stopping if `X_val` is not given."""
    groups: np.ndarray | None = None
    """(row,) group indices, including those of duplicated rows. None if all rows are independent."""
    bootstrap: float | None = None
    seed: int = 0

    @property
    def has_validation_folds(self) -> bool:
        return any(len(fold.validation_indices) for fold in self.folds)

    def get_fold_index(self, member_index: int) -> int:
        start = int(member_index > 0 and len(self.folds) > 1 and not len(self.folds[0].excluded_indices))
        return start + (member_index - start) % (len(self.folds) - start)

    def get_training_indices(self, member_index: int, row_indices: np.ndarray) -> np.ndarray:
        """Return the member's sample of `row_indices`. A bootstrap sample has repeats."""
        fold = self.folds[self.get_fold_index(member_index)]
        row_indices = row_indices[np.isin(row_indices, fold.excluded_indices, invert=True)]
        if not self.bootstrap:
            return row_indices
        rng = make_rng(self.seed, "bootstrap", member_index)
        groups = row_indices if self.groups is None else self.groups[row_indices]
        group_ids, inverse = np.unique(groups, return_inverse=True)
        sampled = rng.choice(len(group_ids), max(1, round(self.bootstrap * len(group_ids))))
        if self.groups is None:
            return row_indices[sampled]
        return np.repeat(row_indices, np.bincount(sampled, minlength=len(group_ids))[inverse])

    def get_validation_indices(self, member_index: int, row_indices: np.ndarray) -> np.ndarray:
        """Return the member's out-of-fold rows among `row_indices` or, without folds, its out-of-bag rows."""
        if self.has_validation_folds:
            fold = self.folds[self.get_fold_index(member_index)]
            return row_indices[np.isin(row_indices, fold.validation_indices)]
        training_indices = self.get_training_indices(member_index, row_indices)
        return row_indices[np.isin(row_indices, training_indices, invert=True)]


class TimeOrderedSplit(BaseCrossValidator):
    """Expanding-window splits of rows in any order: each validation row is later than all training rows.

    The validation windows cover the later half of the distinct times. With `groups`, each split also
    validates on groups that it does not train on.

    Parameters
    ----------
    times : array of shape (n_rows,)
        A number, a date or ISO 8601 text for each row of `X`.
    n_splits : int
        The number of validation windows.
    """

    def __init__(self, times: Any, n_splits: int = 5) -> None:
        self.times = times
        self.n_splits = n_splits

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def select_rows(self, row_indices: np.ndarray) -> "TimeOrderedSplit":
        """Return the splitter for a subset of the rows."""
        return TimeOrderedSplit(np.asarray(self.times)[row_indices], self.n_splits)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        ranks = encode_row_ids(_parse_times(self.times), np.shape(X)[0], "times", sort=True)
        if (time_count := ranks.max() + 1) < 2:
            raise ValueError("a time-ordered split needs at least 2 distinct times; got 1")
        split_count = min(self.n_splits, time_count // 2)
        windows: Iterable[tuple[np.ndarray, np.ndarray]] = [(np.zeros(0), np.arange(time_count)[-1:])]
        if split_count > 1:
            splitter = TimeSeriesSplit(split_count, test_size=time_count // (2 * split_count))
            windows = splitter.split(np.arange(time_count))
        for index, (_, window) in enumerate(windows):
            is_training, is_validation = ranks < window[0], np.isin(ranks, window)
            if groups is not None:
                is_held_out = encode_row_ids(groups, len(ranks), "groups") % self.n_splits == index
                is_training, is_validation = is_training & ~is_held_out, is_validation & is_held_out
            yield np.flatnonzero(is_training), np.flatnonzero(is_validation)


def _parse_times(times: Any) -> Any:
    """Text would be sorted alphabetically, so it must be ISO 8601 dates."""
    if pd.api.types.infer_dtype(values := np.ravel(times)) != "string":
        return times
    try:
        return pd.to_datetime(values, format="ISO8601", utc=True).tz_localize(None)
    except ValueError:
        raise ValueError("times has text that is not ISO 8601 dates; convert it with pandas.to_datetime") from None


def encode_row_ids(values: Any, row_count: int, name: str, sort: bool = False) -> np.ndarray:
    """Convert one value per row, such as a group name or a time, to integers from 0."""
    values = np.asarray(values)
    if values.shape not in ((row_count,), (row_count, 1)):
        raise ValueError(f"{name} needs one value for each of the {row_count:,} rows; got shape {values.shape}")
    codes = pd.factorize(values.ravel(), sort=sort)[0]
    if (codes < 0).any():
        raise ValueError(f"{name} has a missing value at index {int(codes.argmin())}")
    return codes


def make_stratified_folds(
    row_indices: np.ndarray, labels: np.ndarray, groups: np.ndarray | None, fold_count: int, seed: int
) -> list[np.ndarray]:
    """Partition `row_indices` into at most `fold_count` stratified folds that keep each group whole.

    `labels` and `groups` are indexed by row. The result is empty if there are fewer than 2 groups.
    """
    row_groups = row_indices if groups is None else groups[row_indices]
    _, first_rows, row_groups = np.unique(row_groups, return_index=True, return_inverse=True)
    row_labels = labels[row_indices]
    if (fold_count := min(fold_count, len(first_rows))) < 2:
        return []
    options = {"n_splits": fold_count, "shuffle": True, "random_state": seed}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        if len(first_rows) < min(len(row_indices), MAX_BALANCED_GROUPS) and (
            np.bincount(row_labels).max() >= fold_count
        ):
            splits = StratifiedGroupKFold(**options).split(row_indices, row_labels, row_groups)
            return [row_indices[indices] for _, indices in splits if len(indices)]
        group_labels = row_labels[first_rows]
        splitter = StratifiedKFold if np.bincount(group_labels).max() >= fold_count else KFold
        splits = splitter(**options).split(first_rows, group_labels)
        return [row_indices[np.isin(row_groups, indices)] for _, indices in splits]


def make_folds(
    row_indices: np.ndarray, labels: np.ndarray, groups: np.ndarray | None, fold_count: int, seed: int
) -> list[Fold]:
    """Return stratified folds. A class that lies within one group is in no fold, so every member learns it."""
    row_groups = row_indices if groups is None else groups[row_indices]
    group_counts = pd.Series(row_groups).groupby(labels[row_indices]).transform("nunique").to_numpy()
    eligible_indices = row_indices[np.isin(row_groups, row_groups[group_counts == 1], invert=True)]
    folds = make_stratified_folds(eligible_indices, labels, groups, fold_count, seed)
    return [Fold(indices, indices) for indices in folds]


def run_splitter(
    cv: Any, X: Any, y: Any, user_groups: Any, row_indices: np.ndarray, groups: np.ndarray | None
) -> list[Fold]:
    """Return the folds of a scikit-learn splitter or of an iterable of index pairs, largest training set first.

    A validation row that shares one of `groups` with a training row is not validated on.
    """
    folds = []
    for training_indices, validation_indices in check_cv(cv).split(X, y, user_groups):
        training_indices = np.intersect1d(row_indices, np.arange(len(y))[training_indices])
        validation_indices = np.intersect1d(row_indices, np.arange(len(y))[validation_indices])
        if len(np.intersect1d(training_indices, validation_indices)):
            raise ValueError("cv yields a split whose training and validation indices overlap")
        if groups is not None:
            is_independent = np.isin(groups[validation_indices], groups[training_indices], invert=True)
            validation_indices = validation_indices[is_independent]
        if len(training_indices) and len(validation_indices):
            folds.append(Fold(np.setdiff1d(row_indices, training_indices), validation_indices))
    if not folds:
        raise ValueError(
            "cv yields no split with labelled validation rows that are independent of its training rows; "
            "pass a fold count, or a splitter that keeps each group in one fold"
        )
    return sorted(folds, key=lambda fold: len(fold.excluded_indices))


@dataclass(frozen=True)
class SplitSettings:
    """How the rows of a fit are split. A model keeps it, so that a warm start resolves the same splits."""

    fold_count: int | None = None
    used_fold_count: int | None = None
    """Only the first folds get a member; by default all."""
    has_full_member: bool = True
    """Whether member 0 trains on every row. Otherwise it does so only if the folds leave a row untrained."""
    bootstrap: float | None = None
    holdout_fold_count: int | None = None
    """The reciprocal of the holdout fold's size, if that fold is needed."""


@dataclass(frozen=True)
class SplitResolver:
    """Builds the `Splits` of one fit from its rows."""

    row_indices: np.ndarray
    """The rows with a label and a positive weight."""
    labels: np.ndarray
    groups: np.ndarray | None
    seed: int
    splitter_folds: list[Fold] | None = None
    """The result of `run_splitter` if `cv` is a splitter. It replaces every stratified split."""

    def resolve_splits(self, settings: SplitSettings) -> Splits:
        folds = self.splitter_folds or self._make_folds(settings.fold_count, "folds")[: settings.used_fold_count]
        excluded = np.concatenate([fold.excluded_indices for fold in (EMPTY_FOLD, *folds)])
        if settings.has_full_member or np.bincount(excluded).max(initial=0) == len(folds):
            folds = [EMPTY_FOLD, *folds]
        holdouts = self.splitter_folds or self._make_folds(settings.holdout_fold_count, "holdout") or [EMPTY_FOLD]
        return Splits(tuple(folds), holdouts[0], self.groups, settings.bootstrap, self.seed)

    def _make_folds(self, fold_count: int | None, purpose: str) -> list[Fold]:
        if fold_count is None:
            return []
        return make_folds(self.row_indices, self.labels, self.groups, fold_count, derive_seed(self.seed, purpose))
