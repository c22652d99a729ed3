"""Copies of a row, as opposed to rows that coincide by chance."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from deepjury.preprocessing.duplicates import find_copies, merge_copies
from deepjury.preprocessing.rows import ParsedRows


def find_copy_mask(numbers, labels):
    rows = ParsedRows.from_numbers(numbers)
    return find_copies(rows, rows.compute_hashes(), labels)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_exactly_the_copied_rows_are_found(convert):
    numbers, indices = np.random.default_rng(0).normal(size=(100, 4)), np.arange(120) % 100
    assert np.array_equal(find_copy_mask(convert(numbers[indices]), indices % 2), indices < 20)


@pytest.mark.parametrize(("row_count", "value_count", "column_count"), [(2000, 2, 3), (300, 2, 8), (500, 5, 4)])
def test_rows_with_few_possible_values_are_not_copies(row_count, value_count, column_count):
    numbers = np.random.default_rng(0).integers(value_count, size=(row_count, column_count)).astype(float)
    assert len(np.unique(numbers, axis=0)) < 0.8 * row_count
    assert not find_copy_mask(numbers, (numbers[:, 0] > 0).astype(int)).any()


def test_repeats_with_independent_labels_are_not_copies():
    rng = np.random.default_rng(0)
    assert not find_copy_mask(np.tile(rng.normal(size=(100, 4)), (3, 1)), rng.integers(2, size=300)).any()


def test_a_copy_joins_the_groups_that_contain_it():
    hashes = np.array([7, 1, 7, 2, 3, 4])
    merged = merge_copies(np.array([0, 0, 1, 1, 2, 3]), hashes, hashes == 7)
    assert pd.factorize(merged)[0].tolist() == [0, 0, 0, 0, 1, 2]
