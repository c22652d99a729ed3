"""Label switching: a fixed random fraction of each learner's targets is changed."""

import numpy as np
from torch import Tensor

from deepjury.rng import make_rng

MAX_OFFSET = 2**20


def make_shift_buffer(row_count: int, switch_rate: float, outcome_count: int, seed: int) -> np.ndarray:
    """Return random target shifts: 0, or with probability `switch_rate` one of 1..outcome_count-1.

    A learner reads the shift of row r at `offset + r`, with an offset of its own. That fixes its switched
    targets without storing a (member, row, dichotomy) array.
    """
    rng = make_rng(seed, "switch-tape")
    length = MAX_OFFSET + row_count
    return rng.integers(1, outcome_count, length, np.int16) * (rng.random(length, np.float32) < switch_rate)


def sample_offsets(seed: int, member_index: int, learner_count: int) -> np.ndarray:
    """Return the buffer offset of each of a member's learners."""
    return make_rng(seed, "switch-starts", member_index).integers(MAX_OFFSET, size=learner_count)


def gather_shifts(buffer: Tensor, offsets: Tensor, row_indices: Tensor) -> Tensor:
    """Return (member, row, learner) shifts for (member, learner) offsets and (member, row) indices."""
    return buffer[offsets[:, None, :] + row_indices[:, :, None]]
