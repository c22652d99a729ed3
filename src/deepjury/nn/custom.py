"""A user's module as an encoder."""

import itertools
import threading
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from deepjury.devices import CPU, seed_global_rng
from deepjury.nn.layers import Layer, Shape

EncoderFactory = Callable[[], nn.Module]

# `functional_call` swaps a module's tensors in place, and construction seeds the global generator.
_MODULE_LOCK = threading.RLock()


class CustomEncoder(Layer):
    """One module from `factory` for each member, with their tensors stacked like those of any other layer.

    The module takes (row, channel, height, width) images or (row, feature) inputs. Its output for a row is
    flattened to features.
    """

    def __init__(self, member_count: int, input_shape: Shape, factory: EncoderFactory) -> None:
        super().__init__(member_count, input_shape, (), "linear")
        self.factory = factory
        template = self._build_module(0)
        self._templates = (template,)  # in a tuple, so that it is not registered as a submodule
        self.tensor_names = [name for name, _ in _list_tensors(template)]
        for index, (_, tensor) in enumerate(_list_tensors(template)):
            stacked = torch.empty(member_count, *tensor.shape, dtype=tensor.dtype)
            if isinstance(tensor, nn.Parameter):
                self.register_parameter(f"t{index}", nn.Parameter(stacked, tensor.requires_grad))
            else:
                self.register_buffer(f"t{index}", stacked)
        self.output_shape = (self._run_probe(template.eval()).shape[1],)

    def compute_fingerprint(self) -> tuple[str, np.ndarray]:
        """Identify the module by its repr and its training-mode output, as a function has no stable hash."""
        module = self._build_module(0).train()
        return repr(module), self._run_probe(module).numpy().round(4)

    def reset_parameters(self, member_index: int, rng: np.random.Generator) -> None:
        for index, (_, tensor) in enumerate(_list_tensors(self._build_module(int(rng.integers(2**63))))):
            getattr(self, f"t{index}").data[member_index] = tensor.detach()

    def forward(self, x: Tensor) -> Tensor:
        stacks = [getattr(self, f"t{index}") for index in range(len(self.tensor_names))]
        # Batch normalisation updates buffers in place. Passing them as `.data` keeps autograd from treating
        # that as a modification of the other members' views of the same stack.
        stacks = [stack.data if self.training and not stack.requires_grad else stack for stack in stacks]
        features = []
        with _MODULE_LOCK:
            module = self._templates[0].train(self.training)
            for member_index, inputs in enumerate(self.reshape_input(x)):
                tensors = {name: stack[member_index] for name, stack in zip(self.tensor_names, stacks, strict=True)}
                features.append(functional_call(module, tensors, (_to_channels_first(inputs),)).flatten(1))
        return torch.stack(features)

    def _run_probe(self, module: nn.Module) -> Tensor:
        """Return the module's flattened output for 16 fixed random rows."""
        with _MODULE_LOCK, seed_global_rng(0, CPU), torch.no_grad(), CPU:
            return module(_to_channels_first(torch.rand(16, *self.input_shape))).flatten(1)

    def _build_module(self, seed: int) -> nn.Module:
        with _MODULE_LOCK, seed_global_rng(seed, CPU), CPU:
            module = self.factory()
            if not isinstance(module, nn.Module):
                raise ValueError(f"the encoder function must return a torch.nn.Module; got {module!r:.80}")
            inputs = _to_channels_first(torch.zeros(2, *self.input_shape))
            try:  # also initialises lazy modules
                module.eval()(inputs)
            except RuntimeError as error:
                raise ValueError(f"the encoder cannot take rows of shape {tuple(inputs.shape[1:])}: {error}") from error
        return module


def _list_tensors(module: nn.Module) -> list[tuple[str, Tensor]]:
    return list(itertools.chain(module.named_parameters(), module.named_buffers()))


def _to_channels_first(inputs: Tensor) -> Tensor:
    return inputs.movedim(-1, 1).contiguous()
