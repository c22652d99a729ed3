"""The reader of CSV, TSV and other delimited text."""

import csv
import io
import itertools
import re
import statistics
from collections import deque
from collections.abc import Collection, Iterator
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from deepjury.io.arrow_text import contains_character
from deepjury.io.column_names import normalize_name
from deepjury.io.dataset import BLANK_LINE
from deepjury.io.header import SAMPLE_ROW_COUNT, find_header, is_number_like, is_text_above_numbers
from deepjury.io.raw_table import RawChunk, RawTable

#: In order of preference: cells often contain commas, and seldom tabs.
_DELIMITERS = ("\t", ";", "|", ",")
_MIN_BLOCK_BYTES = 2**20
_CHUNK_CHARACTERS = 2**22
_MAX_CELL_CHARACTERS = 2**27
_BLANK_CHARACTERS = ' \t\n,;"\x1a'


def read_delimited(file: TextIO, expected_names: Collection[str] = ()) -> RawTable:
    """Find the delimiter and the header. `expected_names` helps to recognize the header."""
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    lines = [file.readline().removeprefix("\ufeff"), *itertools.islice(file, SAMPLE_ROW_COUNT)]
    if "\0" in lines[0]:
        raise UnicodeError("the first line contains NUL characters")
    if declaration := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):  # Excel's convention
        delimiter, lines[0] = declaration[1], "\n"
    elif normalize_name(lines[0].strip('"\n')) in map(normalize_name, expected_names):
        delimiter = "\t"  # a single column, whose cells may contain unquoted commas
    else:
        delimiter = max(_DELIMITERS, key=lambda candidate: _compute_consistency(lines, candidate))

    records = _split_records(lines, delimiter)
    if not any(map(any, records.values())):
        raise ValueError("it is empty")
    modal_column_count = _get_modal_column_count(records.values())
    candidates = {
        start: row
        for start, row in records.items()
        if len(row) == modal_column_count or (len(row) > max(2, modal_column_count / 2) and not row[0].startswith("#"))
    }
    # A comment may have as many fields as the header. It is the header only if no row of names follows it.
    comment_starts = list(itertools.takewhile(lambda start: lines[start].startswith("# "), candidates))
    following_rows = list(candidates.values())[len(comment_starts) :]
    if comment_starts and following_rows and is_text_above_numbers(following_rows[0], following_rows[1:]):
        candidates = {start: row for start, row in candidates.items() if start > comment_starts[-1]}
    header_line = list(candidates)[find_header(list(candidates.values()), expected_names)]
    parser = _RecordParser(file, delimiter, lines[header_line:], header_line)
    names = parser.read_record()
    data_rows = [row for start, row in records.items() if start > header_line and any(row)]
    if data_rows and all(len(row) == len(names) + 1 and not row[-1] for row in data_rows):
        names.append("")  # every row but the header ends in a delimiter
    has_title = any(line.strip(_BLANK_CHARACTERS) for line in lines[:header_line])
    notes = (f"the header is line {header_line + 1}; the lines above it are skipped",) if has_title else ()
    return RawTable(names, parser.read_chunks(len(names)), notes, delimiter)


def _split_records(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    """Return the trimmed cells of each record, by the index of its first line. Quoting is not checked."""
    reader, records, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), {}, 0
    for row in reader:
        records[start], start = [cell.strip() for cell in row], reader.line_num
    return records


def _get_modal_column_count(rows: Collection[list[str]]) -> int:
    return max(statistics.multimode(len(row) for row in rows if any(row)), default=0)


def _compute_consistency(lines: list[str], delimiter: str) -> float:
    """Return the fraction of the records that `delimiter` splits into the same number of fields."""
    rows = [row for row in _split_records(lines, delimiter).values() if any(row)]
    width = _get_modal_column_count(rows)
    return sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0.0


class _RecordParser:
    """Splits lines into records. Every record has the header's field count, or is an error with its line."""

    def __init__(self, file: TextIO, delimiter: str, buffered_lines: list[str], line_number: int) -> None:
        self._file, self._delimiter = file, delimiter
        self._buffer = deque(buffered_lines)
        self._line_number = line_number
        self._width = 0

    def read_chunks(self, width: int) -> Iterator[RawChunk]:
        self._width = width
        while text := "".join(self._buffer) + self._file.read(_CHUNK_CHARACTERS) + self._file.readline():
            self._buffer.clear()
            if '"' in text and text.count('"') % 2:  # the chunk should not end inside a multi-line cell
                text += self._read_until_quote()
            text = text if text.endswith("\n") else text + "\n"
            line_count = text.count("\n")
            if (cells := self._parse_regular_text(text, line_count)) is not None:
                self._line_number += line_count
                yield RawChunk(cells)
            else:
                self._buffer.extend(io.StringIO(text))
                yield self._parse_buffer()

    def read_record(self) -> list[str]:
        line = self._read_line()
        row = next(csv.reader([line], delimiter=self._delimiter, skipinitialspace=True), [])
        if not row or not row[-1].endswith("\n"):
            return row
        # A quote is open at the line's end: either a multi-line cell starts, or rows would be lost.
        message = f"the quote that opens a cell on line {self._line_number} is not closed"
        fix = 'close it, or quote the cell and double the quote inside ("")'
        if self._is_followed_by_row(line):
            if self._delimiter == "\t":  # many programs write TSV without quoting
                return line.removesuffix("\n").split("\t")
            raise ValueError(f"{message}; {fix}")
        lines = itertools.chain([line], iter(self._read_line, ""))
        try:
            return next(csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise ValueError(f"{message}; {fix}") from None

    def _parse_regular_text(self, text: str, line_count: int) -> pa.Table | None:
        """Parse with Arrow, which is faster, unless a record needs the checks of `read_record`."""
        if '"' in text and f'{self._delimiter} "' in text:  # Arrow has no option to skip the space
            return None
        names, content = list(map(str, range(self._width))), text.encode()
        block_size = max(_MIN_BLOCK_BYTES, len(content) // 4)  # Arrow parses the blocks in parallel
        try:
            cells = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(block_size=block_size, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values='"' in text),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        parsed_line_count = cells.num_rows
        for column in cells.columns if '"' in text else ():
            if contains_character(column, "\n"):
                newline_counts = pc.count_substring(column, "\n")
                delimiter_counts = pc.count_substring(column.filter(pc.greater(newline_counts, 0)), self._delimiter)
                if pc.max(delimiter_counts).as_py() >= self._width - 1:  # the cell may have absorbed a row
                    return None
                parsed_line_count += pc.sum(newline_counts).as_py()
        # The counts differ if Arrow has dropped a blank line, or if the last quote is still open.
        if parsed_line_count != line_count:
            return None
        return None if (cells[-1][-1].as_py() or "").endswith("\n") else cells

    def _parse_buffer(self) -> RawChunk:
        rows: list[list[str]] = []
        skip_reasons = {}
        last_line = self._line_number + len(self._buffer)
        while self._line_number < last_line:
            first_line, row = self._line_number + 1, self.read_record()
            if len(row) != self._width:
                if "".join(row).strip(_BLANK_CHARACTERS):
                    raise ValueError(
                        f"line {first_line} has {len(row)} fields, and the header has {self._width}: "
                        f"{self._delimiter.join(row)!r:.60}"
                    )
                if len(row) <= 1:
                    skip_reasons[len(rows)] = BLANK_LINE
                row = [""] * self._width
            rows.append(row)
        columns = [pa.array([cell or None for cell in cells], pa.string()) for cells in zip(*rows, strict=True)]
        return RawChunk(pa.table(columns, list(map(str, range(self._width)))), skip_reasons)

    def _read_until_quote(self) -> str:
        lines = []
        for line in itertools.islice(self._file, SAMPLE_ROW_COUNT):
            lines.append(line)
            if line.count('"') % 2:
                break
        return "".join(lines)

    def _peek_line(self) -> str:
        if not self._buffer and (line := self._file.readline()):
            self._buffer.append(line)
        return self._buffer[0] if self._buffer else ""

    def _read_line(self) -> str:
        if not self._peek_line():
            return ""
        self._line_number += 1
        return self._buffer.popleft()

    def _is_followed_by_row(self, line: str) -> bool:
        """Return whether `line` and the next line are two complete rows if quotes are plain characters."""
        next_line = self._peek_line()
        cells, next_cells = line.split(self._delimiter), next_line.split(self._delimiter)
        if len(cells) != self._width or self._width < 2:
            return False
        if self._delimiter == "\t":
            return len(next_cells) == self._width or not next_line
        numeric, next_numeric = ([*map(is_number_like, row)] for row in (cells, next_cells))
        return any(numeric) and numeric == next_numeric and (self._width > 2 or '"' not in next_line)
