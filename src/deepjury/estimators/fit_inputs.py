"""Validation and parsing of the arguments of `fit`."""

import hashlib
import math
import numbers
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from deepjury.config.content import ContentOptions
from deepjury.config.defaults import DataProfile
from deepjury.preprocessing.base import LabelledRows
from deepjury.preprocessing.duplicates import find_copies, merge_copies
from deepjury.preprocessing.inputs import Data, as_data
from deepjury.preprocessing.labels import MISSING, UNKNOWN, as_labels, encode_labels, find_classes
from deepjury.preprocessing.pixels import PixelSchema
from deepjury.preprocessing.rows import ParsedRows
from deepjury.preprocessing.schema import Schema, infer_schema
from deepjury.splitting import SplitResolver, Splits, encode_row_ids, run_splitter

MIN_REPORTED_ROWS = 5
NEGATIVE_LABELS = ("0", "0.0", "-1", "-1.0", "false", "no", "n", "negative")


@dataclass(frozen=True)
class FitArguments:
    """The arguments of `JuryClassifier.fit`."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    X_unlabeled: Any = None
    X_val: Any = None
    y_val: Any = None


@dataclass(frozen=True, eq=False)
class FitInputs:
    arguments: FitArguments
    data: LabelledRows
    """The rows of `X`, followed by those of `X_unlabeled`."""
    row_count: int
    """The rows of `X`."""
    classes: np.ndarray
    sample_weights: np.ndarray
    class_weights: np.ndarray
    validation: tuple[ParsedRows, np.ndarray] | None

    @cached_property
    def row_hashes(self) -> np.ndarray:
        return self.data.rows[: self.row_count].compute_hashes()

    def compute_profile(self) -> DataProfile:
        data = self.data
        counts = data.class_count, int(np.count_nonzero(data.weights)), int((data.labels == MISSING).sum())
        if not isinstance(data.schema, PixelSchema):
            return DataProfile(*counts)
        indices = np.flatnonzero((data.weights > 0) | (data.labels == MISSING))
        sample = data.rows.numbers[indices[:: math.ceil(len(indices) * data.schema.n_columns / 2**21)]]
        low, high = data.schema.range
        sample = (sample.astype(np.float32) - low) / (high - low)
        midtone_fraction = float((np.abs(sample - 0.5) < 0.4).mean())
        return DataProfile(*counts, (low, high), max(0.01, round(float(sample.std()), 2)), midtone_fraction)

    def build_split_resolver(self, cv: Any, seed: int) -> SplitResolver:
        """Keep the user's groups and all copies of a row together, and run `cv` if it is a splitter."""
        user_groups, labels = self.arguments.groups, self.data.labels[: self.row_count]
        groups = None if user_groups is None else encode_row_ids(user_groups, self.row_count, "groups")
        is_copy = find_copies(self.data.rows[: self.row_count], self.row_hashes, labels)
        groups, row_indices = (merge_copies(groups, self.row_hashes, is_copy), np.flatnonzero(self.data.weights))
        folds = None
        if cv is not None and not isinstance(cv, numbers.Integral):
            folds = run_splitter(cv, self.arguments.X, labels, user_groups, row_indices, groups)
        return SplitResolver(row_indices, self.data.labels, groups, seed, folds)

    def compute_digests(self, splits: Splits) -> dict[str, str]:
        """Return the hashes that a warm start compares, by the name of what they cover."""
        data = self.data
        folds = [part for fold in (*splits.folds, splits.holdout) for part in vars(fold).values()]
        arrays = {
            "labels": [data.labels.astype("<i4"), data.weights > 0],
            "features": [self.row_hashes],
            "weights": [data.weights.astype("<f4")],
            "folds": [part.astype("<i8") for part in (*folds, *([] if splits.groups is None else [splits.groups]))],
        }
        return {
            name: hashlib.sha256(b"".join(map(np.ndarray.tobytes, parts))).hexdigest() for name, parts in arrays.items()
        }

    def warn_about_unvalidated_classes(self, splits: Splits) -> None:
        """A class whose rows are all in one group, or all before the validation windows, is in no fold."""
        labels = self.data.labels
        validated = labels[np.concatenate([fold.validation_indices for fold in splits.folds])]
        counts = np.bincount(labels[self.data.weights > 0], minlength=len(self.classes))
        omitted = np.setdiff1d(np.flatnonzero(counts >= MIN_REPORTED_ROWS), validated)
        if len(validated) and len(omitted):
            index = omitted[0]
            warnings.warn(
                f"none of the {counts[index]:,} rows of class {self.classes.tolist()[index]!r} can be out of fold, "
                "because they form one group or precede all validation rows; the error estimate omits that class",
                stacklevel=2,
            )

    def resolve_positive_index(self, positive_class: Any, decision_metric: str | None) -> int | None:
        """For two classes the default is the opposite of a label such as 0 or "no", or else the rarer class."""
        if positive_class is not None:
            return find_class_index(positive_class, self.classes)
        if len(self.classes) == 2:
            is_negative = [str(label).lower() in NEGATIVE_LABELS for label in self.classes]
            totals = np.bincount(self.data.labels.clip(0), self.sample_weights, 2)
            return is_negative.index(False) if sum(is_negative) == 1 else int(totals[1] <= totals[0])
        if decision_metric in ("f1", "mcc"):
            raise ValueError(
                f"decision_metric={decision_metric!r} needs positive_class, as there are {len(self.classes)} classes"
            )
        return None


def parse_fit_inputs(
    arguments: FitArguments,
    class_weight: Any,
    image_shape: Any,
    keep_sparse: bool,
    schema: Schema | None = None,
    classes: np.ndarray | None = None,
    content: ContentOptions | None = None,
) -> FitInputs:
    """Parse the rows with `schema` and `classes`, which by default are inferred from them."""
    X = as_data(arguments.X, keep_sparse)
    row_count, y = X.shape[0], as_labels(arguments.y, X.shape[0])
    classes = find_classes(y) if classes is None else classes
    labels, sample_weights = (
        _encode_known_labels(y, classes, "y"),
        _check_sample_weights(arguments.sample_weight, row_count),
    )
    fit_mask, sample_weights = sample_weights > 0, sample_weights * (labels != MISSING)
    class_weights = _resolve_class_weights(class_weight, classes, labels, sample_weights)
    weights = sample_weights * class_weights[labels]
    if len(np.unique(labels[weights > 0])) < 2:
        raise ValueError("training needs at least two classes, but all weights are zero outside one class or none")
    weights /= weights[weights > 0].mean()
    schema = schema or infer_schema(
        X if fit_mask.all() else _select_rows(X, fit_mask), image_shape, labels[fit_mask], content
    )
    rows = schema.parse_rows(X)
    if arguments.X_unlabeled is not None and _count_rows(arguments.X_unlabeled):
        rows = rows.append_rows(schema.parse_rows(arguments.X_unlabeled))
    padding = (0, len(rows) - row_count)
    labels = np.pad(labels, padding, constant_values=MISSING)
    data = LabelledRows(
        schema,
        rows,
        labels,
        np.pad(weights, padding).astype(np.float32),
        len(classes),
        np.pad(fit_mask, padding),
        content,
    )
    validation = _parse_validation_rows(arguments.X_val, arguments.y_val, schema, classes)
    return FitInputs(arguments, data, row_count, classes, np.pad(sample_weights, padding), class_weights, validation)


def find_class_index(label: Any, classes: np.ndarray) -> int:
    if (index := int(encode_labels(pd.Series([label]), classes)[0])) < 0:
        raise ValueError(f"positive_class is {label!r}, which is not one of the classes {classes[:12].tolist()}")
    return index


def _count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _select_rows(X: Data, mask: np.ndarray) -> Data:
    return X.loc[mask] if isinstance(X, pd.DataFrame) else X[mask]


def _parse_validation_rows(X: Any, y: Any, schema: Schema, classes: np.ndarray) -> tuple[ParsedRows, np.ndarray] | None:
    if X is None and y is None:
        return None
    if X is None or y is None:
        raise ValueError("X_val and y_val must be given together; got only one of them")
    rows = schema.parse_rows(X)
    labels = _encode_known_labels(as_labels(y, len(rows), "y_val"), classes, "y_val")
    if not (is_labelled := labels != MISSING).any():
        raise ValueError("y_val has no label")
    return rows[is_labelled], labels[is_labelled]


def _encode_known_labels(y: pd.Series, classes: np.ndarray, name: str) -> np.ndarray:
    labels = encode_labels(y, classes)
    if (is_unknown := labels == UNKNOWN).any():
        raise ValueError(f"{name} has the label {y[is_unknown].tolist()[0]!r}, which the training rows did not have")
    return labels


def _check_sample_weights(sample_weight: Any, row_count: int) -> np.ndarray:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.shape not in ((), (row_count,)):
        raise ValueError(
            f"sample_weight needs one number for each of the {row_count:,} rows; got shape {weights.shape}"
        )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite and not negative")
    return np.broadcast_to(weights, row_count)


def _resolve_class_weights(
    class_weight: Any, classes: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(labels.clip(0), weights, len(classes))
        return 1 / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r:.80}")
    known = classes.tolist()
    unknown = [label for label in class_weight if label not in known]
    if unknown and not all(label in class_weight for label in known):  # a fold may lack a weighted class
        raise ValueError(
            f"class_weight names {unknown[0]!r}, which is not one of the classes {known[:12]}; "
            "cross_val_predict passes the labels as indices from 0"
        )
    factors = np.array([class_weight.get(label, 1.0) for label in known], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError("class_weight must be finite and not negative")
    return factors
