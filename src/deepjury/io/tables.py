"""From the cells of a table file to a `Dataset`: skipped rows, column roles and numbers."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from deepjury.io import dataset
from deepjury.io.arrow_text import is_text, trim_whitespace
from deepjury.io.cells import TEXT_DTYPE, check_not_empty, is_empty_column
from deepjury.io.column_names import check_names_present, check_names_unique, match_names
from deepjury.io.dataset import Dataset
from deepjury.io.decimals import NumberParser
from deepjury.io.delimited import read_delimited
from deepjury.io.files import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, open_text
from deepjury.io.image_file import ImageFile
from deepjury.io.labels import convert_integer_labels, unify_labels
from deepjury.io.limits import MAX_COLUMNS
from deepjury.io.options import (
    CHUNK_ATTRIBUTE,
    FORMAT_ATTRIBUTE,
    TEXT_ATTRIBUTE,
    ColumnRoles,
    ExpectedTable,
    ReadOptions,
    TableFormat,
)
from deepjury.io.parquet import read_parquet
from deepjury.io.raw_table import RawChunk, RawTable, find_empty_rows
from deepjury.io.split_columns import parse_groups, parse_times
from deepjury.io.summary_rows import (
    check_column_order,
    find_footnote_rows,
    find_repeated_headers,
    find_subheader_rows,
    find_summary_rows,
)
from deepjury.io.workbooks import read_workbook

_TARGET_NAMES = ("label", "class", "target")
#: As floats, integer labels with missing values would read 1.0, and long identifiers would lose digits.
_NULLABLE_INTEGERS = dict.fromkeys(
    (pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32()), pd.Int64Dtype()
) | {pa.uint64(): pd.UInt64Dtype()}


def read_table(
    path: Path, roles: ColumnRoles, options: ReadOptions, expected: ExpectedTable, labelled: bool, stream: bool
) -> Iterator[Dataset]:
    """Yield the rows in order: in chunks of bounded size if `stream`, else as one `Dataset`."""
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark is '.' or ','; got {options.decimal!r}")
    with contextlib.ExitStack() as stack:
        if path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES:
            table = read_parquet(path)
        elif path.suffix.lower() in WORKBOOK_SUFFIXES:
            table = read_workbook(path, options.sheet, expected.names)
        else:
            table = read_delimited(stack.enter_context(open_text(path, options.encoding)), expected.names)
        try:
            yield from _TableConverter(table, roles, options, expected, labelled, path.parent).read_chunks(stream)
        except ValueError as error:
            if not table.error_hint:
                raise
            raise ValueError(f"{error} ({table.error_hint})") from error


class _TableConverter:
    """Converts the chunks of one `RawTable`."""

    def __init__(
        self,
        table: RawTable,
        roles: ColumnRoles,
        options: ReadOptions,
        expected: ExpectedTable,
        labelled: bool,
        directory: Path,
    ) -> None:
        if len(table.names) > MAX_COLUMNS:
            raise ValueError(f"it has {len(table.names):,} columns, and the limit is {MAX_COLUMNS:,}")
        if len(table.names) == 1 and labelled:
            hint = "; the delimiter must be a comma, a semicolon, a tab or |" if table.delimiter else ""
            raise ValueError(f"it has one column, so it lacks features or labels{hint}")
        self._table, self._options, self._expected, self._labelled = table, options, expected, labelled
        self._notes, self._directory = list(table.notes), directory
        names = [name.strip() or f"Unnamed: {index}" for index, name in enumerate(table.names)]
        known_names = {*expected.names, *roles.get_names()}
        names = match_names(names, known_names)
        hidden_names = [names[index] for index in table.hidden_columns if names[index] not in known_names]
        if hidden_names:
            self._notes.append(f"hidden columns are skipped: {', '.join(sorted(hidden_names))}")
        visible_names = [name for name in names if name not in hidden_names]
        self._roles = self._resolve_roles(roles, visible_names)
        self._feature_names = self._select_features(visible_names, roles.target)
        role_names = replace(self._roles, ignored=(), categorical=(), text=()).get_names()
        used_names = {*self._feature_names, *role_names}
        check_names_unique([name for name in names if name in used_names])
        self._indices = {name: index for index, name in enumerate(names) if name in used_names}
        for name, index in self._indices.items():
            if index in table.column_errors:
                raise ValueError(f"column {name!r} {table.column_errors[index]}")
        self._number_parser = _create_number_parser(table.delimiter, options, expected.table_format)

    def read_chunks(self, stream: bool) -> Iterator[Dataset]:
        chunks = self._table.chunks if stream else _concatenate_chunks(self._table.chunks)
        first_row, has_rows = 1, False
        empty_names = sorted(set(self._expected.filled_names).intersection(self._feature_names))
        chunk = next(chunks, None)
        while chunk is not None:
            next_chunk = next(chunks, None)
            skip_reasons = self._find_skipped_rows(chunk, first_row, is_last=next_chunk is None)
            kept_indices = np.delete(np.arange(chunk.cells.num_rows), list(skip_reasons))
            cells = chunk.cells.take(kept_indices) if skip_reasons else chunk.cells
            if not (has_rows := has_rows or cells.num_rows > 0) and next_chunk is None:
                break
            result = self._convert_cells(cells, pd.Index(first_row + kept_indices), stream)
            is_chunk = first_row > 1 or next_chunk is not None
            result.X.attrs[CHUNK_ATTRIBUTE] = is_chunk  # type: ignore[union-attr]
            if is_chunk:  # the model itself checks a file that it receives whole
                empty_names = [name for name in empty_names if is_empty_column(result.X[name])]
                check_not_empty(empty_names if next_chunk is None else [])
            skipped_rows = {first_row + index: reason for index, reason in sorted(skip_reasons.items())}
            yield replace(result, notes=tuple(self._notes), skipped_rows=skipped_rows)
            self._notes.clear()
            first_row, chunk = first_row + chunk.cells.num_rows, next_chunk
        if not has_rows:
            raise ValueError("it has a header and no rows")

    def _resolve_roles(self, roles: ColumnRoles, names: list[str]) -> ColumnRoles:
        if not self._labelled:
            roles = ColumnRoles(id_column=roles.id_column, categorical=roles.categorical, images=roles.images)
        elif roles.target is None:
            other_roles = replace(roles, categorical=()).get_names()
            target = _find_default_target([n for n in names if n not in other_roles], self._table)
            self._notes.append(f"the target is the column {target!r}; choose another with --target")
            roles = replace(roles, target=target)
        check_names_present(names, roles.get_names())
        if roles.target in (*roles.ignored, roles.group_column, roles.time_column) and roles.target:
            raise ValueError(f"the target {roles.target!r} cannot also be ignored, a group or a time column")
        return roles

    def _select_features(self, names: list[str], given_target: str | None) -> list[str]:
        roles, expected_names = self._roles, set(self._expected.names)
        if expected_names.intersection(names):
            return [name for name in names if name in expected_names]
        excluded_names = {roles.target, roles.id_column, roles.group_column, *roles.ignored}
        if not self._labelled:
            excluded_names |= {given_target, *_TARGET_NAMES}
        return [name for name in names if name not in excluded_names]

    def _find_skipped_rows(self, chunk: RawChunk, first_row: int, is_last: bool) -> dict[int, str]:
        """Return the reason for each skipped row. Hidden rows and totals are still predicted."""
        cells = chunk.cells
        reasons = dict.fromkeys(find_empty_rows(cells).tolist(), dataset.EMPTY_ROW)
        if not self._table.is_untyped:
            return reasons
        check_column_order(cells, self._table.names, first_row)
        if is_last:
            reasons |= dict.fromkeys(find_footnote_rows(cells), dataset.FOOTNOTE_ROW)
        if first_row == 1:
            reasons |= dict.fromkeys(find_subheader_rows(cells), dataset.SUBHEADER_ROW)
        reasons |= dict.fromkeys(find_repeated_headers(cells, self._table.names).tolist(), dataset.REPEATED_HEADER)
        reasons |= {i: r for i, r in chunk.skip_reasons.items() if self._labelled or r != dataset.HIDDEN_ROW}
        if self._labelled and is_last:
            indices = np.delete(np.arange(cells.num_rows), list(reasons))
            summary_indices = indices[find_summary_rows(cells.take(indices) if reasons else cells)]
            reasons |= dict.fromkeys(summary_indices.tolist(), dataset.SUMMARY_ROW)
        return reasons

    def _convert_cells(self, cells: pa.Table, row_numbers: pd.Index, stream: bool) -> Dataset:
        roles, raw_columns = self._roles, {name: cells[index] for name, index in self._indices.items()}
        text_names = {*self._expected.text_names, *roles.categorical, *roles.text, *roles.images}
        candidates = {
            name: raw_columns[name]
            for name in filter(None, (*self._feature_names, roles.time_column))
            if name not in text_names and is_text(raw_columns[name])
        }
        point_names = {name for name in candidates if self._indices[name] in self._table.point_columns}
        numbers = self._number_parser.parse_columns(candidates, point_names)

        def get_column(name: str, as_written: bool = False) -> pd.Series:
            if name in numbers and not as_written:
                return pd.Series(numbers[name], row_numbers, name=name, copy=False)
            return _convert_to_series(raw_columns[name]).set_axis(row_numbers).rename(name)

        def get_feature(name: str) -> np.ndarray | pd.Series:
            if name in roles.images:
                return get_column(name).astype(object).map(self._resolve_image_path, "ignore")
            if name in roles.categorical:
                return get_column(name).astype("category")
            return numbers[name] if name in numbers else get_column(name)

        X = pd.DataFrame({name: get_feature(name) for name in self._feature_names}, row_numbers, copy=False)
        date_format = self._options.date_format
        X.attrs[FORMAT_ATTRIBUTE] = TableFormat(self._table.delimiter, self._number_parser.mark, date_format)
        X.attrs[TEXT_ATTRIBUTE] = tuple(name for name in roles.text if name in X)
        labels = None
        if roles.target:
            labels = get_column(roles.target, as_written=True)
            labels = labels.where(labels != "") if isinstance(labels.dtype, pd.StringDtype) else labels
            if roles.target in roles.categorical:
                labels = labels.astype("category")
            if not stream and not self._expected.names:  # with a model, its classes decide
                labels = convert_integer_labels(unify_labels(labels))
        return Dataset(
            X,
            labels,
            ids=get_column(roles.id_column, as_written=True) if roles.id_column else None,
            groups=parse_groups(get_column(roles.group_column, as_written=True)) if roles.group_column else None,
            times=parse_times(get_column(roles.time_column), date_format) if roles.time_column else None,
        )

    def _resolve_image_path(self, cell: object) -> ImageFile | None:
        return ImageFile.from_path(self._directory / str(cell), str(cell)) if cell != "" else None


def _create_number_parser(
    delimiter: str | None, options: ReadOptions, training_format: TableFormat | None
) -> NumberParser:
    """The training data's decimal mark holds, unless another delimiter shows that the locale differs."""
    if options.decimal:
        return NumberParser(options.decimal, "option")
    if training_format and training_format.decimal:
        if delimiter == training_format.delimiter or delimiter not in (",", ";"):
            return NumberParser(training_format.decimal, "model")
        if delimiter == ",":
            return NumberParser(".", "model")
    return NumberParser(None if delimiter == ";" else ".", "default")


def _find_default_target(names: list[str], table: RawTable) -> str:
    default_names = [name for name in names if name.lower() in _TARGET_NAMES]
    if len(set(default_names)) > 1:
        raise ValueError(f"the target could be {' or '.join(map(repr, default_names))}; choose it with --target")
    if default_names:
        return default_names[0]
    if not table.has_column_order or not names:
        raise ValueError("no column is named label, class or target; choose the target with --target")
    return next((name for name in reversed(names) if not name.startswith("Unnamed: ")), names[-1])


def _concatenate_chunks(chunks: Iterator[RawChunk]) -> Iterator[RawChunk]:
    tables, skip_reasons, offset = [], dict[int, str](), 0
    for chunk in chunks:
        tables.append(chunk.cells)
        skip_reasons |= {offset + index: reason for index, reason in chunk.skip_reasons.items()}
        offset += chunk.cells.num_rows
    if tables:
        yield RawChunk(pa.concat_tables(tables), skip_reasons)


def _convert_to_series(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        with contextlib.suppress(pa.ArrowInvalid):  # Impala and older Hive write text without its UTF-8 annotation
            column = column.cast(pa.large_string())
    if is_text(column):
        return trim_whitespace(column).fill_null("").to_pandas(types_mapper=lambda _: TEXT_DTYPE)
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
    return column.to_pandas(types_mapper=_NULLABLE_INTEGERS.get, date_as_object=False)
