"""Rows of a text table or a sheet that are not data: totals, units, footnotes, and copies of the header."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepjury.io.cells import MISSING_WORDS
from deepjury.io.decimals import MARKS, parse_numbers
from deepjury.io.header import SAMPLE_ROW_COUNT, count_subheader_rows, is_number_like

_SUMMARY_WORD = re.compile(
    r"(?i)(?:grand |sub-?)?totals?|sum|mean|average|avg|count|summe|gesamt\w*|totale|totaal|итого|合计|合計"
)
_SUBTOTAL_PATTERN = r"(?i)^(?:\S+ ){0,3}(?:sub-?)?totals?:?$|^(?:sub-?)?total(?: \S+){1,2}$"
_MAX_SUMMARY_ROWS = 3
_MIN_SUMMED_VALUES = 3
_MAX_FOOTNOTE_ROWS = 20


def find_repeated_headers(cells: pa.Table, names: Sequence[str]) -> np.ndarray:
    """Return the indices of the rows that equal the header, as in concatenated files."""
    indices = np.arange(cells.num_rows)
    if len(names) < 2 or all(map(is_number_like, filter(None, names))):
        return indices[:0]
    for column, name in zip(reversed(cells.columns), reversed(names), strict=True):
        candidates = column.take(indices) if len(indices) < len(column) else column
        is_equal = pc.is_in(candidates, pa.array([name or None, f"\ufeff{name}"], pa.string()))
        if not len(indices := indices[is_equal.to_numpy()]):
            break
    return indices


def check_column_order(cells: pa.Table, names: Sequence[str], first_row: int) -> None:
    """Raise an error if a row repeats the header in another order, as in concatenated files."""
    if len(names) < 2 or any(map(is_number_like, names)):
        return
    name_cells = pa.array([*(name or None for name in names), *(f"\ufeff{name}" for name in names)], pa.string())
    indices = np.arange(cells.num_rows)
    for column in cells.itercolumns():
        candidates = column.take(indices) if len(indices) < len(column) else column
        if not len(indices := indices[pc.is_in(candidates, name_cells).to_numpy()]):
            return
    for index in indices if len(indices) < cells.num_rows / 4 else ():  # else the names are also values
        row = [(column[index].as_py() or "").removeprefix("\ufeff") for column in cells.itercolumns()]
        if row != list(names) and sorted(row) == sorted(names):
            raise ValueError(
                f"row {first_row + index} repeats the header with the columns in another order; "
                "give all rows the same column order"
            )


def find_footnote_rows(cells: pa.Table) -> list[int]:
    """Return the indices of the last rows that have only text in the first cell, below a column of numbers."""
    if cells.num_columns < 2:
        return []
    indices: list[int] = []
    for index in reversed(range(max(0, cells.num_rows - _MAX_FOOTNOTE_ROWS), cells.num_rows)):
        if any(column[index].is_valid for column in cells.columns[1:]):
            values = [cell or "" for cell in cells[0][max(0, index - SAMPLE_ROW_COUNT) : index + 1].to_pylist()]
            values = [value for value in values if value.strip().lower() not in MISSING_WORDS]
            return indices if values and all(map(is_number_like, values)) else []
        text = (cells[0][index].as_py() or "").strip()
        if text.lower() not in MISSING_WORDS and not is_number_like(text):
            indices.append(index)
    return []


def find_subheader_rows(cells: pa.Table) -> range:
    """Return the indices of the rows of units or descriptions directly below the header."""
    if not cells.num_rows or any(is_number_like(column[0].as_py() or "") for column in cells.itercolumns()):
        return range(0)
    columns = [column.to_pylist() for column in cells.slice(0, SAMPLE_ROW_COUNT).itercolumns()]
    return range(count_subheader_rows([[(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)]))


def find_summary_rows(cells: pa.Table) -> np.ndarray:
    """Return the indices of the rows of totals and subtotals."""
    subtotal_indices = _find_subtotal_rows(cells)
    indices = np.delete(np.arange(cells.num_rows), subtotal_indices)
    final_count = _count_final_summary_rows(cells.take(indices) if len(subtotal_indices) else cells)
    return np.append(subtotal_indices, indices[len(indices) - final_count :])


def _find_subtotal_rows(cells: pa.Table) -> np.ndarray:
    """A subtotal has a caption such as "North Total", and an empty cell in a column that all data rows fill."""
    columns = [column for column in cells.itercolumns() if 0 < column.null_count <= cells.num_rows / 4]
    indices = np.array([], int)
    if not columns:
        return indices
    # The first empty cell of each column rules out most of them.
    probe_rows, probe_indices = np.unique([pc.index(pc.is_null(c), True).as_py() for c in columns], return_inverse=True)
    checked_rows = set()
    for column in itertools.compress(columns, _find_captions(cells.take(probe_rows))[probe_indices]):
        empty_indices = np.flatnonzero(pc.is_null(column).to_numpy())
        if (key := empty_indices.tobytes()) not in checked_rows:
            checked_rows.add(key)
            if _find_captions(cells.take(empty_indices)).all() and _has_summary_captions(cells, empty_indices):
                indices = np.union1d(indices, empty_indices)
    return indices


def _find_captions(cells: pa.Table) -> np.ndarray:
    matches = (pc.match_substring_regex(column, _SUBTOTAL_PATTERN) for column in cells.itercolumns())
    return np.any([match.fill_null(False).to_numpy() for match in matches], axis=0)


def _has_summary_captions(cells: pa.Table, indices: np.ndarray) -> bool:
    """A caption that repeats is a category, such as the damage class Total, unless it says Subtotal."""
    for column in cells.itercolumns():
        captions = [cell for cell in column.take(indices).to_pylist() if re.search(_SUBTOTAL_PATTERN, cell or "")]
        if any("sub" not in cell.lower() and pc.sum(pc.equal(column, cell)).as_py() > 1 for cell in set(captions)):
            return False
    return True


def _count_final_summary_rows(cells: pa.Table) -> int:
    """Return how many of the last rows summarize the rows above them."""
    body_size = max(_MIN_SUMMED_VALUES, cells.num_rows - _MAX_SUMMARY_ROWS)
    summary_count = 0
    for index in reversed(range(body_size, cells.num_rows)):
        if not _is_summary_row(cells.slice(0, index), [column[index].as_py() for column in cells.columns]):
            break
        summary_count += 1
    return summary_count


def _is_summary_row(rows_above: pa.Table, row: list[str | None]) -> bool:
    """A summary has a unique caption or an empty cell, and a word such as Total or the columns' sums."""
    numeric_cells, has_caption, has_summary_word = [], False, False
    for column, cell in zip(rows_above.columns, row, strict=True):
        if cell and is_number_like(cell):
            numeric_cells.append((column, cell))
        elif cell is None or pc.index(column, cell).as_py() < 0:
            has_caption = True
            has_summary_word |= bool(cell and _SUMMARY_WORD.fullmatch(cell.strip(" :")))
    if has_summary_word and None in row:
        return True
    is_confirmed = False
    for column, cell in numeric_cells if has_caption else ():
        if (parsed := _parse_cell_and_column(cell, column)) is None:
            continue
        value, values, tolerance = parsed
        total = values.sum()
        if has_summary_word:
            is_confirmed |= min(abs(value - total), abs(value - values.mean())) <= tolerance
        elif abs(value - total) > min(tolerance, 1e-3 * abs(total)):
            return False
        elif np.count_nonzero(values) >= _MIN_SUMMED_VALUES:  # a row of data would not match by chance
            is_confirmed |= tolerance < 0.001 or abs(total) > 2 * np.abs(values).max()
    return bool(is_confirmed)


def _parse_cell_and_column(cell: str, column: pa.ChunkedArray) -> tuple[float, np.ndarray, float] | None:
    """Return the cell's value, the column's finite values, and the cell's rounding error."""
    for mark in MARKS:
        cell_values = parse_numbers(pa.array([cell]), mark)
        values = None if cell_values is None else parse_numbers(column, mark)
        if cell_values is not None and values is not None and np.isfinite(values).any():
            decimal_count = len(re.sub(r"\D", "", cell.partition(mark)[2]))
            return cell_values[0], values[np.isfinite(values)], 0.51 * 10.0**-decimal_count
    return None
