"""Numbers in text cells, with either decimal mark, thousands separators, units and accounting signs."""

import re
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deepjury.io.arrow_text import Cells, contains_character, replace_character, trim_whitespace
from deepjury.io.cells import MISSING_WORDS, UNIT_PATTERN

MARKS = (".", ",")
_SPACES = " '\u2019\u00a0\u202f"
_THOUSANDS = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
#: Digits in groups of three; with a decimal point, also in the Indian grouping 1,23,456.
_GROUPED_DIGITS = {
    ".": rf"[1-9]\d{{0,2}}(?:{_THOUSANDS['.']}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}",
    ",": rf"[1-9]\d{{0,2}}(?:{_THOUSANDS[',']}\d{{3}})+",
}
_NUMBER_PATTERNS = {
    mark: rf"^[+-]?(?:(?:\d+|{digits})(?:[{mark}]\d+)?|[{mark}]\d+)(?:[eE][+-]?\d+)?$"
    for mark, digits in _GROUPED_DIGITS.items()
}
#: Decimals after the other mark. They reject a column before Arrow compiles its patterns, which takes 1 ms.
_OTHER_DECIMALS = {".": re.compile(r",\d\d?$|,\d{4}"), ",": re.compile(r"\.\d\d?$|\.\d{4}")}
_MISSING_WORDS = pa.array(MISSING_WORDS)
#: A column is tried on this many cells first, because Arrow formats an error for every cell that fails.
_PROBE_SIZE = 32
_MIN_THREADED_ROWS = 10_000


def parse_numbers(cells: Cells, mark: str) -> np.ndarray | None:
    """Return the float64 values of text `cells` under the decimal `mark`, or None if one is no number."""
    if (values := _parse_plain_numbers(cells, mark)) is not None:
        return values
    if any(_OTHER_DECIMALS[mark].search(cell or "") for cell in cells[:_PROBE_SIZE].to_pylist()):
        return None
    if len(cells) > _PROBE_SIZE and parse_numbers(cells[:_PROBE_SIZE], mark) is None:
        return None
    cells = trim_whitespace(cells)
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), _MISSING_WORDS), None, cells)
    if (values := _parse_plain_numbers(cells, mark)) is not None:
        return values
    distinct_cells = pc.unique(cells)
    normalized = normalize_numbers(distinct_cells, mark)
    if normalized.null_count > distinct_cells.null_count:
        return None
    values = _cast_to_float(normalized)
    return None if values is None else values[pc.index_in(cells, distinct_cells).to_numpy(False)]


def normalize_numbers(cells: Cells, mark: str) -> Cells:
    """Rewrite numbers under `mark` as plain ones, such as -1234.5. Other cells become null."""
    text = trim_whitespace(cells)
    if pc.any(pc.match_substring_regex(text, "[\uff10-\uff19]")).as_py():  # full-width digits
        text = pc.utf8_normalize(text, "NFKC")
    text = pc.replace_substring(text, "\u2212", "-")
    text = pc.replace_substring_regex(text, '^="(.*)"$', r"\1")  # exports for Excel write ="1.50"
    text = pc.replace_substring_regex(text, r"^\((.*\d.?.?)\)$|^(.*\d)-$", r"-\1\2")  # accounting: (5) and 5-
    text = pc.replace_substring_regex(text, UNIT_PATTERN.replace(r"\s", "[\\s\u00a0\u202f]"), "")
    text = pc.if_else(pc.match_substring_regex(text, _NUMBER_PATTERNS[mark]), text, None)
    return pc.replace_substring(pc.replace_substring_regex(text, _THOUSANDS[mark], ""), ",", ".")


def find_non_numbers(text: pd.Series) -> np.ndarray:
    """Return a mask of the cells that are no number under either decimal mark."""
    masks = [pc.is_null(normalize_numbers(pa.array(text), mark)).to_numpy(False) for mark in MARKS]
    return np.logical_and(*masks)


class NumberParser:
    """Converts the text columns of one table to numbers, and resolves cells such as 1.234 and 1,234.

    `origin` says where `mark` comes from:

    - "option": the user gave it.
    - "model": the training data used it. Other rows never override it; if they contradict it, an ambiguous
      cell is an error.
    - "default": it applies unless a cell of the table is a number under the other mark only.

    After the first chunk, `mark` is the table's decimal mark, or None if the table does not settle it.
    """

    def __init__(self, mark: str | None, origin: Literal["option", "model", "default"]) -> None:
        self.mark, self._origin = mark, origin

    def parse_columns(self, columns: Mapping[str, Cells], point_columns: Collection[str] = ()) -> dict[str, np.ndarray]:
        """Return the values of the columns that hold only numbers. `point_columns` use "." for certain."""
        numbers = {}
        if self.mark == ".":  # the usual case: plain numbers need one cast
            is_large = any(len(cells) >= _MIN_THREADED_ROWS for cells in columns.values())
            with ThreadPoolExecutor(pa.cpu_count()) as pool:  # Arrow releases the GIL
                results = (pool.map if is_large else map)(_cast_to_float, columns.values())
                numbers = {name: values for name, values in zip(columns, results, strict=True) if values is not None}
        interpretations = {
            name: _parse_under_marks(cells, MARKS[:1] if name in point_columns else MARKS)
            for name, cells in columns.items()
            if name not in numbers
        }
        if any("," in by_mark and _contains_mark(columns[name]) for name, by_mark in interpretations.items()):
            interpretations |= {name: _parse_under_marks(columns[name]) for name in numbers.keys() - point_columns}
        remaining_interpretations = {
            name: by_mark for name, by_mark in interpretations.items() if by_mark and name not in point_columns
        }
        evidence = {min(by_mark): name for name, by_mark in remaining_interpretations.items() if len(by_mark) == 1}
        if self._origin == "default":
            self._infer_mark(evidence, [columns[name] for name in remaining_interpretations])
        contradictions = {name for mark, name in evidence.items() if self.mark not in (None, mark)}
        for name, by_mark in remaining_interpretations.items():
            self._check_unambiguous(name, columns[name], by_mark, contradictions)
        if self._origin == "default" and self.mark:
            self._origin = "model"  # later chunks must agree with this one
        return numbers | {
            name: by_mark.get(self.mark or ".", by_mark[max(by_mark)])
            for name, by_mark in interpretations.items()
            if by_mark
        }

    def _infer_mark(self, evidence: Collection[str], number_columns: list[Cells]) -> None:
        if len(evidence) == 1:
            [self.mark] = evidence
        elif evidence or any(contains_character(cells, ",") for cells in number_columns):
            self.mark = None

    def _check_unambiguous(
        self, name: str, cells: Cells, interpretations: Collection[str], contradictions: Collection[str]
    ) -> None:
        if self.mark is None:
            is_unambiguous = len(interpretations) == 1
        else:
            is_unambiguous = self.mark in interpretations if self._origin == "option" else not contradictions
        if is_unambiguous:
            return
        point_values, comma_values = (pc.cast(normalize_numbers(cells, m), pa.float64()) for m in MARKS)
        ambiguous_cells = cells.filter(pc.not_equal(point_values, comma_values))
        if len(ambiguous_cells):
            conflict = ""
            if contradictions:
                conflict = f" (the expected mark is {self.mark!r}, and {min(contradictions)!r} uses the other)"
            raise ValueError(
                f"column {name!r} is ambiguous: the mark in {ambiguous_cells[0].as_py()!r} may separate "
                f"decimals or thousands{conflict}; give the decimal mark with --decimal"
            )


def _parse_under_marks(cells: Cells, marks: Collection[str] = MARKS) -> dict[str, np.ndarray]:
    if not _contains_mark(cells):
        values = parse_numbers(cells, ".")
        return {} if values is None else dict.fromkeys(marks, values)
    return {mark: values for mark in marks if (values := parse_numbers(cells, mark)) is not None}


def _parse_plain_numbers(cells: Cells, mark: str) -> np.ndarray | None:
    if mark == ".":
        return _cast_to_float(cells)
    return None if contains_character(cells, ".") else _cast_to_float(replace_character(cells, ",", "."))


def _contains_mark(cells: Cells) -> bool:
    return any(contains_character(cells, mark) for mark in MARKS)


def _cast_to_float(cells: Cells) -> np.ndarray | None:
    try:
        pc.cast(cells[:_PROBE_SIZE], pa.float64())
        return pc.cast(cells, pa.float64()).to_numpy(False)
    except pa.ArrowInvalid:
        return None
