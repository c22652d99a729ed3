"""Finding the columns of a table that hold text or images."""

from dataclasses import replace

import pandas as pd

from deepjury.config.content import ContentOptions
from deepjury.io.cells import convert_to_text
from deepjury.io.column_names import check_names_present
from deepjury.io.image_file import ImageFile
from deepjury.io.options import POSITIONAL_ATTRIBUTE, TEXT_ATTRIBUTE
from deepjury.preprocessing.column_inference import MAX_LOW_CARDINALITY
from deepjury.preprocessing.columns import Column
from deepjury.preprocessing.image_cells import is_image_column
from deepjury.preprocessing.inputs import Data

#: A word separator, or a script that has none: Thai, Lao, Myanmar, Khmer, kana and Han.
_SEVERAL_WORDS = "[\\s\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
#: Phrases or sentences: the least mean length of the values, and the least fraction of rows with a unique one.
TEXT_THRESHOLDS = ((15, 0.25), (40, 0.02))


def find_declared_columns(X: pd.DataFrame, options: ContentOptions) -> dict[str, Column]:
    """Return the columns that are text or images by the user's declaration, or by the type of their cells."""
    text_names = [*options.text_columns, *X.attrs.get(TEXT_ATTRIBUTE, ())]
    check_names_present(list(X.columns), [*text_names, *options.image_columns])
    if X.attrs.get(POSITIONAL_ATTRIBUTE) and list(X.columns) == ["text"]:  # a list of strings
        text_names = ["text"]
    object_names = [name for name, dtype in X.dtypes.items() if pd.api.types.is_object_dtype(dtype)]
    image_names = [*options.image_columns, *(name for name in object_names if is_image_column(X[name]))]
    return {name: Column(name, "text") for name in text_names} | {name: Column(name, "image") for name in image_names}


def convert_image_paths(X: Data, options: ContentOptions) -> Data:
    """Give the strings of a sole declared image column the type by which a list of images is recognized."""
    if not isinstance(X, pd.DataFrame) or tuple(X.columns) != options.image_columns[:1]:
        return X
    return X.astype(object).map(
        lambda value: ImageFile.from_path(value, value) if isinstance(value, str) and value else value
    )


def promote_to_text(column: Column, cells: pd.Series) -> Column:
    """Return a text column if `cells` are phrases, of which enough are unique; else the inferred `column`."""
    if column.kind == "free text":
        return replace(column, kind="text")
    if column.kind not in ("category", "identifier") or cells.dtype.kind != "O" or cells.dtype == "category":
        return column
    counts = convert_to_text(cells).value_counts().drop("", errors="ignore")
    values = counts.index.to_series()
    if len(counts) <= MAX_LOW_CARDINALITY or values.str.contains(_SEVERAL_WORDS).mean() <= 0.5:
        return column
    mean_length, unique_fraction = values.str.len().mean(), (counts == 1).sum() / counts.sum()
    is_text = any(mean_length >= length and unique_fraction >= fraction for length, fraction in TEXT_THRESHOLDS)
    return Column(column.name, "text") if is_text or column.kind == "identifier" else column
