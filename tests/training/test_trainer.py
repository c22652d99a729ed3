"""The training loop."""

import numpy as np
import pytest
from helpers import make_small_classifier

from deepjury import DivergenceError


@pytest.mark.parametrize("recipe", [{"optimizer": "sgd"}, {"optimizer": "adamw"}])
def test_divergence_stops_the_fit_and_names_the_setting(blobs, recipe):
    with pytest.raises(DivergenceError, match="diverged.*lower learning_rate"):
        make_small_classifier(learning_rate=1e4, recipe=recipe).fit(*blobs)


@pytest.mark.parametrize("parameters", [{"denoising": "joint"}, {"denoising": "layerwise"}, {"encoder": "conv"}])
def test_bfloat16_training_converges(digits, parameters):
    parameters = {"encoder": "dense", "code": "ovo", "n_members": 2, "epochs": 4} | parameters
    low, full = (
        make_small_classifier(recipe={"precision": p}, **parameters).fit(*digits) for p in ("bfloat16", "float32")
    )
    assert low.score(*digits) > 0.9
    assert not np.array_equal(low.predict_proba(digits[0]), full.predict_proba(digits[0]))


@pytest.mark.parametrize(("epochs", "batch_size", "step_count"), [(2, 60, 8), (3, 50, 15), (1, 1000, 1)])
def test_epochs_and_batch_size_set_the_step_count(blobs, step_counter, epochs, batch_size, step_count):
    make_small_classifier(epochs=epochs, batch_size=batch_size).fit(*blobs)
    assert step_counter.count == step_count
