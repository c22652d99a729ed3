"""Logistic regression members."""

import numpy as np
import pytest
import scipy.sparse
from helpers import CPU, make_fit_context, make_overlapping_classes
from sklearn.linear_model import LogisticRegression

from deepjury.ensemble.groups.linear import LinearGroup, LinearGroupConfig


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_each_candidate_equals_scikit_learn_on_its_fold(class_count, convert):
    X, y = make_overlapping_classes(150, 0)
    y, weights = y % class_count, np.random.default_rng(0).uniform(0.5, 2, 150)
    config = LinearGroupConfig(name="linear", views=("scaled",), n_members=3, inverse_penalties=(0.02, 1))
    [result] = LinearGroup.fit([config], context := make_fit_context(convert(X), y, weights))
    for candidate, inverse_penalty in zip(result.candidates, (0.02, 1), strict=True):
        actual = candidate.predict_outputs(convert(X), CPU).softmax(2)
        for member in range(3):
            rows = context.splits.get_training_indices(member, np.arange(150))
            expected = LogisticRegression(C=inverse_penalty).fit(X[rows], y[rows], weights[rows])
            np.testing.assert_allclose(actual[member], expected.predict_proba(X), atol=5e-3)


def test_a_class_that_no_member_trains_on_keeps_its_column():
    X, y = make_overlapping_classes(150, 0)
    config = LinearGroupConfig(name="linear", views=("scaled",), n_members=3, inverse_penalties=(1,))
    [result] = LinearGroup.fit([config], make_fit_context(X, y, y != 1))
    probabilities = result.candidates[0].predict_outputs(X, CPU).softmax(2)
    assert probabilities.shape == (3, 150, 3) and probabilities[..., 1].max() < 0.01
