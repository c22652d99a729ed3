"""The groups of a plan that are trained."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from helpers import make_default_classifier

from deepjury.ensemble.groups.linear import LinearGroup, LinearGroupConfig
from deepjury.ensemble.groups.registry import GROUP_TYPES


@pytest.mark.parametrize(
    ("prerequisite_penalties", "is_trained"),
    [((1e-6, 1e-5, 1e-4, 1), True), ((1, 1e3, 1e4, 1e5), False)],
    ids=["underfitted", "overfitted"],
)
def test_a_group_is_trained_only_if_its_prerequisite_is_underfitted(monkeypatch, prerequisite_penalties, is_trained):
    class DependentGroup(LinearGroup):
        @classmethod
        def propose_configs(cls, context):
            prerequisite = LinearGroupConfig(
                name="prerequisite", views=("scaled",), n_members=3, inverse_penalties=prerequisite_penalties
            )
            return [prerequisite, replace(prerequisite, name="dependent", prerequisite="prerequisite")]

    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    y = np.abs(X[:, 0]) + 0.2 * rng.normal(size=200) > 0.7
    with mock.patch.dict(GROUP_TYPES, {"linear": DependentGroup}, clear=True):
        classifier = make_default_classifier(cv=3).fit(X, y)
    assert ("dependent" in classifier.leaderboard_.index) == is_trained
