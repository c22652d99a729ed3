"""How one column of a table is parsed."""

import warnings
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from pydantic.dataclasses import dataclass
from torch import Tensor

from deepjury.config.schema import STRICT
from deepjury.io.cells import TEXT_DTYPE, check_parsed, convert_to_numbers, convert_to_text
from deepjury.io.dates import ISO_FORMAT, POSIX_FIRST_YEAR, convert_to_days, convert_to_seconds, parse_dates
from deepjury.io.decimals import NumberParser, find_non_numbers

MIN_ROWS_FOR_WARNING = 50
PERIOD_DAYS = torch.tensor([365.2425, 7.0, 1.0], dtype=torch.float64)

ColumnKind = Literal["number", "date", "category", "text", "image", "identifier", "free text", "constant"]
"""`"free text"` is text that a model ignores, as those of format 1 do."""


@dataclass(frozen=True, config=STRICT)
class Column:
    name: str
    kind: ColumnKind
    categories: tuple[str, ...] = ()
    date_format: str = ISO_FORMAT
    first_year: int = POSIX_FIRST_YEAR
    """The first of the 100 years that a two-digit year can mean."""
    is_duration: bool = False
    """Whether a number column is written as durations or times of day, which are read as seconds."""
    unit: str = ""
    """The text before or after every value of a number column, such as kg or EUR."""
    decimal: Literal[".", ","] = "."
    """The decimal mark of a column with a `unit`. Other columns are converted with their table."""
    missing_fraction: float = 1.0
    """The fraction of the training rows without a value; 1 if it is unknown."""

    @property
    def is_used(self) -> bool:
        return self.kind in ("number", "date", "category", "text", "image")

    @property
    def number_count(self) -> int:
        return {"number": 1, "date": 1 + 2 * len(PERIOD_DAYS)}.get(self.kind, 0)

    def parse_numbers(self, cells: pd.Series, date_format: str | None = None) -> np.ndarray:
        """Return (row, number_count) values. `date_format` replaces the stored one if it fits the cells."""
        if self.kind == "date":
            if not date_format or np.isnan(convert_to_days(cells, date_format)[0]).all():
                date_format = self.date_format
            return encode_dates(torch.tensor(parse_dates(self.name, cells, date_format, self.first_year))).numpy()
        if self.unit and cells.dtype.kind == "O":
            text = remove_unit(convert_to_text(cells), self.unit)
            numbers = NumberParser(self.decimal, "model").parse_columns({self.name: pa.array(text)})
            if numbers:
                return numbers[self.name][:, None]
            cells = text
        values, is_unparsable = (convert_to_seconds if self.is_duration else convert_to_numbers)(cells)
        if is_unparsable.any():  # one invalid cell also leaves formatted numbers, such as 1,5, unconverted
            is_invalid = is_unparsable & find_non_numbers(convert_to_text(cells))
            expected = "durations" if self.is_duration else "numbers"
            check_parsed(self.name, expected, cells, is_invalid if is_invalid.any() else is_unparsable)
        return values[:, None]

    def encode_categories(self, cells: pd.Series) -> np.ndarray:
        """Return each cell's index in `categories`, or -1 for an unknown category."""
        if len(cells) < MIN_ROWS_FOR_WARNING:  # pandas' string methods cost a millisecond even for one row
            exact_codes = [self._exact_codes.get(cell, -1) if isinstance(cell, str) else -1 for cell in cells.tolist()]
            if min(exact_codes) >= 0:
                return np.array(exact_codes)
        value_indices, values = pd.factorize(convert_to_text(cells))
        codes = self._category_index.get_indexer(values)
        if (is_unknown := codes < 0).any():
            matches = _normalize_spelling(pd.Series(values[is_unknown])).map(self._codes_by_spelling)
            codes[is_unknown] = matches.fillna(-1).to_numpy(int)
        if len(cells) >= MIN_ROWS_FOR_WARNING and codes.max() < 0:
            warnings.warn(
                f"column {self.name!r} has none of its training values, such as {self.categories[-1]!r}", stacklevel=2
            )
        return codes[value_indices]

    @cached_property
    def _exact_codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def _category_index(self) -> pd.Index:
        return pd.Index(self.categories, dtype=TEXT_DTYPE)

    @cached_property
    def _codes_by_spelling(self) -> pd.Series:
        """The index of each category by its normalized spelling, unless two categories share that."""
        spellings = _normalize_spelling(pd.Series(self.categories, dtype=TEXT_DTYPE)).drop_duplicates(keep=False)
        return pd.Series(spellings.index, spellings)


def encode_dates(days: Tensor) -> Tensor:
    """Return (row, number) features of dates: the day, and its phase in the year, the week and the day."""
    angles = 2 * np.pi * (days[:, None] % PERIOD_DAYS) / PERIOD_DAYS
    return torch.cat([days[:, None], angles.sin(), angles.cos()], 1)


def remove_unit(text: pd.Series, unit: str) -> pd.Series:
    return text.str.removeprefix(f"{unit} ").str.removesuffix(unit).str.strip()


def _normalize_spelling(text: pd.Series) -> pd.Series:
    """Remove what other programs change on export: letter case, Unicode form, the zeros of 007 and 7.0."""
    return text.str.normalize("NFKC").str.lower().str.replace(r"^0*(\d+?)([.,]0+)?$", r"\1", regex=True)
