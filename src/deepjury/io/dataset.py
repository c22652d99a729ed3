"""What every reader returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

#: The reasons for skipping a row of a table.
BLANK_LINE, EMPTY_ROW, HIDDEN_ROW = "blank line", "empty row", "hidden row"
REPEATED_HEADER, SUMMARY_ROW = "repeated header", "row of totals"
SUBHEADER_ROW, FOOTNOTE_ROW = "row of units or descriptions", "footnote"


@dataclass(frozen=True)
class Dataset:
    """Rows and their labels. A table's index is its row numbers, which count from 1 below the header."""

    X: np.ndarray | pd.DataFrame
    y: np.ndarray | pd.Series | None = None
    ids: pd.Series | None = None
    """A name for each row, to copy to the output."""
    notes: tuple[str, ...] = ()
    """What the user should know about how the data was read."""
    groups: np.ndarray | None = None
    """The value of the group column for each row."""
    times: np.ndarray | None = None
    """The value of the time column for each row, as a sortable number."""
    skipped_rows: Mapping[int, str] = field(default_factory=dict)
    """For the number of each row of the file that is not in `X`, the reason."""

    @property
    def row_numbers(self) -> np.ndarray:
        return self.X.index.to_numpy() if isinstance(self.X, pd.DataFrame) else np.arange(1, len(self.X) + 1)
