"""Muon: momentum whose update is orthogonalised for each member's matrix (Jordan et al., 2024)."""

import torch
from torch import Tensor

NEWTON_SCHULZ_STEPS = 4
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
UPDATE_RMS = 0.2  # that of a typical AdamW update, so that both optimizers take the same learning rate


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of (member, row, column) matrices close to 1, with a Newton-Schulz iteration."""
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices  # the Gram matrix is formed on the shorter side
    x = x / torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True).clamp_min(1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x


def apply_muon_update(
    parameter: Tensor,
    gradient: Tensor,
    exp_avg: Tensor,
    learning_rates: Tensor,
    weight_decays: Tensor,
    momentum: float,
    dtype: torch.dtype,
) -> None:
    """Update a (member, ..., unit) parameter, with (member,) learning rates and decoupled weight decays."""
    nesterov_gradient = gradient.lerp(exp_avg.lerp_(gradient, 1 - momentum), momentum)
    update = orthogonalize_matrices(nesterov_gradient.flatten(1, -2).to(dtype)).float()
    rates, weights = learning_rates.float()[:, None, None], parameter.data.view(update.shape)
    weights.mul_(1 - rates * weight_decays[:, None, None])
    weights.addcmul_(update, rates, value=-UPDATE_RMS * max(update.shape[1:]) ** 0.5)
