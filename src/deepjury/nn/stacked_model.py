"""Inference with trained networks."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from deepjury.config.network import NetworkConfig
from deepjury.devices import copy_to_device, resolve_compute_dtype
from deepjury.nn.custom import EncoderFactory
from deepjury.nn.network import Network

StateDict = dict[str, Tensor]

MAX_ACTIVATION_VALUES = {"cpu": 2**19, "cuda": 2**26}  # on a CPU, a block's activations should fit the cache


def normalize_inputs(inputs: Tensor, config: NetworkConfig) -> Tensor:
    """Convert stored inputs, which may be 8-bit, to the float32 values that a network takes."""
    if config.input_range is None or config.input_range == (0, 1):
        return inputs.float()
    low, high = config.input_range
    values = inputs.to(torch.float32, copy=True)
    return (values.sub_(low) if low else values).mul_(1 / (high - low))


def concatenate_state_dicts(state_dicts: Sequence[StateDict]) -> StateDict:
    return {name: torch.cat([state[name] for state in state_dicts]) for name in state_dicts[0]}


def allocate_state_dict(
    config: NetworkConfig, network_count: int, factory: EncoderFactory | None, device: torch.device | None = None
) -> StateDict:
    """Return uninitialised tensors for the weights of `network_count` trained networks."""
    template = Network.build_on_meta_device(config, network_count, factory).state_dict()
    # `empty_like` of a meta tensor would import SymPy, which takes longer than a small fit.
    return {name: torch.empty(value.shape, dtype=value.dtype, device=device) for name, value in template.items()}


def slice_state_dict(state: StateDict, index: int | slice) -> StateDict:
    """Return views of every tensor along its first axis."""
    return {name: value[index] for name, value in state.items()}


def add_prefix(state: StateDict, prefix: str) -> StateDict:
    return {f"{prefix}.{name}": value for name, value in state.items()}


def select_prefix(state: StateDict, prefix: str) -> StateDict:
    """Invert `add_prefix`, and drop the tensors with another prefix."""
    start = f"{prefix}."
    return {name.removeprefix(start): value for name, value in state.items() if name.startswith(start)}


class StackedModel:
    """The weights of any number of networks of one configuration. They are stored and pickled on the CPU."""

    def __init__(self, config: NetworkConfig, weights: StateDict, factory: EncoderFactory | None) -> None:
        self.config, self.weights, self.factory = config, weights, factory
        try:
            template = Network.build_on_meta_device(config, len(self), factory)
        except (RuntimeError, TypeError, KeyError):  # a missing tensor, or a size that overflows
            raise ValueError("the weights do not match the network configuration") from None
        if _get_layout(template.state_dict()) != _get_layout(weights):
            cause = "they were trained with another encoder" if factory else "the network configuration differs"
            raise ValueError(f"the weights have unexpected shapes: {cause}")
        self.feature_count, self.max_width = template.feature_count, max(template.layer_widths)
        self._network_cache: dict[tuple[range, torch.device], Network] = {}

    def __len__(self) -> int:
        return len(self.weights["head.bias"])

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_network_cache": {}}

    def get_batch_size(self, device: torch.device) -> int:
        return max(1, MAX_ACTIVATION_VALUES[device.type] // self.max_width)

    def iterate_batches(self, inputs: np.ndarray, device: torch.device) -> Iterator[Tensor]:
        """Yield normalised batches of `inputs` on `device`."""
        batch_size = self.get_batch_size(device)
        for start in range(0, len(inputs), batch_size):
            yield normalize_inputs(copy_to_device(inputs[start : start + batch_size], device), self.config)

    @torch.no_grad()
    def compute_logits(self, x: Tensor, networks: range) -> Tensor:
        """Return (network, row, output) logits for (row, ...) normalised inputs."""
        # Few rows pass through many networks at once. Powers of two limit the number of cached blocks.
        # Convolutions are stacked only for one row, as in ONNX export, whose time grows with the operation count.
        row_count = 1 if torch.compiler.is_exporting() else len(x)
        is_stacked = self.config.encoder == "dense" or (self.config.encoder == "conv" and row_count == 1)
        max_block_size = self.get_batch_size(x.device) // row_count if is_stacked else 1
        block_size = 2 ** max(0, max_block_size.bit_length() - 1)
        blocks = [networks[start : start + block_size] for start in range(0, len(networks), block_size)]
        # A GPU is over ten times faster in bfloat16. A CPU gains little, and keeps the precision of the ONNX graph.
        is_reduced = x.is_cuda and resolve_compute_dtype(self.config.recipe.precision, x.device) == torch.bfloat16
        with torch.autocast("cuda", torch.bfloat16) if is_reduced else nullcontext():
            x = x.bfloat16() if is_reduced and self.config.encoder == "dense" else x
            logits = [self._get_network(block, x.device)(x.expand(len(block), *x.shape)) for block in blocks]
        return torch.cat(logits).float()

    @torch.no_grad()
    def compute_features(self, x: Tensor) -> Tensor:
        """Return the (row, feature) output of the first network's encoder."""
        return self._get_network(range(1), x.device).compute_features(x[None])[0].flatten(1)

    def encode_inputs(self, inputs: np.ndarray, device: torch.device) -> np.ndarray:
        """Apply `compute_features` to any number of stored inputs."""
        batches = self.iterate_batches(inputs, device)
        return np.concatenate([self.compute_features(x).cpu().numpy() for x in batches])

    def _get_network(self, block: range, device: torch.device) -> Network:
        """Return a module that shares the weights of the networks in `block`."""
        if (block, device) not in self._network_cache:
            network = Network.build_on_meta_device(self.config, len(block), self.factory)
            network.load_state_dict(slice_state_dict(self.weights, slice(block.start, block.stop)), assign=True)
            self._network_cache[block, device] = network.to(device)
        return self._network_cache[block, device]


def _get_layout(state: StateDict) -> dict[str, tuple[torch.Size, torch.dtype]]:
    return {name: (value.shape, value.dtype) for name, value in state.items()}
