"""The reader of image files: a directory or a ZIP archive with a subdirectory for each class."""

import functools
import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from deepjury.io.cells import TEXT_DTYPE
from deepjury.io.dataset import Dataset
from deepjury.io.image_decoding import decode_image, read_image_header
from deepjury.io.image_file import ImageFile
from deepjury.io.image_files import format_path, get_labels, list_images
from deepjury.io.labels import unify_labels
from deepjury.io.limits import check_free_memory
from deepjury.io.options import POSITIONAL_ATTRIBUTE

_MAX_DEFAULT_SIDE = 128
_CHUNK_VALUES = 2**25
_MIN_THREADED_FILE_BYTES = 2**13
#: Images of different depths are on one scale if their largest values are within this factor.
_MAX_SCALE_RATIO = 3
#: By the number of channels. Smaller images, such as digits, train from scratch.
_MIN_PHOTOGRAPH_SIDES = {1: 96, 3: 32}

LazyDecoding = Literal["never", "photographs", "always"]
"""Which images are returned as a column of `ImageFile` objects, for a backbone, instead of as pixels."""


def read_images(
    source: Path,
    shape: tuple[int, ...] | None,
    labelled: bool,
    is_training: bool,
    stream: bool,
    lazy: LazyDecoding = "never",
) -> Iterator[Dataset]:
    """Read images at `shape`, or at their median size. An image outside any subdirectory has no label."""
    with list_images(source, labelled) as listing:
        paths, labels = listing.paths, None
        if labelled:
            labels = pd.Series(get_labels(paths), dtype=TEXT_DTYPE)
            if labels.isna().all():
                raise ValueError("it has no labels: put each class in a subdirectory")
            labels = unify_labels(labels) if is_training else labels
        files, is_lazy = list(map(listing.get_file, paths)), lazy == "always"
        if shape is None or len(shape) == 2:
            median_shape = _read_median_shape(files)
            is_lazy |= lazy == "photographs" and may_be_photographs(median_shape)
            shape = (*shape, median_shape[2]) if shape else limit_default_shape(median_shape)
        if len(shape) != 3 or shape[2] not in (1, 3):
            expected = f"{shape[2]} channels" if len(shape) == 3 else "rows of a table"
            raise ValueError(f"it holds images, and the model takes {expected}")
        chunk_size = max(1, _CHUNK_VALUES // math.prod(shape)) if stream else len(paths)
        for start in range(0, len(paths), chunk_size):
            rows = slice(start, start + chunk_size)
            yield Dataset(
                _list_as_frame(files[rows], start) if is_lazy else decode_images(files[rows], shape),
                None if labels is None else labels.iloc[rows],
                pd.Series(map(format_path, paths[rows]), name="file"),
                () if start else listing.notes,
            )


def compute_median_shape(shapes: np.ndarray) -> tuple[int, int, int]:
    """Return the median size of (image, 3) `shapes`, with one channel if no image has more."""
    height, width = np.rint(np.median(shapes[:, :2], axis=0)).astype(int).tolist()
    return height, width, int(shapes[:, 2].max())


def limit_default_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Return the shape at which networks train from scratch on images of `shape`."""
    size = np.array(shape[:2])
    height, width = np.rint(size * min(1, _MAX_DEFAULT_SIDE / size.max())).clip(1).astype(int).tolist()
    return height, width, shape[2]


def may_be_photographs(shape: tuple[int, ...]) -> bool:
    """Whether images of `shape` are large enough that a pretrained backbone is considered."""
    return min(shape[:2]) >= _MIN_PHOTOGRAPH_SIDES.get(shape[2], math.inf)


def _read_median_shape(files: list[ImageFile]) -> tuple[int, int, int]:
    headers = (file.read_with(read_image_header) for file in files)
    return compute_median_shape(np.array([(*size, 3 if has_colour else 1) for *size, has_colour in headers]))


def _list_as_frame(files: list[ImageFile], start: int) -> pd.DataFrame:
    frame = pd.DataFrame({"image": pd.Series(files, range(start + 1, start + 1 + len(files)), object)})
    frame.attrs[POSITIONAL_ATTRIBUTE] = True
    return frame


def decode_images(files: list[ImageFile], shape: tuple[int, ...]) -> np.ndarray:
    """Return (row, height, width, channel) pixels: uint8, or float32 if an image has more than 8 bits."""
    description = f"{len(files):,} images of shape {shape}"
    check_free_memory(len(files) * math.prod(shape), description)
    pixels = np.empty((len(files), *shape), np.uint8)
    decode = functools.partial(ImageFile.read_with, read=functools.partial(decode_image, shape=shape))
    # Pillow decodes without the GIL, but on small files the threads would only contend for it.
    sample = files[:: 1 + len(files) // 32]
    sizes = [file.read_with(lambda stream: stream.seek(0, os.SEEK_END)) for file in sample]
    depths = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = (pool.map if np.mean(sizes) > _MIN_THREADED_FILE_BYTES else map)(decode, files)
        for index, (values, depth) in enumerate(results):
            if values.dtype != np.uint8 and pixels.dtype == np.uint8:
                check_free_memory(4 * pixels.size, description)
                pixels = pixels.astype(np.float32)
            pixels[index] = values
            depths.append(depth)
    _check_common_scale(pixels, files, depths)
    return pixels


def _check_common_scale(pixels: np.ndarray, files: list[ImageFile], depths: list[str]) -> None:
    """Raise an error if, for example, 12-bit values in 16-bit files lie beside 8-bit images."""
    if len(set(depths)) == 1:
        return
    maxima = pd.Series(pixels.max((1, 2, 3))).groupby(np.array(depths)).max()
    if maxima.max() > _MAX_SCALE_RATIO * maxima.min() > 0:
        ranges = [
            f"{depth} images such as {files[depths.index(depth)].name} reach {maximum:g}"
            for depth, maximum in maxima.items()
        ]
        raise ValueError(f"the images are on different scales: {', and '.join(ranges)}; save them at one depth")
