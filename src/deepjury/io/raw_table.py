"""What the reader of each table format returns: cells, before any column has a role or a type."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepjury.io.arrow_text import is_text, trim_whitespace


@dataclass(frozen=True)
class RawChunk:
    """Consecutive rows. A row that is not data keeps its position, so that row numbers match the file."""

    cells: pa.Table
    skip_reasons: Mapping[int, str] = field(default_factory=dict)
    """For the index of each row that the reader knows is not data, the reason."""


@dataclass(frozen=True)
class RawTable:
    """A header and the rows below it. Columns are identified by index, as names may repeat."""

    names: list[str]
    chunks: Iterator[RawChunk]
    notes: tuple[str, ...] = ()
    delimiter: str | None = None
    is_untyped: bool = True
    """Whether all cells are text whose types are still to be inferred."""
    point_columns: Collection[int] = ()
    """Columns whose numbers the reader wrote with a decimal point."""
    hidden_columns: Collection[int] = ()
    column_errors: Mapping[int, str] = field(default_factory=dict)
    """Why a column cannot be read. It is an error only if the column is used."""
    has_column_order: bool = True
    """Whether the last column is the one that the author put last."""
    error_hint: str = ""
    """A possible fix, appended to any error about this table."""


def find_empty_rows(cells: pa.Table) -> np.ndarray:
    """Return the indices of the rows whose cells are all null or whitespace."""
    indices = np.arange(cells.num_rows)
    for column in cells.itercolumns():
        if not len(indices):
            break
        candidates = column.take(indices) if len(indices) < len(column) else column
        is_empty = pc.is_null(candidates, nan_is_null=True)
        if is_text(column):
            is_empty = pc.or_kleene(is_empty, pc.equal(trim_whitespace(candidates), ""))
        indices = indices[is_empty.to_numpy()]
    return indices
