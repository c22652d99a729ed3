"""Convolution of small feature maps with Winograd's minimal filtering (Lavin and Gray, 2016).

A convolution is a product of polynomials. Evaluating a tile and a kernel at as many points as the product has
coefficients, and interpolating, takes 81 multiplications for a 7 × 7 map and a 3 × 3 kernel instead of 441.
With the positions on the leading axes, every step is a matrix product without a copy.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

MAX_POINTS = 10  # for each axis of a tile; the rounding error is then about 4e-5, and grows quickly with more
# Outside these limits, the transforms cost more than they save.
KERNEL_SIZES, MAX_SIDE, MIN_CHANNELS, MIN_ROWS = (3, 5), 16, 32, 32


class Transforms(NamedTuple):
    """The matrices of one axis. Its points are those of all its tiles."""

    input: Tensor
    """(point, position)"""
    kernel: Tensor
    """(point, tap)"""
    output: Tensor
    """(position, point)"""


def should_use_winograd(x: Tensor, weight: Tensor) -> bool:
    """Whether `x` is a float32 batch of one member on a CPU, and has a shape for which this is faster."""
    if not x.is_cpu or torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting():
        return False
    # The transforms amplify rounding errors, so they need full float32 products.
    if torch.backends.mkldnn.matmul.fp32_precision not in ("none", "ieee"):  # type: ignore[attr-defined]
        return False
    member_count, row_count, height, width, _ = x.shape
    is_supported = weight.shape[1] in KERNEL_SIZES and min(weight.shape[3:]) >= MIN_CHANNELS
    return member_count == 1 and row_count >= MIN_ROWS and max(height, width) <= MAX_SIDE and is_supported


def convolve_maps(maps: Tensor, kernels: Tensor) -> Tensor:
    """Apply (side, side, input, unit) `kernels` to (height, width, row, input) `maps`, with zero padding."""
    vertical, horizontal = (_build_transforms(side, len(kernels)) for side in maps.shape[:2])
    values = _transform_axes(maps, vertical.input, horizontal.input)
    weights = _transform_axes(kernels, vertical.kernel, horizontal.kernel)
    return _transform_axes(values @ weights, vertical.output, horizontal.output)


def _transform_axes(x: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
    """Multiply the first axis of `x` by `vertical`, and the second by `horizontal`."""
    product = (vertical @ x.flatten(1)).view(len(vertical), x.shape[1], -1)
    return torch.bmm(horizontal.expand(len(vertical), -1, -1), product).unflatten(2, x.shape[2:])


@cache
def _build_transforms(side: int, kernel_size: int) -> Transforms:
    tile_count = math.ceil(side / (MAX_POINTS - kernel_size + 1))
    tile_size = math.ceil(side / tile_count)
    point_count = tile_size + kernel_size - 1
    # Evenly spaced points of the projective line are far better conditioned than the customary small integers.
    angles = np.pi * np.arange(point_count)[:, None] / point_count

    def build_vandermonde(term_count: int) -> np.ndarray:
        return np.cos(angles) ** np.arange(term_count)[::-1] * np.sin(angles) ** np.arange(term_count)

    # Each tile reads `point_count` positions of the padded axis.
    positions = (tile_size * np.arange(tile_count)[:, None] + np.arange(point_count))[..., None] - kernel_size // 2
    matrices = (
        np.vstack(np.linalg.inv(build_vandermonde(point_count)).T @ (positions == np.arange(side))),
        np.tile(build_vandermonde(kernel_size), (tile_count, 1)),
        np.kron(np.eye(tile_count), build_vandermonde(tile_size).T)[:side],
    )
    return Transforms(*(torch.tensor(matrix, dtype=torch.float32) for matrix in matrices))
