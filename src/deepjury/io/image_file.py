"""A reference to one image file, which is decoded only when its pixels are needed."""

import io
import os
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, Self, TypeVar

from PIL import Image

_DECODE_ERRORS = (
    *(OSError, SyntaxError, ValueError, RuntimeError, EOFError),
    *(Image.DecompressionBombError, zipfile.BadZipFile, zlib.error),
)

T = TypeVar("T")


@dataclass(frozen=True)
class ImageFile:
    path: str
    """That of the image, or of the ZIP archive that contains it."""
    name: str
    """The name in messages."""
    member: str | None = None
    """The image's name within the archive."""
    version: tuple[int, int] | None = None
    """The modification time and the size of `path`, so that no cache outlives a change of the file."""

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], name: str, member: str | None = None) -> Self:
        status = os.stat(path) if os.path.isfile(path) else None  # noqa: PTH113, PTH116
        return cls(str(Path(path).absolute()), name, member, status and (status.st_mtime_ns, status.st_size))

    def read_with(self, read: Callable[[BinaryIO], T]) -> T:
        """Return `read(file)`. Any failure is a `ValueError` that names the image."""
        try:
            if self.version is None:
                raise ValueError(f"there is no file {self.path}")
            if self.member is not None:
                return read(io.BytesIO(_open_archive(self.path, self.version, os.getpid()).read(self.member)))
            with Path(self.path).open("rb") as file:
                return read(file)
        except _DECODE_ERRORS as error:
            cause = "unknown format" if isinstance(error, Image.UnidentifiedImageError) else error
            raise ValueError(f"the image {self.name} cannot be read ({cause})") from None


@lru_cache(maxsize=2)
def _open_archive(path: str, version: tuple[int, int], process_id: int) -> zipfile.ZipFile:
    """Opening reads the whole index. A forked process must not share the parent's file position."""
    return zipfile.ZipFile(path)
