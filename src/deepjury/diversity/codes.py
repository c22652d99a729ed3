"""Binarization: a code is a (class, dichotomy) matrix of +1, -1 and 0, where 0 excludes the class."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from deepjury.rng import make_rng

CODES = ("ovo", "ovr", "ecoc", "exhaustive", "dense", "sparse")
MAX_DICHOTOMIES = 5000
MAX_EXHAUSTIVE_CLASSES = 7  # 63 dichotomies; each further class doubles them
MIN_CANDIDATES = 1024


def make_code(kind: str, n_classes: int, n_dichotomies: int | None = None, seed: int = 0) -> np.ndarray:
    """Build a (class, dichotomy) code.

    `"ecoc"` is `"exhaustive"` up to seven classes and `"dense"` beyond. `"dense"` and `"sparse"` are
    searched for distance; by default they have 10 and 15 times log2(classes) dichotomies.

    Parameters
    ----------
    kind : "ovo", "ovr", "ecoc", "exhaustive", "dense" or "sparse"
        The family of the code.
    n_classes : int
        The number of rows of the code.
    n_dichotomies : int or None
        The number of columns of a dense or sparse code.
    seed : int
        The seed of the search.
    """
    if kind not in CODES:
        raise ValueError(f"code must be None, a matrix or one of {', '.join(CODES)}; got {kind!r}")
    if kind == "ecoc":
        kind = "exhaustive" if n_classes <= MAX_EXHAUSTIVE_CLASSES and n_dichotomies is None else "dense"
    if kind in ("dense", "sparse"):
        return _search_code(n_classes, n_dichotomies, kind == "sparse", seed)
    if n_dichotomies is not None:
        raise ValueError(f"the length of the {kind!r} code is fixed; n_dichotomies is for dense and sparse")
    eye = np.eye(n_classes, dtype=np.int8)
    if kind == "ovr" and n_classes > 2:
        return 2 * eye - 1
    if kind == "exhaustive":
        _check_length(2 ** (n_classes - 1) - 1)
        return _enumerate_columns(n_classes, n_classes)
    _check_length(math.comb(n_classes, 2))
    first, second = np.triu_indices(n_classes, 1)
    return eye[:, first] - eye[:, second]


def check_code(matrix: ArrayLike, n_classes: int) -> np.ndarray:
    """Validate a user's matrix, and return it as a code."""
    code = np.asarray(matrix)
    if code.ndim != 2 or len(code) != n_classes:
        raise ValueError(f"a code needs one row for each of the {n_classes} classes; got shape {code.shape}")
    _check_length(code.shape[1])
    if not np.isin(code, (-1, 0, 1)).all():
        raise ValueError("a code holds only +1, -1 and 0")
    one_sided = np.flatnonzero((code.max(0) < 1) | (code.min(0) > -1))
    if one_sided.size:
        raise ValueError(f"each column of a code needs a +1 and a -1; column {one_sided[0]} lacks one")
    inseparable_pairs = np.argwhere(np.triu(compute_distances(code) == 0, 1))
    if inseparable_pairs.size:
        raise ValueError(
            f"no column of the code separates classes {inseparable_pairs[0, 0]} and {inseparable_pairs[0, 1]}"
        )
    return code.astype(np.int8)


def compute_distances(code: np.ndarray) -> np.ndarray:
    """Return (class, class) counts of the dichotomies that put two classes on opposite sides."""
    signs = code.astype(np.float32)
    return (np.abs(signs) @ np.abs(signs).T - signs @ signs.T) / 2


def _check_length(n_dichotomies: int) -> None:
    if not 1 <= n_dichotomies <= MAX_DICHOTOMIES:
        raise ValueError(
            f"a code has 1 to {MAX_DICHOTOMIES:,} dichotomies, and this one would have {n_dichotomies:,}; "
            "for many classes use code='ecoc' or 'ovr'"
        )


def _enumerate_columns(n_classes: int, active_count: int) -> np.ndarray:
    """Return every dichotomy of `active_count` classes, without complements."""
    splits = [(1, *rest) for rest in itertools.product((-1, 1), repeat=active_count - 1)][:-1]
    groups = list(itertools.combinations(range(n_classes), active_count))
    columns = np.zeros((len(groups), len(splits), n_classes), np.int8)
    for block, group in zip(columns, groups, strict=True):
        block[:, group] = splits
    return columns.reshape(-1, n_classes).T


def _sample_columns(n_classes: int, active_count: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` distinct dichotomies of `active_count` classes, without complements."""
    columns = np.zeros((0, n_classes), np.int8)
    while len(columns) < count:
        sampled = np.zeros((count, n_classes), np.int8)
        sampled[:, :active_count] = rng.choice((-1, 1), (count, active_count))
        sampled = rng.permuted(sampled, axis=1)
        sampled *= sampled[np.arange(count), np.abs(sampled).argmax(1), None]
        columns = np.unique(np.vstack([columns, sampled[sampled.min(1) < 0]]), axis=0)
    return rng.permutation(columns)[:count].T


def _search_code(n_classes: int, length: int | None, sparse: bool, seed: int) -> np.ndarray:
    """Run a local search: replace each column by the candidate that best separates the closest classes."""
    active_count = max(2, math.ceil(n_classes / 2)) if sparse else n_classes
    max_length = math.comb(n_classes, active_count) * (2 ** (active_count - 1) - 1)
    if length is None:
        length = min(max_length, math.ceil((15 if sparse else 10) * math.log2(n_classes)))
    _check_length(length)
    if length > max_length:
        raise ValueError(f"{n_classes} classes have only {max_length} such dichotomies; n_dichotomies is {length}")

    rng = make_rng(seed, "code")
    count = max(MIN_CANDIDATES, 2 * length)
    is_enumerable = max_length <= 2 * count
    candidates = (
        _enumerate_columns(n_classes, active_count)
        if is_enumerable
        else _sample_columns(n_classes, active_count, count, rng)
    )
    signs = candidates.astype(np.float32)
    active = np.abs(signs)
    selected = rng.choice(candidates.shape[1], length, replace=False)
    distances = compute_distances(candidates[:, selected])
    np.fill_diagonal(distances, np.inf)
    for index in np.resize(np.arange(length), max(length, min(8 * length, 2**22 // n_classes**2))):
        distances -= compute_distances(candidates[:, selected[index], None])
        pair_weights = np.exp(np.maximum(distances.min() - distances, -30))
        gain = (active * (pair_weights @ active) - signs * (pair_weights @ signs)).sum(0)
        gain[np.delete(selected, index)] = -np.inf
        selected[index] = gain.argmax()
        distances += compute_distances(candidates[:, selected[index], None])
    if distances.min() == 0:
        raise ValueError(f"found no code of {length} dichotomies that separates {n_classes} classes; use more")
    return candidates[:, selected]
