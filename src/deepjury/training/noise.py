"""Training noise, read from precomputed buffers.

Sampling random numbers costs more than the matrix products that consume them, so they are sampled once.
In each step, each member reads the buffers from a random offset of its own.
"""

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from deepjury.rng import make_rng

MAX_NOISE_OFFSET = 2**18

Level = float | tuple[float, ...]
"""A noise level for all members, or one for each."""

#: Each function maps standard normal values and a level to one kind of noise.
_TRANSFORMS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "normal": lambda z, deviation: z * deviation,
    "uniform": lambda z, bound: torch.erf(z / math.sqrt(2)) * bound,
    "mask": lambda z, rate: z > ndtri(rate),
    "dropout": lambda z, rate: (z > ndtri(rate)) * (1 / (1 - rate)),
}


class PrecomputedNoise:
    """Returns (member, ...) noise. Call `set_offsets` at the start of each step."""

    def __init__(self, seed: int, device: torch.device, dtype: torch.dtype) -> None:
        self._seed, self._device, self._dtype = seed, device, dtype
        self._normal_values = torch.zeros(0)
        self._buffers: dict[Hashable, tuple[Tensor, Tensor]] = {}

    def set_offsets(self, offsets: Tensor) -> None:
        """Start reading at the (member,) `offsets`, each below `MAX_NOISE_OFFSET`."""
        self._offsets, self._read_count = offsets, 0

    def sample_values(
        self, kind: str, shape: Sequence[int], level: Level = 1.0, dtype: torch.dtype | None = None
    ) -> Tensor:
        """Return noise of one of the kinds in `_TRANSFORMS`."""
        size, key = math.prod(shape[1:]), (kind, level, dtype or self._dtype)
        start, self._read_count = self._read_count, self._read_count + size
        if key not in self._buffers or self._buffers[key][0].shape[1] < MAX_NOISE_OFFSET + self._read_count:
            self._buffers[key] = self._build_buffer(*key)
        buffer, level_indices = self._buffers[key]
        return buffer[:, start:].unfold(1, size, 1)[level_indices, self._offsets].view(shape)

    def corrupt_inputs(self, x: Tensor, kind: str, level: Level) -> Tensor:
        """Apply one of the kinds of `Noise.kind`."""
        if not level:
            return x
        if kind == "gaussian":
            return x + self.sample_values("normal", x.shape, level)
        mask = self.sample_values("mask", x.shape, level)
        return x * mask if kind == "masking" else torch.where(mask > 0, x, self.sample_values("mask", x.shape, 0.5))

    def apply_dropout(self, x: Tensor, rate: Level) -> Tensor:
        return x * self.sample_values("dropout", x.shape, rate) if rate else x

    def _build_buffer(self, kind: str, level: Level, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Return a (distinct level, value) buffer, and each member's index on its first axis."""
        # A longer buffer starts with the values of a shorter one, so growing it changes no earlier read.
        if len(self._normal_values) < MAX_NOISE_OFFSET + self._read_count:
            length = MAX_NOISE_OFFSET + 2 * self._read_count
            self._normal_values = torch.from_numpy(make_rng(self._seed, "noise").standard_normal(length, np.float32))
        levels, level_indices = np.unique(np.ravel(level), return_inverse=True)
        buffer = torch.stack([_TRANSFORMS[kind](self._normal_values, value) for value in levels.tolist()])
        return buffer.to(self._device, dtype), torch.from_numpy(level_indices).to(self._device)
