"""CUDA graphs. Launching the kernels of a small step from Python takes longer than running them."""

import threading
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from deepjury.config.network import NetworkConfig

WARMUP_STEPS, MIN_GRAPH_STEPS = 3, 64


def should_use_cuda_graph(config: NetworkConfig, device: torch.device, step_count: int) -> bool:
    """Whether a stage can be recorded, and has enough steps to amortise the recording."""
    return (
        device.type == "cuda"
        and step_count >= MIN_GRAPH_STEPS
        and config.encoder != "custom"  # a user's module may have data-dependent control flow
        and threading.current_thread() is threading.main_thread()  # a process records one graph at a time
    )


class CUDAGraphStep:
    """Runs `step` a few times, records its kernels once, and then replays them with one launch.

    Only the values of the arguments, and of the tensors that `step` holds, may change between calls.
    Each call overwrites the previous result.
    """

    def __init__(self, step: Callable[..., Tensor], device: torch.device) -> None:
        self._step, self._device, self._call_count = step, device, 0
        self._graph = torch.cuda.CUDAGraph()

    def close(self) -> None:
        """Free the graph now: its destructor frees the stream's workspace, which a later graph may use."""
        self._graph.reset()

    def __call__(self, *arguments: Tensor) -> Tensor:
        self._call_count += 1
        with torch.cuda.device(self._device):
            if self._call_count <= WARMUP_STEPS:
                return self._run_warmup_step(arguments)
            if self._call_count == WARMUP_STEPS + 1:
                self._record_graph(arguments)
            for static_input, argument in zip(self._static_inputs, arguments, strict=True):
                static_input.copy_(argument)
            self._graph.replay()
        return self._static_output

    def _run_warmup_step(self, arguments: tuple[Tensor, ...]) -> Tensor:
        """Libraries initialise per-stream state lazily, which is not allowed during recording."""
        main_stream, side_stream = torch.cuda.current_stream(), _get_side_stream(torch.cuda.current_device())
        side_stream.wait_stream(main_stream)
        with torch.cuda.stream(side_stream):
            output = self._step(*arguments)
        main_stream.wait_stream(side_stream)
        return output

    def _record_graph(self, arguments: tuple[Tensor, ...]) -> None:
        self._static_inputs = [argument.clone() for argument in arguments]
        side_stream = _get_side_stream(torch.cuda.current_device())
        with torch.cuda.graph(self._graph, stream=side_stream, capture_error_mode="thread_local"):
            self._static_output = self._step(*self._static_inputs)


@cache
def _get_side_stream(gpu_index: int) -> torch.cuda.Stream:
    """Return one stream for each GPU, as cuBLAS keeps a workspace for every stream that it has used."""
    return torch.cuda.Stream(gpu_index)
