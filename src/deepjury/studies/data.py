"""The rows of a study, with their labels, groups and times."""

import numbers
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from deepjury.config.content import ContentOptions
from deepjury.config.options import check_cv_parameter
from deepjury.estimators.fit_inputs import FitArguments, parse_fit_inputs
from deepjury.preprocessing.inputs import Data, as_data
from deepjury.preprocessing.labels import MISSING, as_labels, encode_labels, find_classes
from deepjury.splitting import Fold, TimeOrderedSplit, encode_row_ids

MIN_LABELLED_ROWS = 30
#: Classes are imbalanced if the most frequent one has at least this many times the rows of the rarest.
MIN_IMBALANCE_RATIO = 3


@dataclass(frozen=True, eq=False)
class StudyData:
    X: Data
    """The rows of `X`, followed by those of `X_test`."""
    labels: np.ndarray
    """(row,) class indices, or `MISSING`."""
    row_indices: np.ndarray
    """The labelled rows of `X`."""
    test_indices: np.ndarray
    """The labelled rows of `X_test`."""
    groups: np.ndarray | None = None
    """(row,) indices that keep the user's groups and all copies of a row together. None if there are neither."""
    user_groups: np.ndarray | None = None
    """The indices of the user's groups alone, for the rows of `X`."""
    fold_count: int | None = None
    splitter_folds: list[Fold] | None = None
    """The test folds, if `cv` is a splitter."""
    time_order: TimeOrderedSplit | None = None

    @property
    def class_count(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def is_imbalanced(self) -> bool:
        counts = np.unique(self.labels[self.row_indices], return_counts=True)[1]
        return bool(counts.max() >= MIN_IMBALANCE_RATIO * counts.min())

    def select_rows(self, row_indices: np.ndarray) -> tuple[Data, np.ndarray]:
        return self.X.take(row_indices, axis=0), self.labels[row_indices]

    def get_group_indices(self, row_indices: np.ndarray) -> np.ndarray:
        """Return the independent unit of each row: its group, or else the row itself."""
        return row_indices if self.groups is None else self.groups[row_indices]


def prepare_study_data(
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    groups: Any,
    cv: Any,
    image_shape: Any,
    seed: int,
    content: ContentOptions | None = None,
) -> StudyData:
    """Validate the arguments of `study`, and resolve `groups` and `cv` as `JuryClassifier.fit` does."""
    if (X_test is None) != (y_test is None):
        raise ValueError("X_test and y_test must be given together; got only one of them")
    check_cv_parameter(cv)
    X = combined_X = as_data(X)
    y = combined_y = as_labels(y, len(X))
    time_order = cv if isinstance(cv, TimeOrderedSplit) else None
    if isinstance(cv, TimeSeriesSplit):
        time_order = TimeOrderedSplit(np.arange(len(X)))
    if X_test is not None:
        X_test = as_data(X_test)
        combined_X, combined_y = _append_rows(X, X_test), pd.concat([y, as_labels(y_test, len(X_test), "y_test")])
        if cv is not None and time_order is None:
            warnings.warn("cv has no effect, because the test rows are given", stacklevel=3)
            cv = None
    labels = encode_labels(combined_y, find_classes(combined_y))
    row_indices, test_indices = np.split(
        labelled_indices := np.flatnonzero(labels != MISSING), [np.searchsorted(labelled_indices, len(X))]
    )
    if len(row_indices) < MIN_LABELLED_ROWS:
        raise ValueError(f"a study needs at least {MIN_LABELLED_ROWS} labelled rows; got {len(row_indices)}")
    if X_test is not None and not len(test_indices):
        raise ValueError("y_test has no label")

    inputs = parse_fit_inputs(FitArguments(X, y, groups=groups), None, image_shape, False, content=content)
    resolver = inputs.build_split_resolver(cv, seed)
    test_groups = np.arange(len(X), len(labels))  # larger than any group index of `X`
    return StudyData(
        combined_X,
        labels,
        row_indices,
        test_indices,
        groups=None if resolver.groups is None else np.concatenate([resolver.groups, test_groups]),
        user_groups=None if groups is None else encode_row_ids(groups, len(X), "groups"),
        fold_count=int(cv) if isinstance(cv, numbers.Integral) else None,
        splitter_folds=resolver.splitter_folds,
        time_order=time_order,
    )


def _append_rows(X: Data, X_test: Data) -> Data:
    if isinstance(X, pd.DataFrame) and isinstance(X_test, pd.DataFrame):
        if missing_names := X.columns.difference(X_test.columns).tolist():
            raise ValueError(f"X_test lacks the column {missing_names[0]!r} of X")
        return pd.concat([X, X_test[X.columns]], ignore_index=True)
    if X.shape[1:] != X_test.shape[1:]:
        raise ValueError(f"the rows of X have shape {X.shape[1:]}, and those of X_test {X_test.shape[1:]}")
    if isinstance(X, pd.DataFrame):
        return _append_rows(X, pd.DataFrame(X_test, columns=X.columns))
    return np.concatenate([X, X_test])
