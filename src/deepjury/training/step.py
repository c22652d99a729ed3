"""One optimisation step. It runs the same operations every time, so it can be recorded as a CUDA graph."""

import torch
from torch import Tensor

from deepjury.devices import use_compute_dtype
from deepjury.training.dataset import DeviceDataset
from deepjury.training.objectives import Objective
from deepjury.training.optimizer import Optimizer


def run_step(
    objective: Objective,
    optimizer: Optimizer,
    dataset: DeviceDataset,
    dtype: torch.dtype,
    row_indices: Tensor,
    noise_offsets: Tensor,
) -> Tensor:
    """Train on the (member, row) `row_indices`, and return the (member,) losses."""
    dataset.noise.set_offsets(noise_offsets)
    x = dataset.get_augmented_batch(row_indices)
    with use_compute_dtype(dtype, dataset.device):
        losses = objective(x, row_indices, dataset.noise)
    # Members share no weights, so the gradient of the sum is each member's own gradient.
    parameters = list(optimizer.parameters.values())
    optimizer.apply_gradients(torch.autograd.grad(losses.sum(), parameters, materialize_grads=True))
    return losses.detach()
