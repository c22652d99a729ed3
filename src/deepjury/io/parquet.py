"""The reader of a Parquet file, or of a directory of them with optional Hive partitions."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet

from deepjury.io.files import PARQUET_SUFFIXES
from deepjury.io.raw_table import RawChunk, RawTable

_CHUNK_CELLS = 2**21


def find_parquet_files(path: Path) -> list[Path]:
    """Return the data files of a Parquet file or directory, with part-2 before part-10."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in path.rglob("*")
        if (file.suffix.lower() in PARQUET_SUFFIXES or path.suffix.lower() in PARQUET_SUFFIXES)
        and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
        and file.is_file()
    ]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def read_parquet(path: Path) -> RawTable:
    files = find_parquet_files(path)
    if not files:
        raise ValueError("it holds no Parquet file")
    schema = pa.unify_schemas([_read_schema(file) for file in files], promote_options="permissive")
    # pandas stores its index after the columns. A named index comes first, as in the frame's CSV.
    index_names = [n for n in (schema.pandas_metadata or {}).get("index_columns", []) if n in schema.names]
    names = [n for n in dict.fromkeys([*index_names, *schema.names]) if not n.startswith("__index_level_")]
    partition_names = [name for name in _get_partition_values(path, files[0]) if name not in names]
    fields = [schema.field(name) for name in names] + [pa.field(n, pa.string()) for n in partition_names]
    return RawTable(
        [*names, *partition_names],
        _read_chunks(path, files, pa.schema(fields)),
        is_untyped=False,
        column_errors={
            index: f"has the type {field.type}, and a cell must hold one value; exclude it with --ignore"
            for index, field in enumerate(fields)
            if pa.types.is_nested(field.type)
        },
        has_column_order=not partition_names,
    )


def _open_parquet(file: object) -> pyarrow.parquet.ParquetFile:
    # In nanoseconds, the default unit, Spark's INT96 timestamps after the year 2262 would overflow.
    return pyarrow.parquet.ParquetFile(file, coerce_int96_timestamp_unit="us", pre_buffer=False)


def _read_schema(path: Path) -> pa.Schema:
    with path.open("rb") as file:
        return _open_parquet(file).schema_arrow


def _get_partition_values(root: Path, path: Path) -> dict[str, str | None]:
    pairs = (unquote(part).split("=", 1) for part in path.relative_to(root).parts[:-1] if "=" in part)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def _read_chunks(root: Path, files: list[Path], schema: pa.Schema) -> Iterator[RawChunk]:
    for path in files:
        constants = _get_partition_values(root, path)
        with path.open("rb") as file:
            for batch in _open_parquet(file).iter_batches(max(1, _CHUNK_CELLS // len(schema))):
                stored_names = set(batch.schema.names)
                columns = [
                    batch[field.name]
                    if field.name in stored_names
                    else pa.repeat(pa.scalar(constants.get(field.name), field.type), len(batch))
                    for field in schema
                ]
                yield RawChunk(pa.table(columns, schema.names).cast(schema))
