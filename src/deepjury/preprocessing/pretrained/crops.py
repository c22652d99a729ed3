"""Square crops of an image that keep its aspect ratio.

Resizing is linear, so a crop is two matrix products. ONNX then reproduces it exactly, on any runtime.
"""

from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor


def compute_mirrored_centre(images: Tensor, size: int) -> Tensor:
    """Return the largest central square of (..., height, width) `images`, mirrored, at `size` × `size`."""
    return _resample_square(images, size, min(images.shape[-2:])).flip(-1)


def compute_padded_frame(images: Tensor, size: int) -> Tensor:
    """Return the whole of each image, padded with zeros to `size` × `size`."""
    return _resample_square(images, size, max(images.shape[-2:]))


def _resample_square(images: Tensor, size: int, source_side: int) -> Tensor:
    rows, columns = (
        torch.tensor(_build_resampling_matrix(int(length), int(source_side), size), device=images.device)
        for length in images.shape[-2:]
    )
    return rows @ images @ columns.T


@lru_cache(maxsize=32)
def _build_resampling_matrix(length: int, source_side: int, size: int) -> np.ndarray:
    """Return the (size, length) bicubic weights that map the central `source_side` pixels of an axis to `size`."""
    visible_length = min(length, source_side)
    count, start = max(1, round(size * visible_length / source_side)), (length - visible_length) / 2
    identity = Image.fromarray(np.eye(length, dtype=np.float32))
    weights = identity.resize((length, count), Image.Resampling.BICUBIC, (0, start, length, start + visible_length))
    return np.pad(np.asarray(weights), (((size - count) // 2, (size - count + 1) // 2), (0, 0)))
