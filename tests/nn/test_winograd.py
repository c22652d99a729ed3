"""Winograd convolution."""

from unittest import mock

import numpy as np
import pytest
import torch
from helpers import make_small_classifier
from torch.nn import functional

from deepjury.nn import conv, winograd


@pytest.mark.parametrize("kernel_size", winograd.KERNEL_SIZES)
@pytest.mark.parametrize("height", range(1, winograd.MAX_SIDE + 1))
def test_outputs_and_gradients_match_a_direct_convolution(height, kernel_size):
    generator, width = torch.Generator().manual_seed(height), 1 + 7 * height % winograd.MAX_SIDE
    maps = torch.randn(height, width, 3, 4, generator=generator, requires_grad=True)
    kernels = torch.randn(kernel_size, kernel_size, 4, 5, generator=generator, requires_grad=True)
    gradient = torch.randn(height, width, 3, 5, generator=generator)
    direct = functional.conv2d(maps.permute(2, 3, 0, 1), kernels.permute(3, 2, 0, 1), padding="same")
    actual, expected = (
        (output, *torch.autograd.grad(output, (maps, kernels), gradient))
        for output in (winograd.convolve_maps(maps, kernels), direct.permute(2, 3, 0, 1))
    )
    for actual_values, expected_values in zip(actual, expected, strict=True):
        assert (actual_values - expected_values).norm() < 2e-4 * expected_values.norm()


@pytest.mark.parametrize("denoising", [None, "joint"])
@pytest.mark.parametrize("global_pool", [False, True, "average"])
def test_a_network_trains_and_predicts_as_with_direct_convolutions(digits, monkeypatch, global_pool, denoising):
    X, y = digits[0][:64, :, :7], digits[1][:64]
    recipe = {"pool_after": (2,), "global_pool": global_pool, "optimizer": "sgd", "folds": None}
    classifier = make_small_classifier(
        n_members=1, hidden_layer_sizes=(32, 32, 40), epochs=2, recipe=recipe, denoising=denoising, learning_rate=0.005
    )
    monkeypatch.setattr(conv, "convolve_maps", spy := mock.Mock(wraps=winograd.convolve_maps))
    actual = classifier.fit(X, y).predict_proba(X)
    assert {call.args[1].requires_grad for call in spy.call_args_list} == {False, True}
    monkeypatch.setattr(conv, "should_use_winograd", lambda *arguments: False)
    np.testing.assert_allclose(actual, classifier.fit(X, y).predict_proba(X), atol=1e-3)


def test_reduced_matmul_precision_selects_the_direct_convolution():
    x, weight = torch.zeros(1, 32, 7, 7, 32), torch.zeros(1, 3, 3, 32, 32)
    assert winograd.should_use_winograd(x, weight)
    torch.set_float32_matmul_precision("medium")
    try:
        assert not winograd.should_use_winograd(x, weight)
    finally:
        torch.set_float32_matmul_precision("highest")
