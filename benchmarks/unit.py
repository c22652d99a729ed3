"""Measure R, the unit of cost: the time of one SDAE-3 under the 2015 recipe in plain float32 PyTorch.

That is 784-1000-1000-1000-10 with sigmoids, SGD, batches of 100 and 50,000 rows, for 40 epochs on each
of three tied-weight denoising layers and 40 of fine-tuning. It is estimated from 100 steps of each stage.
The upper layers get their inputs at no cost, which can only make R smaller and the budgets tighter.
"""

import platform
import statistics
import time
from pathlib import Path

import joblib
import torch
from torch import nn
from torch.nn import functional

from deepjury.devices import resolve_compute_dtype

STEPS_PER_STAGE = 40 * 50_000 // 100


def describe_hardware() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    name = names[0].split(": ")[1] if names else platform.processor()
    features = f"{torch.backends.cpu.get_cpu_capability()}, {resolve_compute_dtype('auto', torch.device('cpu'))}"
    return f"{joblib.cpu_count()} cores of {name} ({features}), PyTorch {torch.__version__}"


def time_call(function, *arguments):
    """Return the result of a call, and its seconds."""
    start_time = time.perf_counter()
    return function(*arguments), time.perf_counter() - start_time


def measure_reference_seconds() -> float:
    """Return the median of three estimates, in seconds."""
    stages = (
        lambda: _build_denoising_stage(784),
        lambda: _build_denoising_stage(1000),
        lambda: _build_denoising_stage(1000),
        _build_fine_tuning_stage,
    )
    return statistics.median(sum(STEPS_PER_STAGE * _measure_step_seconds(*s()) for s in stages) for _ in range(3))


def _build_denoising_stage(width):
    layer, bias, x = nn.Linear(width, 1000), nn.Parameter(torch.zeros(width)), torch.rand(100, width)

    def compute_loss():
        hidden = layer(x * (torch.rand_like(x) > 0.1)).sigmoid()
        reconstruction = functional.linear(hidden, layer.weight.T, bias)
        return functional.binary_cross_entropy_with_logits(reconstruction, x, reduction="sum") / len(x)

    return compute_loss, [*layer.parameters(), bias]


def _build_fine_tuning_stage():
    hidden = [part for width in (784, 1000, 1000) for part in (nn.Linear(width, 1000), nn.Sigmoid())]
    network, x, y = nn.Sequential(*hidden, nn.Linear(1000, 10)), torch.rand(100, 784), torch.arange(100) % 10
    return lambda: functional.cross_entropy(network(x), y), network.parameters()


def _measure_step_seconds(compute_loss, parameters) -> float:
    optimizer = torch.optim.SGD(parameters, 0.02)
    for step in range(-5, 100):
        if step == 0:
            start_time = time.perf_counter()
        optimizer.zero_grad()
        compute_loss().backward()
        optimizer.step()
    return (time.perf_counter() - start_time) / 100


if __name__ == "__main__":
    print(f"{describe_hardware()}: R = {measure_reference_seconds():.0f} s")
