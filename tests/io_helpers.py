"""Writers of input files, and a short way to read them."""

import struct
import zlib

import numpy as np

from deepjury.io.options import ColumnRoles, ReadOptions
from deepjury.io.sources import Source


def read_path(path, labelled=True, **settings):
    """Read `path`. `settings` are fields of `ReadOptions` or of `ColumnRoles`."""
    options = {name: settings.pop(name) for name in vars(ReadOptions()) if name in settings}
    return Source(str(path), "train", labelled, ColumnRoles(**settings), ReadOptions(**options)).read()


def write_and_read(path, content, **settings):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_path(path, **settings)


def encode_idx(array):
    return struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def encode_amat(X, y):
    rows = [(*image.ravel(), label) for image, label in zip(X, y, strict=True)]
    return "".join("  " + " ".join(f"{value:.7e}" for value in row) + " \r\n" for row in rows)


def encode_rgb16_png(pixels):
    """Pillow cannot write 16-bit colour."""
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 16, 2, 0, 0, 0)
    content = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    chunks = (b"IHDR" + header, b"IDAT" + content, b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
