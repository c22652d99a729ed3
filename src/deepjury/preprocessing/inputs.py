"""Converting any accepted `X` to an array or a DataFrame, and selecting the columns that a model needs."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
from sklearn.utils import check_array

from deepjury.io.cells import convert_to_text
from deepjury.io.column_names import check_names_unique, match_names
from deepjury.io.decimals import NumberParser
from deepjury.io.image_files import is_image_name
from deepjury.io.limits import MAX_COLUMNS, check_free_memory
from deepjury.io.options import FORMAT_ATTRIBUTE, POSITIONAL_ATTRIBUTE, TableFormat
from deepjury.preprocessing.columns import Column
from deepjury.preprocessing.image_cells import is_image_value

Data: TypeAlias = np.ndarray | pd.DataFrame

MIN_SPARSE_COLUMNS = 1024


def as_data(X: Any, keep_sparse: bool = False) -> Data:
    """Convert `X` to an array of numbers, or to a frame whose column names are trimmed text.

    With `keep_sparse`, a large matrix that is mostly zeros is returned in CSR format.
    """
    if isinstance(X, pd.DataFrame):
        if X.empty:
            raise ValueError(f"the table is empty: it has {X.shape[0]} rows and {X.shape[1]} columns")
        names = [str(name).strip() for name in X.columns]
        return X if names == list(X.columns) else X.set_axis(names, axis=1)
    if hasattr(X, "to_pandas"):  # Polars and Arrow tables
        return as_data(X.to_pandas())
    if (frame := _convert_content_sequence(X)) is not None:
        return frame
    if hasattr(X, "detach"):
        tensor = X.detach().cpu().to_dense()
        X = (tensor.float() if tensor.element_size() == 2 else tensor).numpy()  # NumPy has no bfloat16
    if scipy.sparse.issparse(X):
        check_column_limit(X.shape[-1])
        if keep_sparse and X.ndim == 2 and X.shape[1] >= MIN_SPARSE_COLUMNS and X.nnz < math.prod(X.shape) / 10:
            return scipy.sparse.csr_array(X)
        check_free_memory(8 * math.prod(X.shape), "the sparse matrix, made dense,")
        X = X.astype(np.float32).toarray()
    if not (isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.ndim >= 2 and X.size):
        X = check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True)
    if X.dtype.kind in "biuf":
        return np.asarray(X)
    if X.ndim > 2:
        raise ValueError(f"images must hold numbers; got {X.dtype}")
    frame = pd.DataFrame(X).infer_objects().rename(columns=str)
    frame.attrs[POSITIONAL_ATTRIBUTE] = True
    return frame


def _convert_content_sequence(X: Any) -> pd.DataFrame | None:
    """Return a frame with the column `text` or `image`, if `X` is a sequence of texts or of images."""
    if not (isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and getattr(X.dtype, "kind", "f") in "OUT")):
        return None
    cells = pd.Series(np.fromiter(X, object, len(X)), X.index if isinstance(X, pd.Series) else None, object)
    values = cells.dropna()
    if len(values) and all(isinstance(value, str) and is_image_name(value) for value in values):
        frame = cells.map(Path, "ignore").to_frame("image")
    elif len(cells) and all(isinstance(value, str) for value in values):
        frame = cells.to_frame("text")
    elif len(cells) and all(map(is_image_value, values)):
        if all(isinstance(value, np.ndarray) and value.shape == cells.iloc[0].shape for value in cells):
            return None  # one array
        frame = cells.to_frame("image")
    else:
        return None
    frame.attrs[POSITIONAL_ATTRIBUTE] = True
    return frame


def get_table_format(X: Data) -> TableFormat | None:
    """Return how the text of `X` was interpreted, if it has been."""
    return X.attrs.get(FORMAT_ATTRIBUTE) if isinstance(X, pd.DataFrame) else None


def convert_formatted_numbers(
    X: pd.DataFrame, names: Collection[str], training_format: TableFormat | None = None
) -> pd.DataFrame:
    """Convert the text columns among `names` that hold numbers, by the rules of a file reader."""
    if get_table_format(X):  # a file reader has done it
        return X
    dtypes = X.dtypes.to_dict()
    text_names = [name for name in names if dtypes[name].kind == "O" and dtypes[name] != "category"]
    if not text_names:
        return X
    mark = training_format and training_format.decimal
    parser = NumberParser(mark, "model") if mark else NumberParser(".", "default")
    numbers = parser.parse_columns(
        {name: pa.array(convert_to_text(X[name])) for name in text_names},
        point_columns={name for name in text_names if pd.api.types.infer_dtype(X[name]) != "string"},
    )
    X = X.copy(deep=False)
    for name, values in numbers.items():
        X[name] = values
    X.attrs[FORMAT_ATTRIBUTE] = TableFormat(decimal=parser.mark)
    return X


def extract_numbers(X: Data, columns: Sequence[Column]) -> np.ndarray:
    """Return the (row, number) values of the number and date columns."""
    indices = [index for index, column in enumerate(columns) if column.number_count]
    if isinstance(X, np.ndarray):
        return X if len(indices) == X.shape[1] else X[:, indices]
    columns = [columns[index] for index in indices]
    names = [column.name for column in columns]
    selected = X if names == list(X.columns) else X[names]
    if all(column.kind == "number" for column in columns) and all(t.kind in "biuf" for t in selected.dtypes):
        return selected.to_numpy(np.float64, na_value=np.nan)
    date_format = (get_table_format(X) or TableFormat()).date_format
    return np.hstack([column.parse_numbers(X[column.name], date_format) for column in columns])


def match_columns(
    X: pd.DataFrame, training_names: Sequence[str] | None, required_names: Sequence[str], column_count: int
) -> pd.DataFrame:
    """Select `required_names`. If the model or `X` has no names, the columns match by position."""
    position_names = list(map(str, range(X.shape[1])))
    if X.attrs.get(POSITIONAL_ATTRIBUTE) and X.shape[1] == len(required_names) == 1:  # such as a list of texts
        return X.set_axis(list(required_names), axis=1)
    if training_names is None:
        check_column_count(X.shape[1], column_count)
        return X.set_axis(position_names, axis=1)
    has_default_names = list(X.columns) == position_names and not set(required_names) <= set(position_names)
    if X.attrs.get(POSITIONAL_ATTRIBUTE) or (has_default_names and X.shape[1] == column_count):
        check_column_count(X.shape[1], column_count)
        X = X.set_axis(list(training_names), axis=1)
    if list(required_names) == list(X.columns):
        return X
    X = X.set_axis(match_names(list(X.columns), training_names), axis=1)
    if missing_names := [name for name in required_names if name not in X.columns]:
        remainder = f" and {len(missing_names) - 5:,} more" if len(missing_names) > 5 else ""
        examples = ", ".join(map(repr, missing_names[:5]))
        raise ValueError(f"the data lacks columns that the model needs: {examples}{remainder}")
    X = X[list(required_names)]
    check_names_unique(list(X.columns))
    return X


def check_column_count(actual: int, expected: int) -> None:
    if actual != expected:
        raise ValueError(f"X has {actual} features, but JuryClassifier is expecting {expected} features as input")


def check_column_limit(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise ValueError(f"the data has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}")
