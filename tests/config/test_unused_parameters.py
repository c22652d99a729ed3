"""Warnings for parameters that cannot have an effect."""

import warnings

import numpy as np
import pytest
from helpers import build_custom_encoder
from sklearn.linear_model import LogisticRegression

from deepjury import JuryClassifier, Recipe
from deepjury.config.presets import get_preset, list_presets
from deepjury.estimators.fit_inputs import FitArguments


def collect_warnings(X, y, fit_arguments=None, **parameters):
    """The warnings come from planning, so nothing is trained."""
    with warnings.catch_warnings(record=True, action="always") as warning_records:
        JuryClassifier(**parameters)._plan_fit(FitArguments(X, y, **fit_arguments or {}))
    return [str(warning.message) for warning in warning_records]


@pytest.mark.parametrize(
    ("name", "parameters", "enabling_parameters"),
    [
        ("guide", {"guide": LogisticRegression()}, {"emphasis": "auto"}),
        ("guide_folds", {"guide_folds": 3}, {"emphasis": (0.5, 0.5)}),
        ("decoding", {"decoding": "vote"}, {"code": "ovo"}),
        ("vote_on", {"vote_on": "dichotomies"}, {"code": "ovo"}),
        ("hidden_layer_sizes", {"hidden_layer_sizes": (4,), "encoder": build_custom_encoder}, {"encoder": "conv"}),
        ("recipe.gates", {"recipe": {"gates": True}}, {"encoder": "dense"}),
        ("recipe.global_pool", {"recipe": Recipe(global_pool=True), "encoder": "dense"}, {"encoder": "conv"}),
        ("recipe.pretrain_epochs", {"recipe": {"pretrain_epochs": 2}}, {"denoising": "layerwise"}),
        ("noise.pretraining", {"noise": {"pretraining": 0.3}}, {"denoising": "layerwise"}),
        ("noise.reconstruction", {"noise": {"reconstruction": 2}}, {"denoising": "joint"}),
        ("noise.kind", {"noise": {"kind": "masking"}}, {"noise": {"kind": "masking", "inputs": 0.1}}),
        ("distortion.sigma", {"distortion": {"sigma": 2}}, {"distortion": {"sigma": 2, "alpha": 9}}),
        ("cv", {"cv": 3, "n_members": 1}, {"n_members": 4}),
        ("recipe.folds", {"recipe": {"folds": 3}, "bootstrap": 1.0}, {"bootstrap": None}),
    ],
)
def test_a_parameter_warns_exactly_if_it_has_no_effect(digits, name, parameters, enabling_parameters):
    [message] = collect_warnings(*digits, **parameters)
    assert message.startswith(f"{name} has no effect, because ")
    assert collect_warnings(*digits, **parameters | enabling_parameters) == []


def test_unused_arguments_of_fit_warn(blobs):
    arguments = {"groups": np.arange(240) // 3, "X_unlabeled": blobs[0]}
    messages = collect_warnings(*blobs, arguments, n_members=1, denoising=None)
    assert sorted(message.split()[0] for message in messages) == ["X_unlabeled", "groups"]
    assert collect_warnings(*blobs, arguments) == []


@pytest.mark.parametrize("name", list_presets())
def test_no_preset_warns(digits, name):
    assert collect_warnings(*digits, **get_preset(name)) == []
