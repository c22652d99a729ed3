"""The entry point for everything that the command line calls DATA."""

import csv
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from deepjury.io import arrays
from deepjury.io.dataset import Dataset
from deepjury.io.files import TABLE_SUFFIXES, get_content_suffix
from deepjury.io.image_files import is_image_name
from deepjury.io.images import LazyDecoding, read_images
from deepjury.io.named_datasets import NAMES, get_data_directory, load_named
from deepjury.io.options import FORMAT_ATTRIBUTE, POSITIONAL_ATTRIBUTE, ColumnRoles, ExpectedTable, ReadOptions
from deepjury.io.parquet import find_parquet_files
from deepjury.io.tables import read_table

_READ_ERRORS = (
    *(ValueError, OSError, EOFError, KeyError),
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile, csv.Error, pa.ArrowException),
)


@dataclass(frozen=True)
class Source:
    """A path or the name of a data set, and how to read it."""

    location: str
    part: str = "train"
    labelled: bool = True
    roles: ColumnRoles = field(default_factory=ColumnRoles)
    options: ReadOptions = field(default_factory=ReadOptions)
    expected: ExpectedTable = field(default_factory=ExpectedTable)
    image_shape: tuple[int, ...] | None = None
    lazy_decoding: LazyDecoding = "never"

    def read(self) -> Dataset:
        [dataset] = self.read_chunks(stream=False)
        return dataset

    def match_dataset(self, training_set: Dataset) -> "Source":
        """Return a source that reads further rows as this one read `training_set`."""
        X = training_set.X
        if not isinstance(X, pd.DataFrame):
            return replace(self, image_shape=X.shape[1:], lazy_decoding="never") if X.ndim == 4 else self
        if X.attrs.get(POSITIONAL_ATTRIBUTE):  # a list of image files
            return replace(self, lazy_decoding="always")
        text_names = tuple(name for name, dtype in X.dtypes.items() if dtype.kind == "O")
        return replace(
            self,
            roles=ColumnRoles(target=getattr(training_set.y, "name", None), images=self.roles.images),
            expected=ExpectedTable(tuple(X), text_names, X.attrs.get(FORMAT_ATTRIBUTE)),
        )

    def read_chunks(self, stream: bool = True) -> Iterator[Dataset]:
        """Yield the rows in order. If `stream`, tables and images come in chunks of bounded size."""
        path = Path(self.location)
        if self.location in NAMES:
            if path.exists() and path.resolve() != (get_data_directory() / path).resolve():
                raise ValueError(
                    f"{path} is both a named set and a path here; write ./{path} for the path, or rename it"
                )
            self._check_no_roles()
            yield load_named(self.location, self.part)
            return
        if not path.exists():
            raise FileNotFoundError(f"{path} is neither a file, a directory, nor a named set ({', '.join(NAMES)})")
        try:
            for chunk in self._read_path(path, stream):
                if self.labelled and chunk.y is None:
                    raise ValueError("it has no labels")
                yield chunk
        except UnicodeError as error:
            raise ValueError(
                f"cannot read {path}: it is not {self.options.encoding or 'UTF-8'} text; give its encoding "
                "with --encoding, such as cp1252 or utf-16"
            ) from error
        except _READ_ERRORS as error:
            cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
            raise ValueError(f"cannot read {path}: {cause}") from error

    def _read_path(self, path: Path, stream: bool) -> Iterator[Dataset]:
        suffix = get_content_suffix(path)
        if _is_parquet_directory(path) if path.is_dir() else suffix in TABLE_SUFFIXES:
            yield from read_table(path, self.roles, self.options, self.expected, self.labelled, stream)
            return
        self._check_no_roles()
        if path.is_dir() or suffix == ".zip" or is_image_name(path.name):
            yield from read_images(
                path, self.image_shape, self.labelled, self.part == "train", stream, self.lazy_decoding
            )
        elif suffix in (".npz", ".npy"):
            yield arrays.read_numpy(path, self.part)
        elif suffix == ".amat":
            yield arrays.read_amat(path)
        elif re.search("idx|ubyte", path.name.lower()):
            yield arrays.read_idx_images(path)
        else:
            raise ValueError(
                "its name should end in .csv, .tsv, .xlsx, .parquet, .zip, .npz, .npy, .amat or idx3-ubyte"
            )

    def _check_no_roles(self) -> None:
        if names := replace(
            self.roles, target=None, images=() if self.lazy_decoding == "always" else self.roles.images
        ).get_names():
            raise ValueError(f"{self.location} is not a table, so it has no column {names[0]!r}")


def _is_parquet_directory(path: Path) -> bool:
    return not any(is_image_name(file.name) for file in path.rglob("*")) and bool(find_parquet_files(path))
