"""Class labels: finding the classes, and converting labels to class indices."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils.validation import column_or_1d

from deepjury.io.decimals import MARKS, normalize_numbers
from deepjury.io.labels import get_class_keys, is_missing_label, unify_labels
from deepjury.io.limits import MAX_CLASSES

MISSING, UNKNOWN = -1, -2
MAX_UNCHECKED_CLASSES = 20


def as_labels(y: Any, row_count: int, name: str = "y") -> pd.Series:
    """Convert `y` to a Series, in which None and NaN mark rows without a label."""
    if y is None:
        raise ValueError(f"this estimator requires {name} to be passed, but the target {name} is None")
    if hasattr(y, "detach"):
        y = y.detach().cpu().numpy()
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if not isinstance(y, pd.Series):
        # NumPy would turn a list's NaN into the text "nan".
        is_flat_list = isinstance(y, list | tuple) and np.ndim(y) == 1
        y = pd.Series(list(y)) if is_flat_list else pd.Series(_flatten_column(y))
    if len(y) != row_count:
        raise ValueError(
            f"inconsistent numbers of samples: there are {row_count:,} rows, and {len(y):,} labels in {name}"
        )
    return y


def _flatten_column(y: Any) -> np.ndarray:
    values = np.asarray(y)
    return values if values.ndim == 1 else column_or_1d(values, warn=True)


def find_classes(labels: pd.Series) -> np.ndarray:
    """Return the sorted classes, or raise an error that says why `labels` are not classes."""
    present = unify_labels(labels).dropna()
    values = np.asarray(present.unique())
    if len(values) < labels.nunique():
        merged = sorted(set(labels.dropna().unique()) - set(values))[:5]
        warnings.warn(f"the labels {merged} are read as other spellings of a class, or as missing", stacklevel=2)
    if values.dtype == object:
        kind = pd.api.types.infer_dtype(values)
        if kind not in ("string", "integer", "boolean", "floating", "empty"):
            raise ValueError(f"Unknown label type: labels must be all text, all integers or all booleans; got {kind}")
        values = values if kind == "string" else np.array(values.tolist())
    if values.dtype.kind not in "biufOU":
        raise ValueError(f"Unknown label type: labels must be text, integers or booleans; got {values.dtype}")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError("a label is infinite")

    text = pa.array(values.astype(str))
    numbers = max((normalize_numbers(text, mark).drop_null() for mark in MARKS), key=len).cast(pa.float64())
    has_fractions, has_many_classes = bool((numbers.to_numpy() % 1).any()), len(values) > MAX_UNCHECKED_CLASSES
    is_mostly_numeric = has_many_classes and len(numbers) > 0.9 * len(values)
    is_continuous = is_mostly_numeric and (has_fractions or len(values) > len(present) / 2)
    is_categorical = isinstance(labels.dtype, pd.CategoricalDtype)
    if not is_categorical and (is_continuous or (has_fractions and values.dtype.kind == "f")):
        raise ValueError(
            f"Unknown label type: the target looks continuous ({len(values):,} different numbers in "
            f"{len(present):,} rows). That is a regression problem, and deepjury only classifies; "
            "if the numbers are codes of classes, mark the column as categorical"
        )
    if len(values) > MAX_CLASSES:
        raise ValueError(f"the target has {len(values):,} classes, and the limit is {MAX_CLASSES:,}")
    if has_many_classes and len(values) == len(present):
        raise ValueError("every row has a different label, so the target looks like an identifier")
    if len(values) < 2:
        found = f"only one class, {values.tolist()[0]!r}" if len(values) else "no labelled row"
        raise ValueError(f"training needs at least two classes, and the data has {found}")
    return np.sort(values)


def encode_labels(labels: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Return each label's index in `classes`: MISSING for no label, and UNKNOWN for one that is no class.

    A file holds every label as text, so a label also matches a class by its spelling.
    """
    codes, values = pd.factorize(labels)
    class_names = [str(value) for value in classes.tolist()]
    indices = {key: index for index, value in enumerate(classes.tolist()) for key in (str(value), value)}
    matches = [indices.get(value, indices.get(str(value))) for value in values.tolist()]
    if None in matches:
        names = [str(value) for value, match in zip(values.tolist(), matches, strict=True) if match is None]
        other_matches = iter(_match_spellings(names, class_names))
        matches = [next(other_matches) if match is None else match for match in matches]
    return np.array([*matches, MISSING])[codes]


def _match_spellings(names: list[str], class_names: list[str]) -> list[int]:
    missing_names = {name for name in names if is_missing_label(name, class_names)}
    keys = get_class_keys({*names, *class_names} - missing_names)
    indices = {keys[name]: index for index, name in enumerate(class_names)}
    return [MISSING if name in missing_names else indices.get(keys[name], UNKNOWN) for name in names]
