"""Detection of rows that are copies of each other, which must not be split across folds."""

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from deepjury.preprocessing.rows import ParsedRows

MAX_CHANCE_COUNT = 0.1  # a copy's expected number of occurrences if the columns were independent
MAX_MEAN_MULTIPLICITY = 50
MAX_CONFLICT_FRACTION = 0.25
MAX_TESTED_COLUMNS = 256  # wider rows do not coincide by chance


def find_copies(rows: ParsedRows, row_hashes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that are repeated because they were copied.

    Rows also coincide if the features have few possible values. New rows then coincide with training rows
    too, so separating them across folds is correct. The signs of that are: a repeat that is likely by chance,
    very few distinct rows, or repeats that often have different labels.
    """
    pattern_ids, patterns = pd.factorize(row_hashes)
    is_copy = np.bincount(pattern_ids)[pattern_ids] > 1
    if not is_copy.any() or len(rows) > MAX_MEAN_MULTIPLICITY * len(patterns):
        return np.zeros(len(rows), bool)
    if rows.has_content:  # texts and images do not coincide by chance, unless they are empty
        return is_copy & (rows.images is not None or (np.asarray(rows.texts) != "").any(1))
    if scipy.sparse.issparse(rows.numbers):
        is_copy &= np.diff(rows.numbers.indptr) > 2
    elif rows.numbers[0].size <= MAX_TESTED_COLUMNS:
        expected_counts = np.full(len(rows), float(len(rows)))
        for column in (*rows.numbers.reshape(len(rows), -1).T, *rows.codes.T):
            value_ids = pd.factorize(column, use_na_sentinel=False)[0]
            expected_counts *= np.bincount(value_ids)[value_ids] / len(rows)
        is_copy &= expected_counts < MAX_CHANCE_COUNT
    is_compared = is_copy & (labels >= 0)
    has_conflict = pd.Series(labels[is_compared]).groupby(pattern_ids[is_compared]).nunique() > 1
    return is_copy & ~(has_conflict.mean() > MAX_CONFLICT_FRACTION)


def merge_copies(groups: np.ndarray | None, row_hashes: np.ndarray, is_copy: np.ndarray) -> np.ndarray | None:
    """Return (row,) group indices in which the user's `groups` are whole and all copies of a row are together."""
    if not is_copy.any():
        return groups
    groups = np.arange(len(is_copy)) if groups is None else groups
    _, first_indices, pattern_ids = np.unique(row_hashes[is_copy], return_index=True, return_inverse=True)
    edges = (groups[is_copy], groups[is_copy][first_indices[pattern_ids]])
    graph = scipy.sparse.coo_array((np.ones(len(pattern_ids)), edges), shape=(len(groups), len(groups)))
    return connected_components(graph, directed=False)[1][groups]
