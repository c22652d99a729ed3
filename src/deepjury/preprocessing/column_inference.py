"""Inferring a column's kind from its training rows."""

import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from deepjury.io.cells import check_parsed, convert_to_numbers, convert_to_text, find_missing_words
from deepjury.io.dates import convert_to_days, infer_date_format, is_duration_text
from deepjury.io.decimals import NumberParser, find_non_numbers
from deepjury.preprocessing.columns import Column, ColumnKind, remove_unit
from deepjury.preprocessing.identifiers import has_identifier_name, is_integer_identifier, repeats_predict_labels

MAX_CATEGORIES = 2**16
MAX_LOW_CARDINALITY = 12
_NUMBER_WITH_UNIT = re.compile(r"([A-Z]{3}) [-\d., ]+|[-+\d][\d., ]*([^\d\s.,][^\d]{0,11})")


def infer_column(name: str, cells: pd.Series, labels: np.ndarray, date_format: str | None = None) -> Column:
    """`labels` holds a class index for each row, which is negative for an unlabelled row."""
    if cells.dtype.kind in "mM":
        kind: ColumnKind = "constant" if cells.isna().all() else "date" if cells.dtype.kind == "M" else "number"
        return Column(name, kind, is_duration=kind == "number", missing_fraction=float(cells.isna().mean()))
    if cells.dtype.kind in "biuf" and not (date_format and date_format.replace("%", "").isalpha()):
        return infer_number_column(name, convert_to_numbers(cells)[0], labels, cells.index)
    text = convert_to_text(cells)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _infer_text_column(name, text, labels)

    codes, distinct_text = pd.factorize(text)
    is_missing = find_missing_words(values := pd.Series(distinct_text))
    numbers, is_unparsable = convert_to_numbers(values)
    present_values = values[~is_missing]
    column = Column(name, "number", missing_fraction=float(is_missing[codes].mean()))
    # Numbers are dates only under a given format, such as %Y%m%d.
    matches_format = date_format and len(present_values) and not convert_to_days(present_values, date_format)[1].any()
    if not is_unparsable.any() and not matches_format:
        return infer_number_column(name, numbers[codes], labels, cells.index)
    if notation := infer_date_format(name, present_values, date_format):
        return replace(column, kind="date", date_format=notation[0], first_year=notation[1])
    if len(present_values) > MAX_LOW_CARDINALITY and is_duration_text(present_values):
        return replace(column, is_duration=True)
    if not has_identifier_name(name):
        if notation_with_unit := _infer_unit(name, present_values):
            return replace(column, **notation_with_unit)
        is_invalid = is_unparsable & find_non_numbers(values)
        is_present = ~is_missing[codes]
        _check_not_numbers(
            name, text[is_present], is_invalid[codes][is_present], len(present_values), int(is_invalid.sum())
        )
    return _infer_text_column(name, text, labels)


def infer_number_column(name: str, values: np.ndarray, labels: np.ndarray, row_index: pd.Index | None = None) -> Column:
    is_missing = np.isnan(values)
    if is_missing.all() or values.min() == values.max():
        return Column(name, "constant")
    if is_integer_identifier(name, values, labels, row_index):
        return Column(name, "identifier")
    return Column(name, "number", missing_fraction=float(is_missing.mean()))


def _infer_unit(name: str, values: pd.Series) -> dict[str, Any] | None:
    """Return `unit` and `decimal` if the many distinct `values` are numbers with one unit, such as 12.5 kg."""
    if len(values) <= MAX_LOW_CARDINALITY or not (match := _NUMBER_WITH_UNIT.fullmatch(values.iloc[0])):
        return None
    unit, parser = match[1] or match[2], NumberParser(".", "default")
    if not parser.parse_columns({name: pa.array(remove_unit(values, unit))}):
        return None
    return {"unit": unit, "decimal": parser.mark or "."}


def _check_not_numbers(
    name: str, text: pd.Series, is_invalid: np.ndarray, value_count: int, invalid_value_count: int
) -> None:
    """Keep a column that is mostly numbers from becoming categories without a message."""
    numeric_fraction = 1 - min(is_invalid.mean(), invalid_value_count / value_count)
    if numeric_fraction <= 0.5:
        return
    if not is_invalid.any():  # every cell is a number, but not under one decimal mark
        is_invalid = convert_to_numbers(text)[1]
    # With few values, as in 0, 1, 2, 3+, categories lose nothing. With few invalid values, they are typos.
    if value_count > MAX_LOW_CARDINALITY and (numeric_fraction >= 0.9 or invalid_value_count <= 3):
        check_parsed(name, "numbers", text, is_invalid, ", or mark the column as categorical")
    example = text[is_invalid].iloc[0]
    warnings.warn(f"column {name!r} mixes numbers with text such as {example!r}, so it is read as text", stacklevel=2)


def _infer_text_column(name: str, text: pd.Series, labels: np.ndarray) -> Column:
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if len(counts) == 1:
        return Column(name, "constant")
    filled_counts, has_many_values = counts.drop("", errors="ignore"), len(counts) > MAX_LOW_CARDINALITY
    if has_many_values and filled_counts[filled_counts >= 3].sum() < 0.1 * filled_counts.sum():
        if text[text != ""].str.contains(" ").mean() > 0.5:
            return Column(name, "free text")
        if has_identifier_name(name) or not repeats_predict_labels(text, labels):
            return Column(name, "identifier")
    # If many values occur once they are identifiers or text, which a model file should not store.
    min_count = 2 if has_many_values and (counts == 1).sum() > len(text) / 4 else 1
    categories = tuple(sorted(counts[counts >= min_count].head(MAX_CATEGORIES).index))
    return Column(name, "category", categories, missing_fraction=float(1 - filled_counts.sum() / len(text)))
