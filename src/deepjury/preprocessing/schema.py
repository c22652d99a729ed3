"""Input schemas: inferred from the training rows, stored in the model, and used to parse every later input."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import scipy.sparse
from pydantic import Field
from pydantic.dataclasses import dataclass

from deepjury.config.content import ContentOptions
from deepjury.config.schema import STRICT, PositiveInt
from deepjury.io.cells import check_not_empty, convert_to_text, is_empty_column
from deepjury.io.column_names import check_names_unique
from deepjury.io.options import CHUNK_ATTRIBUTE, TableFormat
from deepjury.preprocessing.column_inference import infer_column, infer_number_column
from deepjury.preprocessing.columns import Column
from deepjury.preprocessing.content_columns import find_declared_columns, promote_to_text
from deepjury.preprocessing.image_cells import parse_image_column
from deepjury.preprocessing.inputs import (
    Data,
    as_data,
    check_column_count,
    check_column_limit,
    convert_formatted_numbers,
    extract_numbers,
    get_table_format,
    match_columns,
)
from deepjury.preprocessing.interactions import restore_interacting_columns
from deepjury.preprocessing.photos import PhotoSchema
from deepjury.preprocessing.pixels import PixelSchema
from deepjury.preprocessing.rows import ParsedRows

MAX_DESCRIBED_COLUMNS = 12
#: An empty column is an error from this many rows, if training makes it less probable than this.
MIN_EMPTY_ROWS, MAX_EMPTY_PROBABILITY = 10, 1e-4


@dataclass(frozen=True, config=STRICT)
class TableSchema:
    columns: tuple[Column, ...]
    named: bool
    kind: Literal["table"] = "table"
    table_format: TableFormat | None = None

    @property
    def names(self) -> tuple[str, ...] | None:
        return tuple(column.name for column in self.columns) if self.named else None

    @property
    def n_columns(self) -> int:
        return len(self.columns)

    @property
    def shape(self) -> tuple[int]:
        return (self.n_columns,)

    def parse_rows(self, X: Any) -> ParsedRows:
        X = as_data(X)
        if X.ndim != 2:
            raise ValueError(f"the model takes rows of {self.n_columns} columns; got an array of shape {X.shape}")
        names = [column.name for column in self.columns]
        if isinstance(X, pd.DataFrame):
            X = match_columns(X, self.names, [column.name for column in self.columns if column.is_used], len(names))
            number_names = [column.name for column in self.columns if column.kind == "number"]
            X = convert_formatted_numbers(X, number_names, self.table_format)
        else:
            check_column_count(X.shape[1], len(names))
            if any(column.kind in ("date", "category", "text", "image") for column in self.columns):
                X = pd.DataFrame(X, columns=names)
        self._check_empty_columns(X)
        codes = [column.encode_categories(X[column.name]) for column in self.columns if column.categories]
        numbers = np.asarray(extract_numbers(X, self.columns), np.float64)
        texts = [convert_to_text(X[column.name]).to_numpy(object) for column in self.columns if column.kind == "text"]
        images = [parse_image_column(X[column.name]) for column in self.columns if column.kind == "image"]
        return ParsedRows(
            numbers,
            np.array(codes, np.int32).reshape(len(codes), len(X)).T,
            np.column_stack(texts) if texts else None,
            np.column_stack(images) if images else None,
        )

    def _check_empty_columns(self, X: Data) -> None:
        """A column that was filled in training and is empty in a whole input has probably been lost."""
        if len(X) < MIN_EMPTY_ROWS or getattr(X, "attrs", {}).get(CHUNK_ATTRIBUTE):  # the reader checks chunks
            return
        frame = (
            X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=[c.name for c in self.columns], copy=False)
        )
        candidates = {name for name, value in frame.iloc[0].items() if pd.isna(value) is True or str(value) == ""}
        check_not_empty(
            [
                column.name
                for column in self.columns
                if column.name in candidates
                and column.missing_fraction ** len(X) < MAX_EMPTY_PROBABILITY
                and is_empty_column(frame[column.name])
            ]
        )

    def describe(self) -> list[str]:
        """Return one line for each kind of column, with the columns that were read as that kind."""
        lines = []
        for kind in dict.fromkeys(column.kind for column in self.columns):
            columns = [column for column in self.columns if column.kind == kind]
            shown, hidden_count = columns[:MAX_DESCRIBED_COLUMNS], len(columns) - MAX_DESCRIBED_COLUMNS
            names = [f"{c.name} ({len(c.categories)})" if c.categories else c.name for c in shown]
            suffix = f" and {hidden_count:,} more" if hidden_count > 0 else ""
            lines.append(f"{kind if columns[0].is_used else f'ignored, {kind}'}: {', '.join(names)}{suffix}")
        return lines


@dataclass(frozen=True, config=STRICT)
class SparseSchema:
    """A wide matrix that is mostly zeros. A missing or infinite value is read as 0."""

    n_columns: PositiveInt
    names: None = None
    kind: Literal["sparse"] = "sparse"

    @property
    def shape(self) -> tuple[int]:
        return (self.n_columns,)

    def parse_rows(self, X: Any) -> ParsedRows:
        matrix = scipy.sparse.csr_array(X if scipy.sparse.issparse(X) else as_data(X), dtype=np.float64, copy=True)
        check_column_count(matrix.shape[1], self.n_columns)
        matrix.sum_duplicates()
        np.nan_to_num(matrix.data, copy=False, posinf=0, neginf=0)
        matrix.eliminate_zeros()
        return ParsedRows.from_numbers(matrix)

    def describe(self) -> list[str]:
        return [f"sparse matrix: {self.n_columns:,} columns"]


Schema = Annotated[PixelSchema | PhotoSchema | TableSchema | SparseSchema, Field(discriminator="kind")]


def infer_schema(
    X: Data, image_shape: Any = None, labels: np.ndarray | None = None, content: ContentOptions | None = None
) -> Schema:
    """Decide from the training rows how inputs are parsed.

    `labels` holds a class index for each row, negative where it is missing. With it, no column that predicts
    the labels is dropped as an identifier or flattened as a pixel. Without `content`, text is ignored.
    """
    if scipy.sparse.issparse(X):
        return SparseSchema(X.shape[1])
    if X.ndim == 2 and image_shape is None:
        check_column_limit(X.shape[1])
    declared_columns = {}
    if isinstance(X, pd.DataFrame):
        check_names_unique(list(X.columns))
        declared_columns = find_declared_columns(X, content) if content else {}
        X = convert_formatted_numbers(X, [name for name in X.columns if name not in declared_columns])
    if image_shape is not None or X.ndim > 2:
        return PixelSchema.from_images(X, image_shape)
    labels = np.full(len(X), -1) if labels is None else labels
    is_numeric = not isinstance(X, pd.DataFrame) or all(dtype.kind in "biuf" for dtype in X.dtypes)
    if is_numeric and (pixels := PixelSchema.from_intensities(X, labels)):
        return pixels
    table_format = get_table_format(X)
    if isinstance(X, pd.DataFrame):
        date_format = table_format.date_format if table_format else None
        columns = [declared_columns.get(name) or infer_column(name, X[name], labels, date_format) for name in X.columns]
        columns = [promote_to_text(column, X[column.name]) for column in columns] if content else columns
    else:
        columns = [infer_number_column(str(i), values.astype(np.float64), labels) for i, values in enumerate(X.T)]
    if any(column.kind == "identifier" for column in columns):
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=[c.name for c in columns], copy=False)
        columns = restore_interacting_columns(columns, frame, labels)
    if not any(column.is_used for column in columns):
        if not is_numeric:
            raise ValueError(
                "no column can be learnt from: each is an identifier, ignored text or a constant; "
                "name a column of text with text_columns (--text), or one of paths with image_columns (--image-column)"
            )
        columns = [replace(column, kind="number") for column in columns]
    return TableSchema(tuple(columns), isinstance(X, pd.DataFrame), table_format=table_format)
