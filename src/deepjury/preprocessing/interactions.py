"""Keeping an identifier-like integer column that predicts the labels only together with another column."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from deepjury.io.cells import convert_to_numbers, convert_to_text
from deepjury.preprocessing.columns import Column
from deepjury.preprocessing.identifiers import SIGNIFICANCE_LEVEL, is_row_number

#: The numbers of quantile bins of the two columns of a pair.
_BIN_COUNTS = ((2, 2), (4, 4), (8, 2), (2, 8))
_MAX_CATEGORY_STRATA = 32
_MAX_TESTED_ROWS = 20_000
#: With more pairs of columns than this, the candidates are kept without a test.
_MAX_TESTED_PAIRS = 10_000


def restore_interacting_columns(columns: Sequence[Column], X: pd.DataFrame, labels: np.ndarray) -> list[Column]:
    """Return `columns`, where an integer identifier is a number if it predicts `labels` given another column."""
    candidates = [column for column in columns if _is_candidate(column, X, labels)]
    rows = np.flatnonzero(labels >= 0)
    if not candidates or not len(rows):
        return list(columns)
    rows = np.random.default_rng(0).permutation(rows)[:_MAX_TESTED_ROWS]
    conditioning_columns = [column for column in columns if column.kind in ("number", "date", "category")] + candidates
    names = {column.name for column in candidates}
    if len(candidates) * len(conditioning_columns) <= _MAX_TESTED_PAIRS:
        bins = {column.name: _compute_bins(column, X[column.name].iloc[rows]) for column in conditioning_columns}
        sampled_labels = pd.factorize(labels[rows])[0]
        level = SIGNIFICANCE_LEVEL / (len(conditioning_columns) * len(_BIN_COUNTS))
        names = {
            name
            for name in names
            if any(
                _compute_conditional_p_value(bins[name][count], sampled_labels, strata[stratum_count]) < level
                for conditioning_name, strata in bins.items()
                if conditioning_name != name
                for count, stratum_count in _BIN_COUNTS
            )
        }
    return [
        Column(column.name, "number", missing_fraction=float(X[column.name].isna().mean()))
        if column.name in names
        else column
        for column in columns
    ]


def _is_candidate(column: Column, X: pd.DataFrame, labels: np.ndarray) -> bool:
    if column.kind != "identifier" or X[column.name].dtype.kind not in "iuf":
        return False
    values = convert_to_numbers(X[column.name])[0]
    return X[column.name].nunique() < len(X) or not is_row_number(column.name, values, labels, X.index)


def _compute_bins(column: Column, cells: pd.Series) -> dict[int, np.ndarray]:
    """Return each cell's bin index, for each number of bins. Missing values and rare categories have their own."""
    counts = {count for pair in _BIN_COUNTS for count in pair}
    if column.kind == "category":
        text = convert_to_text(cells)
        return dict.fromkeys(counts, text.value_counts().index[:_MAX_CATEGORY_STRATA].get_indexer(text) + 1)
    values = convert_to_numbers(cells)[0] if column.kind == "identifier" else column.parse_numbers(cells)[:, 0]
    quantiles = (pd.Series(values).rank() - 0.5).to_numpy() / max(1, np.count_nonzero(~np.isnan(values)))
    return {count: np.nan_to_num(quantiles * count, nan=count).astype(int) for count in counts}


def _compute_conditional_p_value(codes: np.ndarray, labels: np.ndarray, strata: np.ndarray) -> float:
    """Test whether `labels` are independent of `codes` in all `strata`, by the sum of their chi-squared statistics."""
    shape = (strata.max() + 1, codes.max() + 1, labels.max() + 1)
    cell_indices = np.ravel_multi_index((strata, codes, labels), shape)
    counts = np.bincount(cell_indices, minlength=int(np.prod(shape))).reshape(shape)
    counts = counts[counts.any((1, 2))]
    code_totals, label_totals = counts.sum(2, keepdims=True), counts.sum(1, keepdims=True)
    expected = code_totals * label_totals / counts.sum((1, 2), keepdims=True)
    statistic = ((counts - expected)[expected > 0] ** 2 / expected[expected > 0]).sum()
    degrees_of_freedom = (((code_totals > 0).sum((1, 2)) - 1) * ((label_totals > 0).sum((1, 2)) - 1)).sum()
    return float(stats.chi2.sf(statistic, degrees_of_freedom)) if degrees_of_freedom else 1.0
