"""Decoders for denoising. They exist only during training."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from deepjury.nn.layers import Layer, LinearEnsemble
from deepjury.nn.matmul import apply_linear


class TiedDecoder(nn.Module):
    """Maps a dense layer's outputs back to its inputs through the transpose of its own weights."""

    def __init__(self, layer: LinearEnsemble) -> None:
        super().__init__()
        self.weight = layer.weight
        self.bias = nn.Parameter(torch.zeros(layer.member_count, *layer.input_shape))

    def forward(self, hidden: Tensor) -> Tensor:
        return apply_linear(hidden, self.weight.to(hidden.dtype).mT, self.bias.to(hidden.dtype))


class LadderCombinator(nn.Module):
    """Combines a top-down signal u with a noisy activation z, unit by unit.

    The result is f(z, u) + w·sigmoid(g(z, u)), where f and g are each a + b·u + c·z + d·z·u. It is
    initialised as a function of z alone.
    """

    def __init__(self, member_count: int, unit_count: int) -> None:
        super().__init__()
        initial = (0, 0, 1, 0, 0, 0, 1, 0, 1)
        self.terms = nn.ParameterList(torch.full((member_count, unit_count), float(value)) for value in initial)

    def forward(self, z: Tensor, u: Tensor) -> Tensor:
        shape = u.shape
        u = u.flatten(1, -2)
        z = z.reshape(u.shape).to(u.dtype)
        *coefficients, weight = (term.to(u.dtype)[:, None] for term in self.terms)
        f, g = (
            torch.addcmul(torch.addcmul(a, b, u), torch.addcmul(c, d, u), z)
            for a, b, c, d in (coefficients[:4], coefficients[4:])
        )
        return torch.addcmul(f, weight, g.sigmoid()).view(shape)


class LadderDecoder(nn.Module):
    """Reconstructs an encoder's input from its output and from the noisy activations of each layer."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        decoder_layers = [layer.build_decoder_layer(normalize=True) for layer in reversed(layers)]
        self.layers = nn.ModuleList(decoder_layers)
        self.combinators = nn.ModuleList(
            LadderCombinator(layer.member_count, layer.output_shape[-1]) for layer in decoder_layers
        )

    def forward(self, top_down: Tensor, laterals: Sequence[Tensor]) -> Tensor:
        """`laterals` are the noisy values at the input of each layer, lowest first."""
        for layer, combinator, lateral in zip(self.layers, self.combinators, reversed(laterals), strict=True):
            top_down = combinator(lateral, layer(top_down))
        return top_down
