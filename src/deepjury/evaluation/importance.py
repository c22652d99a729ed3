"""Permutation importance by input column.

scikit-learn's `permutation_importance` predicts once for each column and repeat, and its spread is over the
repeats alone. Here many columns share a prediction call, and the interval is over the rows.
"""

import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from deepjury.evaluation.predictions import FittedClassifier, check_any_label_known, compute_row_log_losses
from deepjury.evaluation.statistics import compute_mean_interval
from deepjury.preprocessing.inputs import Data, as_data, match_columns
from deepjury.preprocessing.labels import as_labels, encode_labels
from deepjury.preprocessing.schema import Schema, TableSchema
from deepjury.rng import make_rng, resolve_seed

#: By default the rows are limited so that all columns together need about this many predictions.
PREDICTION_BUDGET = 300_000
MIN_DEFAULT_ROWS, MAX_DEFAULT_ROWS = 200, 5000
MAX_REPEATS = 10
MAX_BATCH_VALUES = 2**21


@dataclass(frozen=True)
class _Replacement:
    """The rows whose value in one column changes, and the rows from which they take the new value."""

    column_index: int
    row_indices: np.ndarray
    source_indices: np.ndarray


def compute_permutation_importance(
    classifier: FittedClassifier, X: Any, y: Any, max_rows: int | None = None, random_state: Any = 0
) -> pd.DataFrame:
    """See `JuryClassifier.compute_feature_importance`."""
    schema, rng = classifier.features_, make_rng(resolve_seed(random_state), "importance")
    X = as_data(X, keep_sparse=True)
    if schema.kind == "photos":
        raise ValueError("feature importance needs rows of columns; the model takes only photographs")
    if X.ndim != 2:
        raise ValueError(f"feature importance needs rows of columns; got images of shape {X.shape[1:]}")
    names, used_names = _list_column_names(schema)
    if max_rows is None:
        max_rows = int(np.clip(PREDICTION_BUDGET // len(used_names), MIN_DEFAULT_ROWS, MAX_DEFAULT_ROWS))
    if not isinstance(max_rows, numbers.Integral) or max_rows < 2:
        raise ValueError(f"max_rows must be None or an integer from 2; got {max_rows!r:.80}")
    labels = encode_labels(as_labels(y, X.shape[0]), classifier.classes_)
    check_any_label_known(labels, classifier.classes_)
    sample_indices = np.sort(rng.permutation(np.flatnonzero(labels >= 0))[:max_rows])
    if (row_count := len(sample_indices)) < 2:
        raise ValueError("feature importance needs at least 2 labelled rows; got 1")
    X = as_data(X[sample_indices]) if scipy.sparse.issparse(X) else X.take(sample_indices, axis=0)
    labels, input_names = labels[sample_indices], names
    if isinstance(X, pd.DataFrame):
        X = match_columns(X, schema.names, used_names, len(names))
        input_names = list(X.columns)
    baseline_losses = compute_row_log_losses(classifier.predict_proba(X), labels)

    repeat_count = min(MAX_REPEATS, max_rows // row_count)
    source_indices = np.concatenate([_draw_derangement(row_count, rng) for _ in range(repeat_count)])
    used_indices = np.flatnonzero(pd.Index(input_names).isin(used_names))
    increases = np.zeros((len(input_names), row_count))
    for batch in _iterate_batches(X, used_indices, source_indices):
        row_indices = np.concatenate([replacement.row_indices for replacement in batch])
        column_indices = np.repeat([r.column_index for r in batch], [len(r.row_indices) for r in batch])
        probabilities = classifier.predict_proba(_build_permuted_rows(X, batch, row_indices))
        differences = compute_row_log_losses(probabilities, labels[row_indices]) - baseline_losses[row_indices]
        np.add.at(increases, (column_indices, row_indices), differences / repeat_count)

    table = pd.DataFrame(
        [(values.mean(), *compute_mean_interval(values)) if values.any() else (0.0, 0.0, 0.0) for values in increases],
        index=input_names,
        columns=["importance", "low", "high"],
    )
    table = table.reindex(pd.Index(names, name="column"), fill_value=0.0)
    return table.sort_values("importance", ascending=False, kind="stable")


def _list_column_names(schema: Schema) -> tuple[list[str], list[str]]:
    """Return the names of all input columns, and of those that the model uses. Unnamed ones are numbered from 0."""
    if isinstance(schema, TableSchema):
        return [column.name for column in schema.columns], [column.name for column in schema.columns if column.is_used]
    names = list(schema.names or map(str, range(schema.n_columns)))
    return names, names


def _draw_derangement(row_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a permutation without fixed points, which would bias the importance towards 0."""
    order = rng.permutation(row_count)
    return np.roll(order, 1)[np.argsort(order)]


def _iterate_batches(X: Data, column_indices: np.ndarray, source_indices: np.ndarray) -> Iterator[list[_Replacement]]:
    """Group the columns into prediction calls. A row that keeps its value needs no prediction."""
    row_indices = np.arange(len(source_indices)) % len(X)
    batch: list[_Replacement] = []
    batch_row_count = 0
    for index in column_indices:
        value_ids = pd.factorize(X.iloc[:, index] if isinstance(X, pd.DataFrame) else X[:, index])[0]
        if (is_changed := value_ids[row_indices] != value_ids[source_indices]).any():
            batch.append(_Replacement(index, row_indices[is_changed], source_indices[is_changed]))
            batch_row_count += int(is_changed.sum())
        if batch_row_count >= math.ceil(MAX_BATCH_VALUES / X.shape[1]):
            yield batch
            batch, batch_row_count = [], 0
    if batch:
        yield batch


def _build_permuted_rows(X: Data, batch: list[_Replacement], row_indices: np.ndarray) -> Data:
    """Return the rows `row_indices`, which are those of `batch` in order, with each replacement applied."""
    rows, start = X.take(row_indices, axis=0), 0
    for replacement in batch:
        index, stop = replacement.column_index, start + len(replacement.row_indices)
        if isinstance(X, pd.DataFrame):
            indices = np.concatenate([row_indices[:start], replacement.source_indices, row_indices[stop:]])
            rows[X.columns[index]] = X.iloc[:, index].array.take(indices)  # keeps the column's dtype
        else:
            rows[start:stop, index] = X[replacement.source_indices, index]
        start = stop
    return rows
