"""Converting one column to text or numbers, whatever dtype it has."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api import types

#: Missing values in a column of numbers or dates. In a column of categories they are categories.
MISSING_WORDS: tuple[str, ...] = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", ".")
MISSING_WORDS += ("#div/0!", "#value!", "#num!", "#ref!", "nat", "<na>", "\\n", "–", "\u2014")
#: Arrow strings with NaN as the missing value. pandas 3 calls this dtype "str".
TEXT_DTYPE = pd.StringDtype("pyarrow_numpy") if pd.__version__.startswith("2.2") else pd.StringDtype("pyarrow", np.nan)
UNIT_PATTERN = r"[$€£¥₹]\s*|\s*[$€£¥₹%]$"


def convert_to_text(column: pd.Series) -> pd.Series:
    """Return trimmed text, with "" for a missing value. 3.0 becomes "3", as in an integer column."""
    if column.dtype != TEXT_DTYPE:
        if column.dtype == object:
            column = column.map(lambda value: value if types.is_hashable(value) else str(value))
        codes, values = pd.factorize(column)
        names = [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in values.tolist()]
        column = pd.Series(np.array([*names, ""], object)[codes], column.index, dtype=TEXT_DTYPE)
    return column.fillna("").str.replace("\u00a0", " ").str.strip()


def find_missing_words(text: pd.Series) -> np.ndarray:
    """Return a mask of the cells that mean a missing value among numbers or dates."""
    return text.str.lower().isin(MISSING_WORDS).to_numpy()


def convert_to_numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return float64 values, NaN where there is none, and a mask of the unparsable cells."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan), np.zeros(len(column), bool)
    codes, values = pd.factorize(convert_to_text(column))
    text = pd.Series(values).str.lower().str.replace(UNIT_PATTERN, "", regex=True)
    text = text.replace({"true": "1", "false": "0"})
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return numbers[codes], (np.isnan(numbers) & ~find_missing_words(text))[codes]


def is_empty_column(column: pd.Series) -> bool:
    return bool((column.isna() if column.dtype.kind != "O" else convert_to_text(column) == "").all())


def check_not_empty(empty_names: Sequence[str]) -> None:
    """Raise an error about the columns that had values in training and have none in the input."""
    if empty_names:
        raise ValueError(
            f"column {', '.join(map(repr, empty_names[:5]))} had values in training, and is empty in every "
            "row; fill it, or train a model without it"
        )


def check_parsed(name: str, expected: str, cells: pd.Series, is_unparsable: np.ndarray, fix: str = "") -> None:
    """Raise an error that names the first unparsable cell of the column `name`, if there is one."""
    if is_unparsable.any():
        index = int(is_unparsable.argmax())
        raise ValueError(
            f"column {name!r} holds {expected}, but row {cells.index[index]} has "
            f"{str(cells.iloc[index])!r:.60}; correct or empty such cells{fix}"
        )
