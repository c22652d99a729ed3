"""Finding the header among the first rows of a text table or a sheet."""

import itertools
import re
from collections.abc import Collection, Sequence

import numpy as np

from deepjury.io.cells import MISSING_WORDS
from deepjury.io.column_names import normalize_name

#: How many rows a reader should pass to `find_header`, and how many of them may be a title.
SAMPLE_ROW_COUNT, _MAX_TITLE_ROWS = 200, 40
_MAX_COLUMNS_INSPECTED = 100
_MAX_SUBHEADER_ROWS, _MIN_BODY_ROWS = 3, 5
_RULE = re.compile(r":?[-=]{3,}:?")  # below the header of a Markdown table or a database export
_NUMBER = re.compile(r"[-+(]?[$€£¥]?\s?[.,]?\d[\d.,:/ T-]*(?:[eE][-+]?\d+)?\s?[$€£¥%)]?")

Row = Sequence[str]


def is_number_like(cell: str) -> bool:
    """Return whether `cell` is a number, a date or a time, in any notation."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def find_header(rows: Sequence[Row], expected_names: Collection[str] = ()) -> int:
    """Return the index of the header in `rows`, whose cells are trimmed. Rows above it are a title."""
    top_rows = rows[:_MAX_TITLE_ROWS]
    filled_counts = np.array([sum(map(bool, row)) for row in top_rows])
    if not filled_counts.any():
        raise ValueError("it is empty")
    expected_keys = set(map(normalize_name, expected_names))
    is_full = filled_counts > filled_counts.max() / 2
    index = int(is_full.argmax())
    if len(expected_keys) > 1:
        for known_index, row in enumerate(top_rows):
            if len(expected_keys.intersection(map(normalize_name, row))) > len(expected_keys) / 2:
                return known_index
    for next_index in np.flatnonzero(is_full)[1:]:  # a wide title or a row of group names may come first
        next_row, rows_below = rows[next_index], rows[next_index + 1 :]
        is_wider = len(set(next_row) - {""}) > len(set(rows[index]) - {""})
        if not is_wider or not is_text_above_numbers(next_row, rows_below):
            break
        index = int(next_index)
    if _is_data_row(rows[index], rows[index + 1 :]):
        raise ValueError(
            f"its first row must name the columns, but it holds values: {', '.join(rows[index][:4])}; add a header row"
        )
    return index


def count_subheader_rows(rows: Sequence[Row]) -> int:
    """Return how many of the first `rows` below the header hold units, descriptions or a rule such as `---`."""
    body = [row for row in rows[_MAX_SUBHEADER_ROWS:] if any(row)]
    if len(body) < _MIN_BODY_ROWS:
        return 0
    return sum(1 for _ in itertools.takewhile(lambda row: _is_subheader_row(row, body), rows[:_MAX_SUBHEADER_ROWS]))


def _is_subheader_row(row: Row, body: Sequence[Row]) -> bool:
    """A subheader has text above numbers, no number or bound such as <5, and no value of a data row."""
    if any(row) and all(map(_RULE.fullmatch, filter(None, row))):
        return True
    if any(is_number_like(cell.lstrip("<>≤≥~=")) for cell in row):
        return False
    columns = _get_column_values(row, body)
    if any(cell in values for cell, values in columns):
        return False
    unit_count = sum(_is_numeric(values) for _, values in columns)
    if unit_count != 1 or len(row) == 1:
        return unit_count > 1
    # One text cell above numbers may be a typo, unless the other cells are empty, or all new among categories.
    has_new_category = any(not _is_numeric(values) and len(set(values)) < len(values) / 4 for _, values in columns)
    return len(columns) == 1 or (len(columns) == len(row) and has_new_category)


def _get_column_values(header: Row, rows: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Return each non-missing cell of `header` with the non-missing values below it."""
    rows = [row for row in rows if len(row) == len(header) and row != header]
    return [
        (name, [row[index] for row in rows if row[index].lower() not in MISSING_WORDS])
        for index, name in enumerate(header[:_MAX_COLUMNS_INSPECTED])
        if name.lower() not in MISSING_WORDS
    ]


def _is_numeric(values: list[str]) -> bool:
    return sum(map(is_number_like, values)) > 0.9 * len(values)


def is_text_above_numbers(row: Row, rows_below: Sequence[Row]) -> bool:
    columns = _get_column_values(row, rows_below)
    return not any(map(is_number_like, row)) and any(_is_numeric(values) for _, values in columns)


def _is_data_row(row: Row, rows_below: Sequence[Row]) -> bool:
    """Return whether more cells of `row` resemble the values below them than differ from those."""
    similar_count = different_count = 0
    numbers = [cell for cell in row if is_number_like(cell)]
    numbers_are_names = _is_name_sequence(numbers)
    for cell, values in _get_column_values(row, rows_below):
        if is_number_like(cell):
            similar_count += not numbers_are_names
        elif _is_numeric(values):
            return False
        elif cell in values:
            similar_count += 1
        elif len(set(values)) < len(values) / 4:
            different_count += 1
    return similar_count > different_count


def _is_name_sequence(cells: list[str]) -> bool:
    """Numbers can be column names, such as positions, years or wavelengths, but then they are ordered."""
    try:
        numbers = np.array([float(cell.replace(",", ".")) for cell in cells])
    except ValueError:  # dates
        return len(cells) > 2 and cells == sorted(set(cells))
    steps = np.diff(numbers)
    is_monotonic = bool((steps > 0).all() or (steps < 0).all())
    are_years = bool(((numbers >= 1800) & (numbers <= 2100) & (numbers % 1 == 0)).all())
    is_range = len(steps) > 0 and bool((steps == steps[0]).all()) and (steps[0] == 1 or len(steps) > 2)
    return is_monotonic and (are_years or is_range or len(steps) >= 8 or cells == ["0"])
