"""An encoder and its output layer, for a block of members."""

import itertools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor, nn

from deepjury.config.network import NetworkConfig
from deepjury.nn.conv import build_conv_layers
from deepjury.nn.custom import CustomEncoder, EncoderFactory
from deepjury.nn.layers import GatedLinearEnsemble, Layer, LinearEnsemble


class Network(nn.Module):
    """`member_count` networks of one configuration. The first axis of every state tensor is the member.

    With `is_folded`, it is built for trained weights, which include batch normalisation and gates.
    """

    def __init__(
        self, config: NetworkConfig, member_count: int, factory: EncoderFactory | None, is_folded: bool = False
    ) -> None:
        super().__init__()
        normalize = config.recipe.normalize and not is_folded
        self.layers: list[Layer]
        if config.encoder == "custom":
            assert factory is not None
            self.layers = [CustomEncoder(member_count, config.input_shape, factory)]
        elif config.encoder == "conv":
            self.layers = build_conv_layers(config, member_count, normalize)
        else:
            first_type = GatedLinearEnsemble if config.recipe.gates and not is_folded else LinearEnsemble
            self.layers = [
                (LinearEnsemble if depth else first_type)(member_count, *sizes, config.recipe.activation, normalize)
                for depth, sizes in enumerate(itertools.pairwise((config.input_size, *config.hidden_layer_sizes)))
            ]
        self.encoder = nn.ModuleList(self.layers)
        self.views = config.distortion.views if config.distortion else False
        self.feature_count = math.prod(self.layers[-1].output_shape)
        output_size = config.member_outputs // config.networks_per_member
        self.head = LinearEnsemble(member_count, self.feature_count, output_size, "linear")
        self.layer_widths = [config.input_size, *(math.prod(layer.output_shape) for layer in self.layers), output_size]

    @classmethod
    def build_on_meta_device(
        cls, config: NetworkConfig, member_count: int, factory: EncoderFactory | None
    ) -> "Network":
        """Return a folded network whose tensors have shapes but no storage."""
        with torch.device("meta"):
            return cls(config, member_count, factory, is_folded=True).eval().requires_grad_(False)

    def compute_features(self, x: Tensor, depth: int | None = None) -> Tensor:
        """Return the noise-free activations after the first `depth` layers, by default after all."""
        for layer in self.layers[:depth]:
            x = layer.apply_activation(layer(x))
        return x

    def forward(self, x: Tensor) -> Tensor:
        """Map (member, row, ...) inputs to (member, row, output) logits."""
        if self.training or not self.views:
            return self.head(self.compute_features(x))
        views = [x, x.flip(3)] if self.views == "mirror" else _make_shifted_views(x)
        return torch.stack([self.head(self.compute_features(view)) for view in views]).mean(0)

    @torch.no_grad()
    def fold_batch_norm(self, x: Tensor) -> None:
        """Prepare the network for inference, with the statistics of (member, row, ...) clean inputs."""
        self.eval()
        for layer in self.layers:
            x = layer.apply_activation(layer.fold_batch_norm(x))


def _make_shifted_views(images: Tensor) -> list[Tensor]:
    """Return (member, row, height, width, channel) images and their four diagonal shifts, with edge padding."""
    for axis in (2, 3):
        images = torch.cat([images.narrow(axis, 0, 1), images, images.narrow(axis, -1, 1)], axis)
    height, width = images.shape[2] - 2, images.shape[3] - 2
    return [images[:, :, y : y + height, x : x + width] for y, x in ((1, 1), (0, 0), (0, 2), (2, 0), (2, 2))]


def reset_parameters(module: nn.Module, rngs: Sequence[np.random.Generator], thread_count: int = 1) -> None:
    """Initialise every layer of `module`, with one generator for each member."""
    layers = [layer for layer in module.modules() if isinstance(layer, Layer)]

    def reset_member(member_index: int) -> None:
        for layer in layers:
            layer.reset_parameters(member_index, rngs[member_index])

    with ThreadPoolExecutor(thread_count) as pool:
        list((pool.map if thread_count > 1 else map)(reset_member, range(len(rngs))))
