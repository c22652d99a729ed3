"""Recognizing identifier columns, without discarding a column that predicts the labels."""

import re

import numpy as np
import pandas as pd
from scipy import stats

MIN_IDENTIFIER_ROWS = 20
SIGNIFICANCE_LEVEL = 1e-3
BIN_COUNTS = (2, 8, 32)
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index)$|^id[\W_]|^unnamed: \d+$)|[a-z](Id|ID)$")
_ROW_NUMBER_NAME = re.compile(r"(?i)id|index|idx|#|n[or]\.?|unnamed: \d+|(row|line|record)[\W_]?(id|n[or]|num(ber)?)?")


def has_identifier_name(name: str) -> bool:
    return _IDENTIFIER_NAME.search(name) is not None


def is_integer_identifier(name: str, values: np.ndarray, labels: np.ndarray, row_index: pd.Index | None) -> bool:
    """Return whether `values` number the rows, or look like identifiers and do not predict `labels`."""
    is_present = ~np.isnan(values)
    present = values[is_present]
    if len(present) < MIN_IDENTIFIER_ROWS or not np.isfinite(present).all() or (present != np.rint(present)).any():
        return False
    distinct_count = len(np.unique(present))
    # Integers this dense would repeat by chance many times, unless something keeps them distinct.
    expected_repeat_count = len(present) ** 2 / (2 * (np.ptp(present) + 1))
    is_unique_key = distinct_count == len(present) and expected_repeat_count > 12
    if not is_unique_key and not (distinct_count > len(present) / 2 and has_identifier_name(name)):
        return False
    if distinct_count == len(values) and is_row_number(name, values, labels, row_index):
        return True
    ranks = stats.rankdata(values, "min", nan_policy="omit") - 1
    bins = (np.nan_to_num(ranks * count // len(present), nan=count).astype(int) for count in BIN_COUNTS)
    return not any(predicts_labels(bin_indices, labels) for bin_indices in bins)


def predicts_labels(codes: np.ndarray, labels: np.ndarray, level: float = SIGNIFICANCE_LEVEL) -> bool:
    """Return whether a chi-squared test finds that the non-negative `labels` depend on the integer `codes`."""
    is_labelled = labels >= 0
    if not is_labelled.any():
        return False
    counts = stats.contingency.crosstab(codes[is_labelled], labels[is_labelled]).count
    return bool(stats.chi2_contingency(counts).pvalue < level)


def repeats_predict_labels(text: pd.Series, labels: np.ndarray) -> bool:
    """Return whether many rows repeat an earlier row's value, and share its label more often than by chance."""
    is_usable = (labels >= 0) & (text != "").to_numpy()
    usable_labels = pd.Series(labels[is_usable])
    earlier_labels = usable_labels.groupby(text.to_numpy()[is_usable]).shift().dropna()
    if len(earlier_labels) <= len(usable_labels) / 10:
        return False
    match_count = int((earlier_labels == usable_labels[earlier_labels.index]).sum())
    chance = min(1.0, (usable_labels.value_counts(normalize=True) ** 2).sum())
    return bool(stats.binomtest(match_count, len(earlier_labels), chance, "greater").pvalue < SIGNIFICANCE_LEVEL)


def is_row_number(name: str, values: np.ndarray, labels: np.ndarray, row_index: pd.Index | None) -> bool:
    """In a file that is sorted by label, a row number predicts the labels of that file only."""
    steps = np.diff(values)
    if max((steps == 1).mean(), (steps == -1).mean()) > 0.9:
        return True
    if row_index is not None and row_index.dtype.kind in "iu" and np.ptp(values - row_index.to_numpy()) == 0:
        return True  # a shuffled or filtered frame keeps the file's row numbers in its index
    if not _ROW_NUMBER_NAME.fullmatch(name):
        return bool((steps > 0).all()) and re.search(r"(?i)(?<!uu)id$|^id", name) is not None
    sorted_labels = labels[np.argsort(values)]
    sorted_labels = sorted_labels[sorted_labels >= 0]
    is_sorted_by_label = np.count_nonzero(np.diff(sorted_labels)) < len(np.unique(sorted_labels))
    return bool(is_sorted_by_label or (steps > 0).all())
