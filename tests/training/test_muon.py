"""Muon, against its definition by the singular value decomposition."""

import pytest
import torch

from deepjury import Recipe
from deepjury.training.muon import NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_STEPS, UPDATE_RMS
from deepjury.training.optimizer import Optimizer


def orthogonalize_by_svd(matrix):
    left, values, right = torch.linalg.svd(matrix, full_matrices=False)
    values, (a, b, c) = values / values.norm(), NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_STEPS):
        values = a * values + b * values**3 + c * values**5
    return left * values @ right


@pytest.mark.parametrize("shape", [(6, 9), (9, 6), (3, 3, 2, 4)])
def test_each_member_follows_the_update_rule_and_the_head_follows_adamw(shape):
    generator, learning_rates, weight_decays = torch.Generator().manual_seed(0), (0.01, 0.05), (0.0, 0.5)
    hidden, head = (torch.randn(2, *sizes, generator=generator) for sizes in (shape, (4, 3)))
    expected, expected_head, momentum = hidden.flatten(1, -2).clone(), head[1].clone(), 0
    reference_optimizer = torch.optim.AdamW([expected_head], 0.05, betas=(0.9, 0.99), weight_decay=0.5)
    parameters = {"network.encoder.0.weight": hidden, "network.head.weight": head}
    optimizer = Optimizer(parameters, Recipe(optimizer="muon"), learning_rates, weight_decays)
    for _ in range(3):
        gradient, head_gradient = (torch.randn(value.shape, generator=generator) for value in (hidden, head))
        optimizer.apply_gradients([gradient, head_gradient])
        expected_head.grad = head_gradient[1]
        reference_optimizer.step()
        momentum = 0.9 * momentum + gradient
        for member, direction in enumerate((gradient + 0.9 * momentum).flatten(1, -2)):
            update = UPDATE_RMS * max(direction.shape) ** 0.5 * orthogonalize_by_svd(direction)
            expected[member] -= learning_rates[member] * (update + weight_decays[member] * expected[member])
    torch.testing.assert_close((hidden.flatten(1, -2), head[1]), (expected, expected_head))
