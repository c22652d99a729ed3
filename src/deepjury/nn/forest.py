"""Decision trees as plain tensors.

| Tensor | Shape | Content |
|---|---|---|
| `roots` | (iteration, member, output) | each tree's first node; the nodes are stored in this order |
| `columns` | (column,) | the input columns that any node reads |
| `features` | (node,) | 2 × the index into `columns`, plus 1 if a missing value goes to the right child |
| `thresholds` | (node,) | float64; a larger value goes to the right child |
| `children` | (node, 2) | the left and the right child; a leaf is its own child |
| `values` | (node,) | the output of a leaf |
"""

import re
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from deepjury.nn.stacked_model import StateDict

MAX_MAGNITUDE = 1e200  # of an input; LightGBM's threshold between all numbers and NaN is above it


def select_features(forest: StateDict, x: Tensor) -> Tensor:
    """Return the values that `features` indexes: each used column with NaN as -inf, and with NaN as +inf."""
    x = x.index_select(1, forest["columns"]).to_dense().double().clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    is_missing = x.isnan()
    return torch.stack([x.masked_fill(is_missing, -torch.inf), x.masked_fill(is_missing, torch.inf)], 2).flatten(1)


def evaluate_forest(forest: StateDict, x: Tensor, members: range, depth: int) -> Tensor:
    """Return the (member, row, output) sums of the leaves that the (row, column) inputs reach."""
    x = select_features(forest, x)
    roots, children = forest["roots"][:, members.start : members.stop], forest["children"].flatten()
    shape = (x.shape[0], roots.numel())
    nodes = roots.flatten().expand(shape).flatten()
    for _ in range(depth):
        values = x.gather(1, forest["features"].index_select(0, nodes).view(shape).long()).flatten()
        goes_right = values > forest["thresholds"].index_select(0, nodes)
        nodes = children.index_select(0, goes_right.int().add(nodes, alpha=2))
    return forest["values"].index_select(0, nodes).view(-1, *roots.shape).sum(1).transpose(0, 1)


def truncate_forest(forest: StateDict, iteration_count: int) -> StateDict:
    """Return views of the first `iteration_count` iterations."""
    roots = forest["roots"]
    node_count = int(roots[iteration_count, 0, 0]) if iteration_count < len(roots) else None
    nodes = {name: forest[name][:node_count] for name in ("features", "thresholds", "children", "values")}
    return nodes | {"roots": roots[:iteration_count], "columns": forest["columns"]}


def parse_lightgbm_models(models: Sequence[str], has_trees: np.ndarray) -> StateDict:
    """Convert LightGBM's text format, with one model for each member.

    LightGBM discards an iteration that finds no split. The (member, iteration) mask `has_trees` is false there,
    and the iteration gets leaves of value 0.
    """
    output_count = int(re.findall(r"^num_tree_per_iteration=(\d+)", models[0], re.MULTILINE)[0])

    def read_field(name: str, dtype: type, padding: str = "") -> np.ndarray:
        """Concatenate one field of all trees, in (iteration, member, output) order."""
        lines = [re.findall(rf"\n{name}=(.*)", model) for model in models]
        padded = np.full((*has_trees.shape, output_count), padding, object)
        padded[has_trees] = np.array([value for values in lines for value in values], object).reshape(-1, output_count)
        return np.array(" ".join(padded.swapaxes(0, 1).ravel()).split(), dtype)

    leaf_counts = read_field("num_leaves", np.int64, "1")
    split_counts, node_counts = leaf_counts - 1, 2 * leaf_counts - 1
    roots = np.cumsum(node_counts) - node_counts
    # Within a tree the splits come first, then the leaves.
    is_split = np.arange(node_counts.sum()) < np.repeat(roots + split_counts, node_counts)
    children = np.repeat(np.arange(len(is_split))[:, None], 2, 1)
    for side, name in enumerate(("left_child", "right_child")):
        child = read_field(name, np.int64)  # a split's index, or the complement of a leaf's
        first_leaves = np.repeat(split_counts, split_counts)
        children[is_split, side] = np.repeat(roots, split_counts) + np.where(child < 0, first_leaves + ~child, child)
    features, thresholds, values = (
        np.zeros(len(is_split), np.int32),
        np.zeros(len(is_split)),
        np.zeros(len(is_split), np.float32),
    )
    thresholds[is_split] = read_field("threshold", np.float64).clip(max=2 * MAX_MAGNITUDE)
    values[~is_split] = read_field("leaf_value", np.float64, "0")
    # Bit 1 of the decision type sends NaN left. Without bit 3 the column had no NaN, and NaN is read as 0.
    decision_types = read_field("decision_type", np.int64)
    missing_goes_right = np.where(decision_types & 8, (decision_types & 2) == 0, thresholds[is_split] < 0)
    columns, column_indices = np.unique(np.append(read_field("split_feature", np.int64), 0), return_inverse=True)
    features[is_split] = 2 * column_indices[:-1] + missing_goes_right
    arrays = {"columns": columns, "features": features, "thresholds": thresholds, "values": values}
    arrays |= {
        "children": children.astype(np.int32),
        "roots": roots.astype(np.int32).reshape(-1, len(models), output_count),
    }
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
