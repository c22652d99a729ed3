"""CSV output that is safe to open in a spreadsheet program."""

import csv
import io
from collections.abc import Collection

import pandas as pd

from deepjury.io.cells import TEXT_DTYPE

_FORMULA_PATTERN = r"(?:\s*[=+\-@].|[\t\r])"
_NUMBER_PATTERN = r"[+-]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def to_csv(table: pd.DataFrame, header: bool = True, blank_lines: Collection[int] = ()) -> str:
    """Format `table` as CSV. Text that would run as a formula gets a leading apostrophe; numbers do not.

    The rows whose index labels are in `blank_lines` are written as lines without any delimiter.
    """
    columns = [
        _escape_formulas(column.astype(TEXT_DTYPE)) if column.dtype.kind == "O" else column
        for _, column in table.items()
    ]
    names = _escape_formulas(pd.Series(table.columns, dtype=TEXT_DTYPE)).tolist()
    text = pd.concat(columns, axis=1).to_csv(index=False, header=header and names, lineterminator="\n")
    if not blank_lines:
        return text
    output, is_blank = io.StringIO(), [False] * header + table.index.isin(blank_lines).tolist()
    rows = zip(csv.reader(io.StringIO(text)), is_blank, strict=True)
    csv.writer(output, lineterminator="\n").writerows([] if blank else row for row, blank in rows)
    return output.getvalue()


def _escape_formulas(text: pd.Series) -> pd.Series:
    is_formula = text.str.match(_FORMULA_PATTERN, na=False) & ~text.str.fullmatch(_NUMBER_PATTERN, na=False)
    return text.mask(is_formula, "'" + text)
