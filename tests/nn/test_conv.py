"""The convolutional encoder."""

import numpy as np
import pytest
import torch
from helpers import get_member_weights, make_small_classifier
from torch.nn import functional

from deepjury import JuryClassifier


@pytest.mark.parametrize("shape", [(8, 8), (3, 90), (31, 17, 3), (128, 128, 3)])
@pytest.mark.parametrize("denoising", [None, "joint"])
def test_images_of_any_shape_train_with_the_default_encoder(shape, denoising):
    y = np.arange(40) % 2
    X = np.random.default_rng(0).integers(0, 150, (40, *shape), np.uint8)
    X[y == 1, :, : shape[1] // 2] += 100
    classifier = make_small_classifier(
        n_members=2, hidden_layer_sizes=(4, 8), epochs=6, batch_size=10, denoising=denoising
    ).fit(X, y)
    assert (
        classifier.plan_.encoder == "conv" and not classifier.plan_.distortion.mirror and classifier.score(X, y) > 0.9
    )


@pytest.mark.parametrize("shape", [(32, 32), (16, 96)])
def test_the_default_encoder_is_sensitive_to_position(shape):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 40, (192, *shape), np.uint8), np.arange(192) % 2
    for image, side in zip(X, y, strict=True):
        top, left = rng.integers(4, shape[0] - 7), shape[1] * (3 + 3 * side) // 10
        image[top : top + 3, left : left + 3] = 255
    classifier = JuryClassifier(1, epochs=8, random_state=0).fit(X[:128], y[:128])
    assert classifier.score(X[128:], y[128:]) > 0.95


@pytest.mark.parametrize(("global_pool", "feature_count"), [(False, 4 * 4 * 6), (True, 6), ("average", 6)])
def test_global_pool_leaves_one_feature_for_each_channel(digits, global_pool, feature_count):
    parameters = {"hidden_layer_sizes": (4, 6), "epochs": 1, "recipe": {"global_pool": global_pool}}
    classifier = make_small_classifier(**parameters).fit(digits[0][:40], digits[1][:40])
    assert get_member_weights(classifier)["head.weight"].shape == (3, feature_count, 4)


def test_pooling_positions_kernel_sizes_and_averaging_match_plain_pytorch(digits):
    recipe = {"pool_after": (2,), "kernel_sizes": (5, 1), "global_pool": "average", "activation": "relu"}
    classifier = make_small_classifier(n_members=1, hidden_layer_sizes=(4, 6, 8), epochs=2, recipe=recipe).fit(*digits)
    weights = {name: value[0] for name, value in get_member_weights(classifier).items()}
    x = torch.tensor(digits[0][:, None] / classifier.plan_.input_range[1], dtype=torch.float32)
    for depth, padding in enumerate((2, 0, 1)):
        kernel, bias = weights[f"encoder.{depth}.weight"].permute(3, 2, 0, 1), weights[f"encoder.{depth}.bias"]
        x = functional.conv2d(x, kernel, bias, padding=padding).relu()
        x = functional.max_pool2d(x, 2) if depth == 1 else x
    expected = (x.mean((2, 3)) @ weights["head.weight"] + weights["head.bias"]).softmax(1)
    np.testing.assert_allclose(classifier.predict_proba(digits[0]), expected, atol=1e-4)


@pytest.mark.parametrize("denoising", ["joint", "layerwise"])
def test_an_averaged_last_layer_trains_with_denoising(digits, denoising):
    recipe = {"pool_after": (2,), "global_pool": "average"}
    classifier = make_small_classifier(n_members=1, hidden_layer_sizes=(8, 8, 16), recipe=recipe, denoising=denoising)
    assert classifier.fit(*digits).score(*digits) > 0.8


def test_pool_after_rejects_a_layer_that_does_not_exist(digits):
    with pytest.raises(ValueError, match="can refer to the 1 layers"):
        make_small_classifier(recipe={"pool_after": (2,)}).fit(*digits)
