"""The columns that decide the folds: groups and times."""

import numpy as np
import pandas as pd

from deepjury.io.cells import check_parsed, convert_to_numbers, convert_to_text, find_missing_words
from deepjury.io.dates import DEFAULT_FIRST_YEAR, ISO_FORMAT, infer_date_format, parse_dates


def parse_groups(cells: pd.Series) -> np.ndarray:
    """Return each row's group as text. The numbers 7 and 7.0 are one group."""
    text = convert_to_text(cells)
    is_missing = find_missing_words(text)
    if not text[~is_missing].str.fullmatch(r"[\d.]+").all():  # among names, NA is a name
        is_missing = (text == "").to_numpy()
    _check_complete("group", cells, is_missing)
    return text.str.replace(r"^(\d+)\.0$", r"\1", regex=True).to_numpy(object)


def parse_times(cells: pd.Series, date_format: str | None) -> np.ndarray:
    """Return each row's time as a number: the cell's own, or days since 1970."""
    name = str(cells.name)
    if cells.dtype.kind == "M":
        times = parse_dates(name, cells, ISO_FORMAT, DEFAULT_FIRST_YEAR)
    else:
        times, is_unparsable = convert_to_numbers(cells)
        if is_unparsable.any() or date_format:
            values = convert_to_text(cells).drop_duplicates()
            if notation := infer_date_format(name, values[~find_missing_words(values)], date_format):
                times = parse_dates(name, cells, *notation)
            else:
                check_parsed(name, "times", cells, is_unparsable, ", or give the format with --date-format")
    _check_complete("time", cells, np.isnan(times))
    return times


def _check_complete(role: str, cells: pd.Series, is_missing: np.ndarray) -> None:
    if is_missing.any():
        raise ValueError(
            f"the {role} column {cells.name!r} has no value in row {cells.index[is_missing.argmax()]}; "
            f"every row needs a {role}"
        )
