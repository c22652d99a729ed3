"""Independent random number generators, each a pure function of the seed and a purpose."""

import numbers
import secrets
import zlib
from typing import Any

import numpy as np


def make_rng(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """Return the generator for one purpose, such as `make_rng(seed, "bootstrap", member_index)`.

    No generator is shared, so a member does not depend on the other members of its block, on the worker
    count, or on where a run was interrupted. Changing a `purpose` string changes results.
    """
    spawn_key = (zlib.crc32(purpose.encode()), *indices)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))


def derive_seed(seed: int, purpose: str, *indices: int) -> int:
    """Return a 31-bit seed for a library that takes an integer instead of a generator."""
    return int(make_rng(seed, purpose, *indices).integers(2**31))


def resolve_seed(random_state: Any) -> int:
    """Convert `random_state` to a seed. None uses system entropy, not NumPy's global generator."""
    if random_state is None:
        return secrets.randbits(32)
    if isinstance(random_state, numbers.Integral) and int(random_state) >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int(random_state.random() * 2**32)
    raise ValueError(f"random_state must be None, an integer from 0 or a NumPy generator; got {random_state!r:.80}")
