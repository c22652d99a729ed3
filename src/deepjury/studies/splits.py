"""The training, validation and test rows of a study."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import resample

from deepjury.rng import derive_seed
from deepjury.splitting import Fold, make_stratified_folds, run_splitter
from deepjury.studies.data import StudyData

DEFAULT_FOLD_COUNT = 3
#: From this many rows, one of `HOLDOUT_FOLD_COUNT` folds has enough test rows.
MIN_HOLDOUT_ROWS, HOLDOUT_FOLD_COUNT = 5000, 5
VALIDATION_FOLD_COUNT, MAX_VALIDATION_ROWS = 6, 10_000
#: The last of this many windows of a `TimeOrderedSplit` also covers a sixth of the times.
VALIDATION_WINDOW_COUNT = 3


@dataclass(frozen=True)
class Split:
    training_indices: np.ndarray
    validation_indices: np.ndarray
    test_indices: np.ndarray


def make_splits(data: StudyData, seed: int, max_rows: int | None = None) -> list[Split]:
    """Return splits whose three parts share no group and, with a time order, follow each other in time."""
    splits = []
    for test_fold in _make_test_folds(data, seed):
        row_indices = np.setdiff1d(data.row_indices, test_fold.excluded_indices)
        validation_fold = _make_validation_fold(data, row_indices, seed)
        training_indices = np.setdiff1d(row_indices, validation_fold.excluded_indices)
        if max_rows and max_rows < len(training_indices):
            training_indices = resample(
                training_indices,
                n_samples=max_rows,
                replace=False,
                stratify=data.labels[training_indices],
                random_state=derive_seed(seed, "study-train"),
            )
        if len(np.unique(data.labels[training_indices])) < 2:
            raise ValueError(
                f"the {len(training_indices):,} training rows of a split have only one class; "
                "a study needs rows of each class in several groups or times"
            )
        splits.append(
            Split(np.sort(training_indices), validation_fold.validation_indices, test_fold.validation_indices)
        )
    return splits


def _make_test_folds(data: StudyData, seed: int) -> list[Fold]:
    if len(data.test_indices):
        return [Fold(data.test_indices, data.test_indices)]
    if data.splitter_folds:
        return data.splitter_folds
    if data.fold_count is None and len(data.row_indices) >= MIN_HOLDOUT_ROWS:
        return _make_folds(data, data.row_indices, HOLDOUT_FOLD_COUNT, derive_seed(seed, "study-test"))[:1]
    return _make_folds(data, data.row_indices, data.fold_count or DEFAULT_FOLD_COUNT, derive_seed(seed, "study-test"))


def _make_validation_fold(data: StudyData, row_indices: np.ndarray, seed: int) -> Fold:
    if data.time_order is None:
        fold_count = max(VALIDATION_FOLD_COUNT, len(row_indices) // MAX_VALIDATION_ROWS)
        return _make_folds(data, row_indices, fold_count, derive_seed(seed, "study-validation"))[0]
    splitter = data.time_order.select_rows(row_indices)
    splitter.n_splits = VALIDATION_WINDOW_COUNT
    user_groups = None if data.user_groups is None else data.user_groups[row_indices]
    labels, groups = data.labels[row_indices], data.get_group_indices(row_indices)
    fold = run_splitter(splitter, row_indices, labels, user_groups, np.arange(len(row_indices)), groups)[0]
    return Fold(row_indices[fold.excluded_indices], row_indices[fold.validation_indices])


def _make_folds(data: StudyData, row_indices: np.ndarray, fold_count: int, seed: int) -> list[Fold]:
    if len(folds := make_stratified_folds(row_indices, data.labels, data.groups, fold_count, seed)) < 2:
        group_count = len(np.unique(data.get_group_indices(data.row_indices)))
        raise ValueError(
            f"the data has {group_count:,} groups, which is too few for separate training, validation and test rows"
        )
    return [Fold(indices, indices) for indices in folds]
