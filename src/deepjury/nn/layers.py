"""Layers of stacked members. Activations are (member, row, ..., unit), and weights also end in the unit axis."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from deepjury.nn.matmul import apply_linear

Shape = tuple[int, ...]

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "gelu": functional.gelu,
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "linear": lambda z: z,
}
BATCH_NORM_EPSILON = 1e-5
GATE_MULTIPLIER = 3  # raises the effective learning rate of the gates


class Layer(nn.Module, ABC):
    """One layer of an encoder. `forward` returns the pre-activation, to which training adds noise."""

    def __init__(self, member_count: int, input_shape: Shape, output_shape: Shape, activation: str) -> None:
        super().__init__()
        self.member_count, self.input_shape, self.output_shape = member_count, input_shape, output_shape
        self.activation = activation

    def apply_activation(self, z: Tensor) -> Tensor:
        return ACTIVATIONS[self.activation](z)

    def reshape_input(self, x: Tensor) -> Tensor:
        """Reshape `x` to `input_shape`. A no-op reshape is skipped, as it would add an autograd node."""
        return x if x.shape[2:] == self.input_shape else x.reshape(*x.shape[:2], *self.input_shape)

    @abstractmethod
    def reset_parameters(self, member_index: int, rng: np.random.Generator) -> None:
        """Sample one member's initial weights."""

    def build_decoder_layer(self, normalize: bool) -> "Layer":
        """Return a new linear layer from this layer's output shape to its input shape."""
        sizes = math.prod(self.output_shape), math.prod(self.input_shape)
        return LinearEnsemble(self.member_count, *sizes, "linear", normalize)

    def fold_batch_norm(self, x: Tensor) -> Tensor:
        """Fold normalisation and gates into the weights, with the statistics of clean inputs; return their output."""
        return self(x)


class AffineLayer(Layer):
    """A linear map, optional batch normalisation, and a bias."""

    def __init__(
        self,
        member_count: int,
        input_shape: Shape,
        output_shape: Shape,
        activation: str,
        normalize: bool,
        fan_in_shape: Shape,
    ) -> None:
        super().__init__(member_count, input_shape, output_shape, activation)
        self.normalize = normalize
        self.weight = nn.Parameter(torch.empty(member_count, *fan_in_shape, output_shape[-1]))
        self.bias = nn.Parameter(torch.zeros(member_count, output_shape[-1]))

    @abstractmethod
    def apply_weights(self, x: Tensor, bias: Tensor | None) -> Tensor:
        """Apply the linear map."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.normalize:
            return self.apply_weights(self.reshape_input(x), self.bias)
        return self.apply_batch_norm(self.apply_weights(self.reshape_input(x), None))

    def apply_batch_norm(self, z: Tensor) -> Tensor:
        # With (member, unit) as the channel axis, one fused call gives each member its own statistics.
        by_row, bias = z.flatten(1, -2).transpose(0, 1), self.bias.flatten()
        normalized = functional.batch_norm(
            by_row.flatten(1), None, None, torch.ones_like(bias), bias, True, 0.0, BATCH_NORM_EPSILON
        )
        return normalized.view(by_row.shape).transpose(0, 1).reshape(z.shape)

    def reset_parameters(self, member_index: int, rng: np.random.Generator) -> None:
        weight = self.weight.data[member_index]
        fan_in = weight.numel() // weight.shape[-1]
        # A sigmoid's derivative is at most 1/4, so with smaller weights the gradients of a deep stack vanish.
        is_sigmoid = self.activation == "sigmoid"
        bound = 4 * math.sqrt(6 / (fan_in + weight.shape[-1])) if is_sigmoid else fan_in**-0.5
        weight.copy_(torch.from_numpy(rng.random(weight.shape, np.float32))).sub_(0.5).mul_(2 * bound)

    def fold_batch_norm(self, x: Tensor) -> Tensor:
        if not self.normalize:
            return self(x)
        z = self.apply_weights(self.reshape_input(x), None)
        rows = z.flatten(1, -2)
        mean = rows.mean(1)
        scale = ((rows - mean[:, None]).square_().mean(1) + BATCH_NORM_EPSILON).rsqrt()
        self.weight.data.view(self.member_count, -1, scale.shape[1]).mul_(scale[:, None])
        self.bias.data.sub_(mean * scale)
        self.normalize = False
        return torch.addcmul(self.bias[:, None], rows, scale[:, None]).view(z.shape)


class LinearEnsemble(AffineLayer):
    """A fully connected layer with (member, input, unit) weights."""

    def __init__(
        self, member_count: int, input_size: int, output_size: int, activation: str, normalize: bool = False
    ) -> None:
        super().__init__(member_count, (input_size,), (output_size,), activation, normalize, (input_size,))

    def get_effective_weight(self) -> Tensor:
        return self.weight

    def apply_weights(self, x: Tensor, bias: Tensor | None) -> Tensor:
        return apply_linear(x, self.get_effective_weight(), bias)


class GatedLinearEnsemble(LinearEnsemble):
    """A fully connected layer with a learnt positive scale for each input."""

    def __init__(self, member_count: int, input_size: int, output_size: int, activation: str, normalize: bool) -> None:
        super().__init__(member_count, input_size, output_size, activation, normalize)
        self.gate: nn.Parameter | None = nn.Parameter(torch.zeros(member_count, input_size))

    def get_effective_weight(self) -> Tensor:
        # Scaling the weights instead of the inputs avoids the matrix product for the inputs' gradient.
        return self.weight if self.gate is None else self.weight * (GATE_MULTIPLIER * self.gate).exp()[..., None]

    def fold_batch_norm(self, x: Tensor) -> Tensor:
        self.weight.data, self.gate = self.get_effective_weight().detach(), None
        return super().fold_batch_norm(x)
