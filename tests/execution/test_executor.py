"""The division of a workload into blocks."""

import numpy as np
import pytest

from deepjury.execution.executor import split_into_blocks


@pytest.mark.parametrize("seed", range(20))
def test_blocks_are_ordered_and_balanced_between_workers(seed):
    count, size, workers = np.random.default_rng(seed).integers(1, (60, 9, 5)).tolist()
    blocks = split_into_blocks(count, size, workers)
    assert [index for block in blocks for index in block] == list(range(count))
    assert all(0 < len(block) <= size for block in blocks)
    assert np.ptp([sum(map(len, blocks[worker::workers])) for worker in range(workers)]) <= 1
