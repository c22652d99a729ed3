"""Convolutional layers on (member, row, height, width, channel) activations."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from deepjury.config.network import NetworkConfig
from deepjury.nn.layers import AffineLayer, Layer, Shape
from deepjury.nn.winograd import convolve_maps, should_use_winograd

MAX_FEATURE_MAP_SIDE = 32  # the first layer's stride reduces larger images to this, which bounds its cost
MIN_POOLED_SIDE = 6


class Conv2dEnsemble(AffineLayer):
    """A convolution, with max pooling or resizing to reach the size of `output_shape`."""

    def __init__(
        self,
        member_count: int,
        input_shape: Shape,
        output_shape: Shape,
        activation: str,
        normalize: bool,
        stride: int = 1,
        kernel_size: int = 3,
    ) -> None:
        self.stride, self.kernel_size = stride, kernel_size if stride == 1 else max(kernel_size, stride + 1) | 1
        fan_in_shape = (self.kernel_size, self.kernel_size, input_shape[-1])
        super().__init__(member_count, input_shape, output_shape, activation, normalize, fan_in_shape)

    def get_map_size(self) -> Shape:
        """Return the height and width of the pre-activation."""
        return self.output_shape[:2]

    def apply_weights(self, x: Tensor, bias: Tensor | None) -> Tensor:
        size = self.get_map_size()
        if self.stride == 1 and size <= self.input_shape[:2] and should_use_winograd(x, self.weight):
            # The rows stay next to the channels in memory, so that a following layer needs no copy.
            maps = convolve_maps(x.squeeze(0).movedim(0, 2), self.weight.squeeze(0))
            pooled = _pool_maps(maps.flatten(2)[None].permute(0, 3, 1, 2), size).permute(0, 2, 3, 1)
            z = pooled.unflatten(3, maps.shape[2:]).movedim(3, 1)
            return z if bias is None else z + bias
        # Members become the groups of one channels-last convolution. For a block of one, these are views.
        images = x.permute(1, 2, 3, 0, 4).flatten(3).permute(0, 3, 1, 2)
        kernels = self.weight.permute(0, 4, 1, 2, 3).flatten(0, 1).contiguous().permute(0, 3, 1, 2)
        if size > self.input_shape[:2]:
            images = functional.interpolate(images, size)
        bias = None if bias is None else bias.flatten()
        maps = torch.conv2d(images, kernels, bias, self.stride, self.kernel_size // 2, 1, self.member_count)
        return _pool_maps(maps, size).permute(0, 2, 3, 1).unflatten(3, (self.member_count, -1)).permute(3, 0, 1, 2, 4)

    def apply_batch_norm(self, z: Tensor) -> Tensor:
        return _apply_in_memory_order(super().apply_batch_norm, z)

    def apply_activation(self, z: Tensor) -> Tensor:
        return _apply_in_memory_order(super().apply_activation, z)

    def build_decoder_layer(self, normalize: bool) -> Layer:
        return Conv2dEnsemble(self.member_count, self.output_shape, self.input_shape, "linear", normalize)


class AveragedConv2dEnsemble(Conv2dEnsemble):
    """A convolution whose activations are averaged over all positions."""

    def get_map_size(self) -> Shape:
        return self.input_shape[:2]

    def apply_activation(self, z: Tensor) -> Tensor:
        return super().apply_activation(z).mean((2, 3), keepdim=True)


def build_conv_layers(config: NetworkConfig, member_count: int, normalize: bool) -> list[Layer]:
    """Build one convolution for each hidden layer size."""
    layers: list[Layer] = []
    recipe, shape = config.recipe, config.input_shape
    for depth, width in enumerate(config.hidden_layer_sizes, 1):
        stride = 1 if layers else -(-min(shape[:2]) // MAX_FEATURE_MAP_SIDE)
        size, layer_type = [-(-side // stride) for side in shape[:2]], Conv2dEnsemble
        if recipe.global_pool and depth == len(config.hidden_layer_sizes) > 1:
            size, layer_type = [1, 1], AveragedConv2dEnsemble if recipe.global_pool == "average" else Conv2dEnsemble
        elif (not layers or width > shape[2]) if recipe.pool_after is None else depth in recipe.pool_after:
            size = [side // 2 if side >= MIN_POOLED_SIDE else side for side in size]
        kernel_size = recipe.kernel_sizes[depth - 1] if depth <= len(recipe.kernel_sizes) else 3
        layers.append(
            layer_type(member_count, shape, (*size, width), recipe.activation, normalize, stride, kernel_size)
        )
        shape = layers[-1].output_shape
    return layers


def _pool_maps(maps: Tensor, size: Shape) -> Tensor:
    """Reduce (row, channel, height, width) `maps` to `size`, with max pooling."""
    if maps.shape[2:] == size:
        return maps
    return functional.max_pool2d(maps, (maps.shape[2] // size[0], maps.shape[3] // size[1]))


def _apply_in_memory_order(function: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
    """Apply a `function` that treats all rows and positions alike. PyTorch's fast kernels need contiguous inputs."""
    has_leading_positions = not torch.compiler.is_exporting() and z.stride(1) < z.stride(3)
    return function(z.movedim(1, 3)).movedim(3, 1) if has_leading_positions else function(z)
