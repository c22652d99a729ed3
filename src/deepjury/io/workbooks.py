"""The reader of xlsx workbooks. It returns what a spreadsheet program displays."""

import re
import warnings
import zipfile
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from deepjury.io.dataset import HIDDEN_ROW
from deepjury.io.header import SAMPLE_ROW_COUNT, find_header
from deepjury.io.raw_table import RawChunk, RawTable

_PERCENT_FORMAT = re.compile(r'(?:"[^"]*"|\\.|[^"\\])*%')  # a quoted or escaped sign is only a label
#: What openpyxl's fast read-only mode does not report: formulas, merged ranges, hidden rows and columns.
_LAYOUT_MARKUP = re.compile(rb'<(?:\w+:)?(?:f[ >]|mergeCell )| hidden="(?:1|true)"')
#: A first sheet with fewer rows than this, beside a larger sheet, may be a cover sheet or a legend.
_MIN_UNAMBIGUOUS_ROWS = 20


@dataclass
class _Sheet:
    """The cell values of one sheet, and its layout. Indices count from 0."""

    title: str
    rows: list[list[Any]]
    other_row_counts: dict[str, int]
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    uncached_formulas: dict[int, str] = field(default_factory=dict)
    """For a column index, the coordinate of a formula without a stored result."""


def read_workbook(path: Path, sheet_name: str | None, expected_names: Collection[str] = ()) -> RawTable:
    """Read the sheet `sheet_name`, or the first visible one."""
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl lists the styles that it does not support
            sheet = _load_sheet(path, sheet_name)
    except (SyntaxError, TypeError, IndexError, AttributeError, KeyError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is damaged, encrypted or not an xlsx workbook ({error})") from error
    hint = ""
    if sheet.other_row_counts and sheet_name is None:
        others = ", ".join(map(repr, sheet.other_row_counts))
        hint = f"read the sheet {sheet.title!r}; choose another with --sheet: {others}"
    try:
        return _build_table(sheet, expected_names, hint)
    except ValueError as error:
        raise ValueError(f"{error} ({hint})" if hint else str(error)) from error


def _build_table(sheet: _Sheet, expected_names: Collection[str], hint: str) -> RawTable:
    texts = [[_format_value(value) for value in row] for row in sheet.rows]
    filled_rows = [index for index, row in enumerate(texts) if any(row)]
    if not filled_rows:
        raise ValueError("it is empty")
    sample_rows = filled_rows[:SAMPLE_ROW_COUNT]
    header_index = sample_rows[find_header([texts[index] for index in sample_rows], expected_names)]
    header, body = texts[header_index], slice(header_index + 1, filled_rows[-1] + 1)
    row_count = len(texts[body])
    is_small = row_count < _MIN_UNAMBIGUOUS_ROWS and not set(expected_names) & set(header)
    if hint and is_small and max(sheet.other_row_counts.values()) > 2 * len(texts):
        raise ValueError(f"its first sheet has only {row_count} rows, and another sheet has more")

    indices = [
        index
        for index in range(len(header))
        if index in sheet.uncached_formulas or any(row[index] for row in texts[header_index:])
    ]
    columns = [pa.array([row[index] or None for row in texts[body]], pa.string()) for index in indices]
    hidden_rows = {index - body.start: HIDDEN_ROW for index in sheet.hidden_rows if body.start <= index < body.stop}
    notes = [hint] if hint else []
    if header_index > filled_rows[0]:
        notes.append(f"the header is row {header_index + 1} of the sheet; the rows above it are skipped")
    return RawTable(
        [header[index] for index in indices],
        iter([RawChunk(pa.table(columns, list(map(str, indices))), hidden_rows)]),
        tuple(notes),
        point_columns={
            position
            for position, index in enumerate(indices)
            if any(isinstance(row[index], float) and row[index] % 1 for row in sheet.rows[body])
        },
        hidden_columns={position for position, index in enumerate(indices) if index in sheet.hidden_columns},
        column_errors={
            position: f"has a formula without a stored result in {sheet.uncached_formulas[index]}; open the "
            "workbook in a spreadsheet program and save it"
            for position, index in enumerate(indices)
            if index in sheet.uncached_formulas
        },
        error_hint=hint,
    )


def _load_sheet(path: Path, sheet_name: str | None) -> _Sheet:
    import openpyxl  # the import takes 0.1 s, which other formats do not need

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
        worksheet = _select_worksheet(workbook.worksheets, sheet_name)
        other_row_counts = {
            other.title: other.max_row or 0
            for other in workbook.worksheets
            if other is not worksheet and other.sheet_state == "visible"
        }
        worksheet.reset_dimensions()  # some programs declare too small a range
        rows = [[_get_displayed_value(cell) for cell in row] for row in worksheet.rows]
    width = max(map(len, rows), default=0)
    sheet = _Sheet(worksheet.title, [row + [None] * (width - len(row)) for row in rows], other_row_counts)
    with zipfile.ZipFile(path) as archive:
        parts = [name for name in archive.namelist() if name.endswith(".xml")]
        has_layout = any(_LAYOUT_MARKUP.search(archive.read(name)) for name in parts if "worksheets/" in name)
        needs_recalculation = any(
            b'fullCalcOnLoad="1"' in archive.read(name) for name in parts if name.endswith("workbook.xml")
        )
    if has_layout:
        _apply_layout(sheet, openpyxl.load_workbook(path)[sheet.title], needs_recalculation)
    return sheet


def _select_worksheet(worksheets: list[Any], sheet_name: str | None) -> Any:
    visible = [worksheet for worksheet in worksheets if worksheet.sheet_state == "visible"]
    if not visible and sheet_name is None:
        raise ValueError(
            "it has no readable, visible sheet; if it is a Strict Open XML file, save it as an Excel Workbook"
        )
    by_name = {str(number): worksheet for number, worksheet in enumerate(visible, 1)}
    by_name |= {worksheet.title.casefold(): worksheet for worksheet in worksheets}
    if (key := (sheet_name or visible[0].title).casefold()) not in by_name:
        titles = ", ".join(repr(worksheet.title) for worksheet in worksheets)
        raise ValueError(f"it has no sheet {sheet_name!r}; --sheet takes one of {titles}")
    return by_name[key]


def _apply_layout(sheet: _Sheet, worksheet: Any, needs_recalculation: bool) -> None:
    """Fill the merged ranges of `sheet`, and record what is hidden and which formulas have no result."""
    rows = sheet.rows
    results = {
        cell: rows[cell.row - 1][cell.column - 1]
        for row in worksheet.iter_rows(max_row=len(rows))
        for cell in row
        if cell.data_type == "f"
    }
    # XlsxWriter stores 0 as the result of every formula, and asks the spreadsheet program to recalculate.
    are_placeholders = needs_recalculation and all(result == 0 for result in results.values())
    for cell, result in results.items():
        if result is None or are_placeholders:
            sheet.uncached_formulas.setdefault(cell.column - 1, cell.coordinate)
    for merged in worksheet.merged_cells.ranges:
        merged_rows, start = rows[merged.min_row - 1 : merged.max_row], merged.min_col - 1
        if merged_rows and start < len(merged_rows[0]):
            # Filling a merged title would make it look like a header or a row of data.
            is_title = len(merged_rows) == 1 and sum(value is not None for value in merged_rows[0]) == 1
            stop = start + 1 if is_title else min(merged.max_col, len(merged_rows[0]))
            for row in merged_rows:
                row[start:stop] = [merged_rows[0][start]] * (stop - start)
    sheet.hidden_rows = {number - 1 for number, row in worksheet.row_dimensions.items() if row.hidden}
    for columns in worksheet.column_dimensions.values():
        if columns.hidden:
            sheet.hidden_columns.update(range(columns.min - 1, columns.max))


def _get_displayed_value(cell: Any) -> Any:
    """A cell that displays 24% holds 0.24. It is read as 24, as it would be from a CSV export."""
    if cell.data_type == "e" or (cell.value is None and cell.data_type != "n"):
        return ""  # an error, or a formula whose result is empty text
    if cell.value and cell.data_type == "n" and _PERCENT_FORMAT.match(cell.number_format):
        return float(100 * Decimal(str(cell.value)))
    return cell.value


def _format_value(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()
