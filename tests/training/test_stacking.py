"""A stack of members trains exactly as ordinary networks do, one by one."""

import numpy as np
import pytest
import torch
from helpers import CPU, make_job, make_noise, train_stack
from scipy.stats import norm
from torch import nn
from torch.nn import functional

from deepjury import make_code
from deepjury.config.network import Hyperparameters
from deepjury.nn import matmul
from deepjury.nn.stacked_model import StackedModel
from deepjury.training.block import build_network
from deepjury.training.noise import PrecomputedNoise
from deepjury.training.sampler import BatchSampler
from deepjury.training.spec import NetworkSpec

SPECS = [NetworkSpec(0), NetworkSpec(1), NetworkSpec(2)]


def copy_to_linear(layer, member):
    linear = nn.Linear(*layer.weight.shape[1:])
    linear.load_state_dict({"weight": layer.weight[member].T, "bias": layer.bias[member]})
    return linear


def list_batches(job, member, stage, epochs):
    batches = BatchSampler(job, [SPECS[member]], stage)
    orders = (zip(*batches.sample_epoch(epoch), strict=True) for epoch in range(epochs))
    return [(rows[0], offsets) for order in orders for rows, offsets in order]


def assert_same_layer(weights, name, member, linear):
    torch.testing.assert_close(weights[f"{name}.weight"][member], linear.weight.T, atol=2e-5, rtol=1e-4)
    torch.testing.assert_close(weights[f"{name}.bias"][member], linear.bias, atol=2e-5, rtol=1e-4)


@pytest.fixture(params=["one call", "transposed", "oneDNN"])
def matmul_kernel(request, monkeypatch):
    if request.param == "oneDNN" and not torch.backends.mkldnn.is_available():
        pytest.skip("this PyTorch has no oneDNN")
    monkeypatch.setattr(matmul, "should_use_onednn", lambda x, weight: request.param == "oneDNN")
    monkeypatch.setattr(matmul, "is_thin", lambda x, weight: request.param == "transposed")


@pytest.mark.usefixtures("matmul_kernel")
@pytest.mark.parametrize(("optimizer", "schedule"), [("adamw", "decay"), ("sgd", "linear")])
@pytest.mark.parametrize("code", [None, "ovo", "ecoc"])
def test_stacked_members_reach_the_weights_of_torch_nn_members(blobs, optimizer, schedule, code):
    X, y = torch.tensor(blobs[0], dtype=torch.float32), torch.tensor(blobs[1])
    matrix = make_code(code, 4) if code else None
    recipe = {"optimizer": optimizer, "schedule": schedule, "weight_decay": 0.01}
    parameters = {"hidden_layer_sizes": (16, 8), "epochs": 3, "bootstrap": 0.8, "learning_rate": 0.01}
    job = make_job(*blobs, recipe=recipe, code=code and matrix.tolist(), **parameters)
    initial, trained = build_network(job, SPECS), train_stack(job, SPECS)

    for member in range(3):
        first, second, head = (copy_to_linear(layer, member) for layer in (*initial.layers, initial.head))
        reference = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), head)
        groups = [
            {"params": [layer.weight for layer in reference[::2]], "weight_decay": 0.01},
            {"params": [layer.bias for layer in reference[::2]], "weight_decay": 0},
        ]
        if optimizer == "adamw":
            reference_optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99))
        else:
            reference_optimizer = torch.optim.SGD(groups, momentum=0.9)
        batches = list_batches(job, member, 0, 3)
        for step, (rows, _) in enumerate(batches):
            progress = (step + 0.5) / len(batches)
            breakpoints = [0, 0.02, 0.5 if schedule == "decay" else 0.1, 1]
            for group in reference_optimizer.param_groups:
                group["lr"] = 0.01 * np.interp(progress, breakpoints, [0, 1, 1, 0])
            if code is None:
                loss = functional.cross_entropy(reference(X[rows]), y[rows])
            else:
                signs = torch.tensor(matrix).float()[y[rows]]
                loss = (functional.softplus(-signs * reference(X[rows])) * signs.abs()).sum(1).mean()
            reference_optimizer.zero_grad()
            loss.backward()
            reference_optimizer.step()
        for name, linear in {"encoder.0": first, "encoder.1": second, "head": head}.items():
            assert_same_layer(trained, name, member, linear)
        assert (trained["head.weight"][member] - initial.head.weight[member]).abs().max() > 1e-3


@pytest.mark.usefixtures("matmul_kernel")
def test_layerwise_pretraining_matches_tied_denoising_auto_encoders():
    X = torch.rand(60, 12, generator=torch.Generator().manual_seed(0))
    recipe = {"optimizer": "sgd", "momentum": 0, "schedule": "constant", "activation": "sigmoid"}
    job = make_job(
        X.numpy(),
        np.arange(60) % 3,
        hidden_layer_sizes=(10, 7),
        input_range=(0, 1),
        denoising="layerwise",
        learning_rate=0.2,
        epochs=1,
        recipe=recipe | {"pretrain_rates": (0.1,), "pretrain_epochs": 2},
        noise={"kind": "masking", "pretraining": 0.3},
    )
    initial, trained = build_network(job, SPECS), train_stack(job, SPECS)
    noise = PrecomputedNoise(0, CPU, torch.float32)

    for member in range(3):
        layers, inputs = [copy_to_linear(layer, member) for layer in (*initial.layers, initial.head)], X
        for depth, (layer, rate) in enumerate(zip(layers, (0.1, 0.2), strict=False)):
            bias = torch.zeros(layer.in_features, requires_grad=True)
            reference_optimizer = torch.optim.SGD([*layer.parameters(), bias], rate)
            for rows, offsets in list_batches(job, member, depth + 1, 2):
                noise.set_offsets(offsets)
                hidden = layer(inputs[rows] * noise.sample_values("mask", (1, *inputs[rows].shape), 0.3)[0]).sigmoid()
                reconstruction = (hidden @ layer.weight + bias).sigmoid()
                reference_optimizer.zero_grad()
                (functional.binary_cross_entropy(reconstruction, inputs[rows], reduction="sum") / len(rows)).backward()
                reference_optimizer.step()
            inputs = layer(inputs).sigmoid().detach()
        reference = nn.Sequential(layers[0], nn.Sigmoid(), layers[1], nn.Sigmoid(), layers[2])
        reference_optimizer = torch.optim.SGD(reference.parameters(), 0.2)
        for rows, _ in list_batches(job, member, 0, 1):
            reference_optimizer.zero_grad()
            functional.cross_entropy(reference(X[rows]), rows % 3).backward()
            reference_optimizer.step()
        for name, linear in zip(("encoder.0", "encoder.1", "head"), layers, strict=True):
            assert_same_layer(trained, name, member, linear)


@pytest.mark.parametrize("encoder", ["dense", "conv"])
def test_normalised_members_predict_as_torch_nn_members_do(digits, encoder):
    """Each member has its own normalisation, and folding it into the weights changes no output."""
    X, y = torch.tensor(digits[0][:64, ..., None] / 16, dtype=torch.float32), torch.tensor(digits[1][:64])
    recipe = {"optimizer": "sgd", "schedule": "constant", "normalize": True}
    job = make_job(X.numpy(), y.numpy(), encoder=encoder, hidden_layer_sizes=(6,), epochs=3, recipe=recipe)
    initial = build_network(job, SPECS)
    outputs = StackedModel(job.config, train_stack(job, SPECS), None).compute_logits(X, range(3))

    for member in range(3):
        if encoder == "dense":
            below = [nn.Flatten(), copy_to_linear(initial.layers[0], member), nn.BatchNorm1d(6)]
        else:
            below = [nn.Conv2d(1, 6, 3, padding=1, bias=False), nn.MaxPool2d(2), nn.BatchNorm2d(6)]
            below[0].weight.data.copy_(initial.layers[0].weight[member].permute(3, 2, 0, 1))
        below[2].weight.requires_grad_(False)
        body, head = nn.Sequential(*below, nn.ReLU()), copy_to_linear(initial.head, member)

        def compute_reference_logits(images, body=body, head=head):
            return head(body(images.movedim(-1, 1)).movedim(1, -1).flatten(1))

        reference_optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], 0.02, momentum=0.9)
        for rows, _ in list_batches(job, member, 0, 3):
            reference_optimizer.zero_grad()
            functional.cross_entropy(compute_reference_logits(X[rows]), y[rows]).backward()
            reference_optimizer.step()
        torch.testing.assert_close(outputs[member], compute_reference_logits(X), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("encoder", ["dense", "conv"])
@pytest.mark.parametrize("denoising", ["joint", "layerwise"])
def test_a_member_does_not_depend_on_its_block(digits, encoder, denoising):
    job = make_job(
        digits[0][:96, ..., None] / 16,
        digits[1][:96],
        encoder=encoder,
        hidden_layer_sizes=(4, 8),
        epochs=2,
        denoising=denoising,
        learning_rate=0.002,
        distortion={},
        switch_rate=0.2,
        recipe={"optimizer": "sgd", "normalize": True, "folds": 4},
        noise={"inputs": 0.2, "hidden": 0.1, "dropout": 0.1, "adversarial": 0.05},
    )
    stacked, single = train_stack(job, SPECS), train_stack(job, SPECS[2:])
    for name in stacked:
        torch.testing.assert_close(stacked[name][2], single[name][0], atol=1e-3, rtol=1e-3)
        assert not torch.allclose(stacked[name][1], single[name][0], atol=1e-3)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
@pytest.mark.parametrize("activation", [nn.GELU, nn.SiLU])
def test_members_with_different_hyperparameters_equal_torch_nn_members(blobs, optimizer, activation):
    """The gates, the momentum and the three kinds of noise are also checked against their formulas."""
    X, y = torch.tensor(blobs[0], dtype=torch.float32), torch.tensor(blobs[1])
    values = [(0.01, 0.3, 0.0, 0.2, 0.0), (0.03, 0.0, 0.25, 0.0, 0.2), (0.01, 0.1, 0.1, 0.05, 0.1)]
    specs = [NetworkSpec(index, hyperparameters=Hyperparameters(*row)) for index, row in enumerate(values)]
    recipe = {"optimizer": optimizer, "schedule": "constant", "momentum": 0.7, "gates": True}
    recipe["activation"] = activation.__name__.lower()
    job = make_job(*blobs, epochs=2, recipe=recipe, noise={"inputs": 0.2, "dropout": 0.25, "hidden": 0.3})
    initial, trained = build_network(job, specs), train_stack(job, specs)

    for member, (learning_rate, weight_decay, dropout, input_noise, smoothing) in enumerate(values):
        first, head = copy_to_linear(initial.layers[0], member), copy_to_linear(initial.head, member)
        gate = torch.zeros(6, requires_grad=True)
        groups = [
            {"params": [first.weight, head.weight], "weight_decay": weight_decay},
            {"params": [first.bias, head.bias, gate], "weight_decay": 0},
        ]
        if optimizer == "adamw":
            reference_optimizer = torch.optim.AdamW(groups, learning_rate, betas=(0.7, 0.99))
        else:
            reference_optimizer = torch.optim.SGD(groups, learning_rate, momentum=0.7)
        sampler, noise = BatchSampler(job, [specs[member]], 0), make_noise()
        for [rows], offsets in (
            batch for epoch in range(2) for batch in zip(*sampler.sample_epoch(epoch), strict=True)
        ):
            noise.set_offsets(offsets)
            inputs, hidden, mask = (noise.sample_values("normal", (1, len(rows), width))[0] for width in (6, 16, 16))
            features = activation()(first((X[rows] + input_noise * inputs) * (3 * gate).exp()) + 0.3 * hidden)
            logits = head(features * (mask > norm.ppf(dropout)) / (1 - dropout))
            reference_optimizer.zero_grad()
            functional.cross_entropy(logits, y[rows], label_smoothing=smoothing).backward()
            reference_optimizer.step()
        first.weight.data *= (3 * gate.data).exp()
        assert_same_layer(trained, "encoder.0", member, first)
        assert_same_layer(trained, "head", member, head)
