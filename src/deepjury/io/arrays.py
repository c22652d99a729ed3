"""Readers of array files: IDX, `.amat`, `.npz` and `.npy`."""

import math
import warnings
from pathlib import Path

import numpy as np

from deepjury.io.dataset import Dataset
from deepjury.io.files import open_binary, open_text
from deepjury.io.limits import check_free_memory

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_INPUT_KEYS, _LABEL_KEYS = ("x", "images", "data", "arr_0"), ("y", "labels", "target", "arr_1")


def read_idx(path: Path) -> np.ndarray:
    with open_binary(path) as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _IDX_TYPES or not 1 <= magic[3] <= 4:
            raise ValueError("it does not start with the IDX magic number")
        shape = np.frombuffer(file.read(4 * magic[3]), ">u4", magic[3]).tolist()
        dtype = np.dtype(_IDX_TYPES[magic[2]])
        size = math.prod(shape) * dtype.itemsize
        check_free_memory(2 * size, f"its array of shape {tuple(shape)}")
        content = bytearray()  # grown in chunks, so that an invalid header allocates nothing
        while chunk := file.read(min(2**24, size - len(content))):
            content += chunk
        if len(content) < size or file.read(1):
            found = f"{len(content):,}" if len(content) < size else "more"
            raise ValueError(f"its header declares {size:,} bytes of values, and it has {found}")
    return np.frombuffer(content, dtype).astype(dtype.newbyteorder("="), copy=False).reshape(shape)


def read_idx_images(path: Path) -> Dataset:
    """Read an IDX file of images, with the labels of the `labels-idx1` file in its directory."""
    images = read_idx(path)
    if images.ndim == 1:
        raise ValueError("it holds labels; give the file of images, and its labels are found beside it")
    labels_path = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
    has_labels = labels_path != path and labels_path.exists()
    return Dataset(images, read_idx(labels_path) if has_labels else None)


def read_amat(path: Path) -> Dataset:
    """Read space-separated rows that end in their label. A square number of values is a square image."""
    with open_text(path) as file, warnings.catch_warnings(action="ignore"):  # NumPy warns on an empty file
        table = np.loadtxt(file, np.float32, ndmin=2)
    if table.shape[1] < 2 or not len(table):
        raise ValueError("it needs rows of one or more values and a label")
    values, labels = table[:, :-1], table[:, -1]
    if not ((np.abs(labels) < 2**24) & (labels == np.rint(labels))).all():
        raise ValueError("the last value of each row must be an integer, the label")
    side = math.isqrt(values.shape[1])
    is_square = side >= 8 and side**2 == values.shape[1]
    return Dataset(values.reshape(-1, side, side) if is_square else values, labels.astype(np.int64))


def read_numpy(path: Path, part: str) -> Dataset:
    """Read an `.npy`, or an `.npz` of `X` and `y`, or of `x_train`, `y_train`, `x_test` and `y_test`."""
    content = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(content, np.ndarray):
        return Dataset(content)
    with content:
        input_key, label_key = (_find_key(content.files, names, part) for names in (_INPUT_KEYS, _LABEL_KEYS))
        if input_key is None:
            raise ValueError(f"it needs arrays named X and y; it has {', '.join(content.files) or 'none'}")
        return Dataset(content[input_key], content[label_key] if label_key else None)


def _find_key(keys: list[str], names: tuple[str, ...], part: str) -> str | None:
    spellings = {key.lower(): key for key in keys}
    candidates = (key for name in names for key in (f"{name}_{part}", f"{part}_{name}", name))
    return next((spellings[key] for key in candidates if key in spellings), None)
