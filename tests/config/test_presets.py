"""Presets."""

from dataclasses import replace

import pytest

from deepjury import JuryClassifier, Noise, Recipe
from deepjury.config.presets import list_presets
from deepjury.estimators.fit_inputs import FitArguments


@pytest.mark.parametrize("name", list_presets())
def test_presets_train(digits, name):
    classifier = JuryClassifier.from_preset(
        name, hidden_layer_sizes=(48, 48), epochs=12, n_members=2, batch_size=50, random_state=0
    )
    assert classifier.fit(*digits).score(*digits) > 0.7


def test_an_override_keeps_the_other_settings_of_a_preset():
    recipe = JuryClassifier.from_preset("sdae3-ovo", recipe={"momentum": 0.5}).recipe
    assert (recipe["momentum"], recipe["activation"], recipe["folds"]) == (0.5, "sigmoid", None)
    with pytest.raises(ValueError, match="the presets are sdae3"):
        JuryClassifier.from_preset("sdae4")


@pytest.mark.parametrize("name", [name for name in list_presets() if name.startswith(("sdae3", "paper"))])
def test_no_automatic_default_changes_the_preset_of_a_paper(digits, blobs, name):
    paper = Recipe(activation="sigmoid", optimizer="sgd", schedule="constant")
    for X, y in (digits, blobs):
        plan = (
            JuryClassifier.from_preset(name, distortion=None)._plan_fit(FitArguments(X, y)).trainer.plan.network_config
        )
        assert replace(plan.noise, reconstruction=1.0) == Noise("masking")  # which only joint denoising reads
        assert replace(plan.recipe, pretrain_epochs=None, pretrain_rates=(), folds=None) == paper
