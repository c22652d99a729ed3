"""Evaluation of a forest for many rows at once.

Following one path for each row and tree costs several random memory accesses per level. Evaluating every split for a
whole batch, from the leaves up, takes more operations, but they are contiguous and on bytes, so they vectorise.
"""

import itertools
from typing import NamedTuple

import numpy as np

from deepjury.nn.stacked_model import StateDict

MIN_BATCH_ROWS, MAX_BATCH_ROWS = 24, 512
TILE_NODES = 4096  # a tile's state for a full batch fits the cache
MAX_TREE_NODES = 256  # a node's index within its tree is one byte


class _Tile(NamedTuple):
    """The nodes of consecutive iterations, sorted by their height above the leaves."""

    leaf_indices: np.ndarray
    """(leaf, 1) the index of each leaf within its tree."""
    levels: list[np.ndarray]
    """For each height, (3, split): the position of the left and the right child, and the index of the condition."""
    root_positions: np.ndarray
    roots: np.ndarray


class BatchedForest:
    """Built from the tensors of `nn.forest`."""

    def __init__(self, forest: StateDict, depth: int) -> None:
        roots, children, self._values = (forest[name].numpy() for name in ("roots", "children", "values"))
        self._output_shape, node_indices = roots.shape[1:], np.arange(len(children))
        is_split, heights = children[:, 0] != node_indices, np.zeros(len(children), np.int8)
        for _ in range(depth):
            heights = is_split * (1 + np.maximum(heights[children[:, 0]], heights[children[:, 1]]))

        # Many splits share a condition: a feature and a threshold. Complex numbers sort by both.
        pairs = forest["features"].numpy() + 1j * forest["thresholds"].numpy()
        condition_indices = np.zeros(len(children), np.int64)
        conditions, condition_indices[is_split] = np.unique(pairs[is_split], return_inverse=True)
        self._thresholds = np.ascontiguousarray(conditions.imag)[:, None]
        self._features, starts = np.unique(conditions.real.astype(np.int64), return_index=True)
        self._feature_slices = [slice(*bounds) for bounds in itertools.pairwise([*starts, len(conditions)])]

        local_indices = node_indices - np.repeat(roots, np.diff(roots.ravel(), append=len(children)))
        tile_roots = np.array_split(roots, np.clip(len(children) // TILE_NODES, 1, len(roots)))
        bounds = [*(part[0, 0, 0] for part in tile_roots), len(children)]
        self._tiles, positions = [], np.zeros(len(children), np.int64)
        for part, (start, stop) in zip(tile_roots, itertools.pairwise(bounds), strict=True):
            order = start + heights[start:stop].argsort(kind="stable")
            positions[order] = np.arange(len(order))
            leaves, *levels = np.split(order, np.flatnonzero(np.diff(heights[order])) + 1)
            arrays = [np.vstack([positions[children[nodes]].T, condition_indices[nodes]]) for nodes in levels]
            leaf_indices = local_indices[leaves, None].astype(np.uint8)
            self._tiles.append(
                _Tile(leaf_indices, arrays, positions[part.ravel()], part.reshape(-1, 1).astype(np.intp))
            )

    def evaluate_batch(self, features: np.ndarray) -> np.ndarray:
        """Return (member, row, output) sums of leaf values for the (row, feature) result of `select_features`."""
        row_count = len(features)
        goes_right = np.empty((len(self._thresholds), row_count), bool)
        for values, indices in zip(features.T[self._features], self._feature_slices, strict=True):
            np.greater(values, self._thresholds[indices], out=goes_right[indices])
        totals = np.zeros((*self._output_shape, row_count), np.float32)
        for tile in self._tiles:
            # For each node and row: the index of the leaf that the row reaches from that node.
            position = len(tile.leaf_indices)
            reached_leaves = np.empty((position + sum(level.shape[1] for level in tile.levels), row_count), np.uint8)
            reached_leaves[:position] = tile.leaf_indices
            for left_positions, right_positions, conditions in tile.levels:
                left, difference = reached_leaves.take(left_positions, 0), reached_leaves.take(right_positions, 0)
                difference -= left
                difference *= goes_right.take(conditions, 0).view(np.uint8)
                np.add(left, difference, out=reached_leaves[position : (position := position + len(left_positions))])
            leaf_values = self._values.take(tile.roots + reached_leaves.take(tile.root_positions, 0))
            totals += leaf_values.reshape(-1, *totals.shape).sum(0)
        return totals.swapaxes(1, 2)
