"""File suffixes, compressed input and atomic output."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TextIO

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".tga"),
)
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def get_content_suffix(path: Path) -> str:
    """Return the lower-case suffix of the content: ".csv" for DATA.CSV.GZ."""
    return (path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path).suffix.lower()


def open_binary(path: Path) -> BinaryIO:
    """Open a file for reading, and decompress it if its suffix says so."""
    return _DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rb")


def open_text(path: Path, encoding: str | None = None) -> TextIO:
    """Open a possibly compressed text file, with every line ending translated to a line feed."""
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown; examples are cp1252 and utf-16") from None
    return io.TextIOWrapper(open_binary(path), encoding or "utf-8-sig")


@contextlib.contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to. Once it is on disk, it replaces `path` and keeps its mode."""
    check_writable(Path(path))
    destination = Path(path).resolve()
    temporary_path = destination.with_name(f".part-{secrets.token_hex(4)}-{destination.name[-50:]}")
    try:
        if destination.exists():
            temporary_path.touch(0o600)  # the content of a private file stays private while it is written
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        if destination.exists():
            with contextlib.suppress(AttributeError, OSError):  # Windows, or a group that the user is not in
                os.chown(temporary_path, -1, destination.stat().st_gid)
            shutil.copymode(destination, temporary_path)
        temporary_path.replace(destination)
    finally:
        temporary_path.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Raise an error if `write_atomically` would fail on `path`, before its content is computed."""
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot write {path}: it is {'a directory' if path.is_dir() else 'not a regular file'}")
    directory = path.resolve().parent
    if not directory.is_dir():
        raise ValueError(f"cannot write {path}: the directory {directory} does not exist")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise ValueError(f"cannot write {path}: the directory {directory} is not writable")
