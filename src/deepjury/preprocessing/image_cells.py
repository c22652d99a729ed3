"""Images of any size as the cells of a column: files, Pillow images or arrays."""

import hashlib
import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, BinaryIO, Self

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from deepjury.io.image_decoding import decode_image, flatten_transparency, read_image_header
from deepjury.io.image_file import ImageFile
from deepjury.io.image_files import is_image_name
from deepjury.io.images import decode_images

BYTE_RANGE = (0.0, 255.0)
MAX_ASPECT_RATIO = 8  # a more elongated file is decoded with a shorter short side


@dataclass(frozen=True, eq=False)
class ImageCell:
    source: ImageFile | np.ndarray
    """A file, or (height, width, channel) values."""
    digest: bytes
    """The hash of the content."""
    value_range: tuple[float, float] = BYTE_RANGE
    """The values of black and white."""

    @classmethod
    def from_array(cls, values: np.ndarray, value_range: tuple[float, float] = BYTE_RANGE) -> Self:
        values = np.atleast_3d(values)
        if values.ndim != 3 or values.shape[2] not in (1, 3) or not values.size:
            raise ValueError(f"a backbone takes images of shape (height, width, 1 or 3); got {values.shape}")
        return cls(values, hashlib.sha256(repr(values.shape).encode() + values.tobytes()).digest(), value_range)

    @classmethod
    def from_file(cls, file: ImageFile) -> Self:
        return cls(file, file.read_with(_hash_image_file))

    def read_shape(self) -> tuple[int, int, int]:
        if isinstance(self.source, np.ndarray):
            return self.source.shape
        height, width, has_colour = self.source.read_with(read_image_header)
        return height, width, 3 if has_colour else 1

    def load_pixels(self, max_short_side: int) -> np.ndarray:
        """Return (height, width, channel) float32 values from 0 to 1. A large file is decoded at a reduced size."""
        values, (low, high) = self.source, self.value_range
        if isinstance(values, ImageFile):
            shape = reduce_shape(self.read_shape(), max_short_side)
            values = values.read_with(partial(decode_image, shape=shape))[0]
            if values.dtype != np.uint8:  # such a file seldom uses the range of its type
                low, high = float(values.min()), max(float(values.max()), float(values.min()) + 1e-6)
        return (np.nan_to_num(values.astype(np.float32), nan=low).clip(low, high) - low) / (high - low)


def reduce_shape(shape: tuple[int, ...], max_short_side: int) -> tuple[int, int, int]:
    """Return `shape` with the same aspect ratio, and a short side of at most `max_short_side`."""
    height, width, channel_count = shape
    factor = min(1, max_short_side / min(height, width), MAX_ASPECT_RATIO * max_short_side / max(height, width))
    return max(1, round(factor * height)), max(1, round(factor * width)), channel_count


def is_image_value(value: Any) -> bool:
    """Whether a cell is an image by its type. A string is one only in a column that is declared as images."""
    if isinstance(value, os.PathLike):
        return is_image_name(os.fspath(value))
    return isinstance(value, ImageFile | Image.Image) or (isinstance(value, np.ndarray) and value.ndim in (2, 3))


def is_image_column(cells: pd.Series) -> bool:
    return cells.dtype == object and is_image_value(next(iter(cells.dropna()), None))


def is_image_list(X: Any) -> bool:
    """Whether `X` is a frame whose only column holds images."""
    return isinstance(X, pd.DataFrame) and X.shape[1] == 1 and is_image_column(X.iloc[:, 0])


def parse_image_column(cells: pd.Series) -> np.ndarray:
    """Return an `ImageCell` for each cell. The error for a missing or damaged image names its row."""
    parsed = np.empty(len(cells), object)
    for index, (row, value) in enumerate(cells.items()):
        location = f"in row {row} of column {cells.name!r}"
        if isinstance(value, str | os.PathLike) and str(value).strip():
            value = ImageFile.from_path(value, str(value))
        if isinstance(value, Image.Image):
            value = _convert_pillow_image(value, location)
        if isinstance(value, ImageFile):
            parsed[index] = ImageCell.from_file(replace(value, name=f"{value.name} {location}"))
        elif isinstance(value, np.ndarray) and value.dtype == np.uint8:
            parsed[index] = ImageCell.from_array(value)
        else:
            actual = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else f"{value!r:.60}"
            raise ValueError(
                f"there is no image {location}: expected a path, a Pillow image or uint8 array; got {actual}"
            )
    return parsed


def stack_images(cells: pd.Series, shape: tuple[int, ...]) -> np.ndarray:
    """Return the (row, *shape) pixels of a column of images, for networks that train from scratch."""
    sources = [cell.source for cell in parse_image_column(cells)]
    if all(isinstance(source, ImageFile) for source in sources):
        return decode_images(sources, shape)
    if not all(isinstance(source, np.ndarray) for source in sources):
        raise ValueError(f"column {cells.name!r} mixes paths with images in memory; use only one of them")
    mode = "L" if shape[2] == 1 else "RGB"
    images = (Image.fromarray(source[..., 0] if source.shape[2] == 1 else source).convert(mode) for source in sources)
    resized = [np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)) for image in images]
    return np.stack(resized).reshape(-1, *shape)


def _convert_pillow_image(image: Image.Image, location: str) -> np.ndarray:
    if image.mode == "F" or image.mode.startswith("I"):
        raise ValueError(f"the Pillow image {location} has mode {image.mode}, with more than 8 bits; pass its path")
    mode, image = "L" if Image.getmodebase(image.mode) == "L" else "RGB", ImageOps.exif_transpose(image)
    return np.asarray(
        (flatten_transparency(image.convert("RGBA")) if image.has_transparency_data else image).convert(mode)
    )


def _hash_image_file(file: BinaryIO) -> bytes:
    read_image_header(file)  # reports a file that is not an image before any time is spent on embedding
    file.seek(0)
    return hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
