"""The losses of the training stages."""

import numpy as np
import pytest
import torch
from helpers import CPU, make_job, make_noise
from torch.nn import functional

from deepjury.nn.network import reset_parameters
from deepjury.training.block import build_network
from deepjury.training.dataset import DeviceDataset
from deepjury.training.objectives import Classification, Pretraining, compute_adversarial_direction
from deepjury.training.spec import NetworkSpec
from deepjury.training.targets import Targets


def test_the_adversarial_direction_has_unit_rms_and_maximises_the_loss(blobs):
    job, specs = make_job(*blobs), [NetworkSpec(0)]
    network, targets = build_network(job, specs), Targets(job.config, job.data, specs, CPU)
    x, rows = torch.tensor(job.data.inputs)[None], torch.arange(240)[None]
    direction = compute_adversarial_direction(targets.compute_loss(network(x.requires_grad_()), rows), x)
    torch.testing.assert_close(direction.square().mean(2), torch.ones(1, 240))
    alternatives = [
        0 * direction,
        -direction,
        *torch.randn(5, *direction.shape, generator=torch.Generator().manual_seed(0)),
    ]
    assert all(
        targets.compute_loss(network(x + 0.1 * direction), rows) > targets.compute_loss(network(x + 0.1 * r), rows)
        for r in alternatives
    )


def compute_batch_loss(X, y, **parameters):
    """Return the loss of one batch of all rows, in which those with a label come first, and its objective."""
    job, specs = make_job(X, y, y >= 0, batch_size=len(y), **parameters), [NetworkSpec(0)]
    objective = Classification(job, specs, build_network(job, specs), CPU)
    if objective.decoder:
        reset_parameters(objective.decoder, [np.random.default_rng(0)])
    return objective(torch.tensor(job.data.inputs)[None], torch.arange(len(y))[None], make_noise())[0], objective


def test_adversarial_noise_moves_each_row_along_its_gradient(blobs):
    X, y = torch.tensor(blobs[0], dtype=torch.float32, requires_grad=True), torch.tensor(blobs[1])
    loss, objective = compute_batch_loss(*blobs, noise={"adversarial": 0.3})
    [gradient] = torch.autograd.grad(functional.cross_entropy(objective.network(X[None])[0], y), X)
    perturbed = X + 0.3 * gradient / gradient.square().mean(1, keepdim=True).sqrt()
    torch.testing.assert_close(loss, functional.cross_entropy(objective.network(perturbed[None])[0], y))


@pytest.mark.parametrize("weight", [0.5, 4.0])
def test_joint_denoising_adds_the_weighted_reconstruction_error(blobs, weight):
    X, y = torch.tensor(blobs[0], dtype=torch.float32), torch.tensor(blobs[1])
    noise = {"kind": "masking", "inputs": 0.3, "reconstruction": weight}
    loss, objective = compute_batch_loss(*blobs, denoising="joint", noise=noise)
    masked = X * make_noise().sample_values("mask", (1, *X.shape), 0.3)
    reconstruction = masked + masked.sigmoid()  # the initial ladder combinator
    expected = functional.cross_entropy(objective.network(masked)[0], y) + weight * (reconstruction - X).square().mean()
    torch.testing.assert_close(loss, expected)


def test_consistency_is_the_cross_entropy_with_sharpened_clean_predictions(blobs):
    X, y = torch.tensor(blobs[0], dtype=torch.float32)[None], np.where(np.arange(240) < 120, blobs[1], -1)
    (base_loss, _), (loss, objective) = (
        compute_batch_loss(blobs[0], y, denoising="joint", noise={"inputs": 0.5, "consistency": weight})
        for weight in (0, 3)
    )
    noisy, clean = (objective.network(x)[0, 120:] for x in (X + 0.5 * make_noise().sample_values("normal", X.shape), X))
    torch.testing.assert_close(loss - base_loss, 3 * functional.cross_entropy(noisy, (2 * clean).softmax(1)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("normalize", "is_cached"), [(False, True), (True, False)])
def test_caching_the_frozen_layers_does_not_change_the_pretraining_loss(blobs, normalize, is_cached, dtype):
    parameters = {"hidden_layer_sizes": (8, 6, 4), "batch_size": 70, "recipe": {"normalize": normalize}}
    job, specs = make_job(*blobs, denoising="layerwise", **parameters), [NetworkSpec(0), NetworkSpec(1)]
    objective, dataset = Pretraining(job.config, build_network(job, specs), 2), DeviceDataset(job, specs, None, CPU)
    row_indices = torch.randint(240, (2, 32), generator=torch.Generator().manual_seed(0))

    @torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16)
    def compute_losses():
        return objective(dataset.get_clean_batch(row_indices), row_indices, make_noise(7, 9))

    with objective.cache_inputs(dataset, dtype):
        assert (objective.cached_inputs is not None) == is_cached
        losses = compute_losses()
    assert objective.cached_inputs is None
    torch.testing.assert_close(losses, compute_losses(), rtol=4 * torch.finfo(dtype).eps, atol=1e-6)
