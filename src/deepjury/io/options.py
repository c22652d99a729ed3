"""The user's instructions for reading a table. The command line imports this module before pandas."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Settings that a file's content leaves ambiguous. None means that the setting was not given."""

    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    date_format: str | None = None


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that are not plain features."""

    target: str | None = None
    id_column: str | None = None
    categorical: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    group_column: str | None = None
    time_column: str | None = None
    text: tuple[str, ...] = ()
    images: tuple[str, ...] = ()
    """Columns of paths, relative to the table's file."""

    def get_names(self) -> list[str]:
        """Return every column name that a role mentions."""
        names = (self.target, self.id_column, self.group_column, self.time_column)
        return [name for name in (*names, *self.categorical, *self.ignored, *self.text, *self.images) if name]


@dataclass(frozen=True)
class TableFormat:
    """How a table's text was interpreted. A model stores that of its training data."""

    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None


#: Keys of `DataFrame.attrs`, through which a reader passes metadata to the preprocessor: the `TableFormat`,
#: and whether the frame is one of several chunks of a file.
FORMAT_ATTRIBUTE, CHUNK_ATTRIBUTE = "deepjury_format", "deepjury_is_chunk"
#: Further keys: whether the frame's columns match by position, and the names of the columns declared as text.
POSITIONAL_ATTRIBUTE, TEXT_ATTRIBUTE = "deepjury_is_positional", "deepjury_text_names"


@dataclass(frozen=True)
class ExpectedTable:
    """What the training data implies about further rows."""

    names: tuple[str, ...] = ()
    """The feature columns. If there are none, every column without another role is a feature."""
    text_names: tuple[str, ...] = ()
    """The features that stay text, even if all their cells in this file are numbers."""
    table_format: TableFormat | None = None
    filled_names: tuple[str, ...] = ()
    """The features that may not be empty in a whole file."""
