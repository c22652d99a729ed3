"""A user's module as the encoder."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import build_custom_encoder, get_member_weights, have_equal_weights, make_small_classifier
from torch import nn

from deepjury import load


@pytest.mark.parametrize(
    "parameters", [{}, {"denoising": "joint"}, {"denoising": "layerwise"}, {"share_encoder": True}]
)
def test_a_custom_encoder_trains_saves_and_loads(digits, parameters, tmp_path):
    classifier = make_small_classifier(encoder=build_custom_encoder, code="ovo", epochs=4, **parameters).fit(*digits)
    assert classifier.score(*digits) > 0.9
    classifier.save(tmp_path / "model.jury")
    loaded = load(tmp_path / "model.jury", encoder=build_custom_encoder)
    assert np.array_equal(loaded.predict_proba(digits[0]), classifier.predict_proba(digits[0]))


def test_each_member_has_its_own_seed(digits):
    before = torch.get_rng_state()
    first, repeated = (
        make_small_classifier(encoder=build_custom_encoder, epochs=1, learning_rate=1e-9).fit(*digits) for _ in range(2)
    )
    kernels = get_member_weights(first)["encoder.0.t0"]
    assert have_equal_weights(first, repeated) and not torch.allclose(kernels[0], kernels[1], atol=1e-3)
    assert torch.equal(before, torch.get_rng_state())


def test_the_error_names_an_invalid_encoder(digits, tmp_path):
    make_small_classifier(encoder=build_custom_encoder, epochs=1).fit(*digits).save(tmp_path / "model.jury")
    with pytest.raises(ValueError, match="encoder=function"):
        load(tmp_path / "model.jury")
    with pytest.raises(ValueError, match="another encoder"):
        load(tmp_path / "model.jury", encoder=lambda: nn.Conv2d(1, 2, 3))
    for encoder, message in [
        (lambda: 3, "must return"),
        (lambda: nn.Linear(5, 5), r"shape \(1, 8, 8\)"),
        (build_custom_encoder(), "not a module"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_small_classifier(encoder=encoder).fit(*digits)


def test_concurrent_predictions_do_not_read_another_members_weights(blobs):
    class YieldingLinear(nn.Linear):
        def forward(self, x):
            time.sleep(0.0005)  # releases the GIL after the member's weights have been swapped in
            return super().forward(x)

    [feature_count] = make_small_classifier(epochs=1).fit(*blobs).plan_.input_shape
    classifier = make_small_classifier(encoder=lambda: YieldingLinear(feature_count, 4), epochs=1).fit(*blobs)
    expected = classifier.predict_members(blobs[0])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(classifier.predict_members, [blobs[0]] * 40))
    assert all(np.array_equal(result, expected) for result in results)
