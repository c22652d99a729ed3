"""Diversity measures."""

import itertools

import numpy as np
import pytest
from helpers import make_overlapping_classes, make_small_classifier

from deepjury.diversity.measures import measure_diversity


@pytest.mark.parametrize("seed", range(5))
def test_diversity_measures_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=60)
    votes = np.where(rng.random((4, 60)) < 0.5, y, rng.integers(3, size=(4, 60)))
    pairs = []
    for a, b in itertools.combinations(votes, 2):
        n = {(i, j): np.sum(((a == y) == i) & ((b == y) == j)) for i in (0, 1) for j in (0, 1)}
        q = (n[1, 1] * n[0, 0] - n[0, 1] * n[1, 0]) / (n[1, 1] * n[0, 0] + n[0, 1] * n[1, 0])
        pairs.append((np.mean(a != b), q, n[0, 0] / 60))
    actual = measure_diversity(votes, y)
    assert [actual.disagreement, actual.q_statistic, actual.double_fault] == pytest.approx(np.mean(pairs, 0))
    assert actual.member_errors == pytest.approx([np.mean(values != y) for values in votes])
    assert actual.all_wrong == pytest.approx(
        np.mean([label not in column for label, column in zip(y, votes.T, strict=True)])
    )


def test_switching_raises_disagreement_and_one_member_has_no_pairs():
    X, y = make_overlapping_classes(300, 0)
    reference, switched, single = (
        make_small_classifier(**d).fit(X, y).diversity(X, y) for d in ({}, {"switch_rate": 0.5}, {"n_members": 1})
    )
    assert switched.disagreement > 1.5 * reference.disagreement > 0
    assert np.isnan(single.disagreement) and single.all_wrong == single.member_errors[0]
