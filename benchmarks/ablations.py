"""The gain of each fast path: python benchmarks/ablations.py [NAME ...]

Each fast path is disabled by a patch, on the workload that it is meant for. The runs with and without the patch
alternate, as the speed of a machine drifts, and the ratio is that of their shortest times.
"""

import argparse
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.optim.adamw import adamw
from unit import describe_hardware, time_call

from deepjury import JuryClassifier, Noise, Recipe
from deepjury.nn.matmul import IS_AMD, USE_ONEDNN

FLOAT32 = Recipe(precision="float32")
HAS_THREADS = torch.get_num_threads() > 1


@dataclass(frozen=True)
class Workload:
    """A fit on random 8-bit images, which reach the networks without a costly preprocessor."""

    member_count: int
    layer_sizes: tuple[int, ...]
    row_count: int
    overrides: dict[str, Any] = field(default_factory=dict)
    side: int = 28
    class_count: int = 10

    def build_call(self, scale: float) -> Callable[[], object]:
        rng, row_count = np.random.default_rng(0), max(4 * self.class_count, round(scale * self.row_count))
        X = rng.integers(256, size=(row_count, self.side, self.side), dtype=np.uint8)
        y = np.arange(row_count) % self.class_count
        parameters = {"encoder": "dense", "denoising": None, "distortion": None, "noise": Noise(), "recipe": Recipe()}
        parameters |= {"epochs": 1, "batch_size": 256, "learning_rate": 0.002, "device": "cpu", "random_state": 0}
        classifier = JuryClassifier(
            self.member_count, hidden_layer_sizes=self.layer_sizes, **parameters | self.overrides
        )
        classifier.fit(X[:256], y[:256])  # also performs the lazy imports
        return partial(classifier.fit, X, y)


class TableWorkload:
    """Prediction with the default ensemble of a generated table."""

    def build_call(self, scale: float) -> Callable[[], object]:
        X = np.random.default_rng(0).normal(size=(max(600, round(scale * 20_000)), 8))
        y = (X[:, :3] > 0).sum(1) % 2
        classifier = JuryClassifier(compute_budget="fast", device="cpu", random_state=0).fit(X[:600], y[:600])
        return partial(classifier.predict_proba, X)


@dataclass(frozen=True)
class Ablation:
    target: str
    """The attribute to patch, relative to the package."""
    replacement: Any
    workload: Workload | TableWorkload
    is_applicable: bool = True
    needs_new_process: bool = False
    """Whether the fast path changes the process irreversibly."""


def sample_new_noise(self: Any, kind: str, shape: Any, level: Any = 1.0, dtype: Any = None) -> torch.Tensor:
    """Sample the two kinds of noise that the workload uses, as PyTorch's own layers do."""
    level = float(np.max(level))
    if kind == "normal":
        return torch.empty(shape).normal_(0, level)
    return torch.empty(shape).bernoulli_(1 - level).div_(1 - level)


def run_unfused_adamw(*tensors: Any, lr: torch.Tensor, **options: Any) -> None:
    adamw(*tensors, lr=float(lr), **options | {"fused": False})


def return_constant(value: Any) -> Callable[..., Any]:
    return lambda *arguments: value


CONV_RECIPE = Recipe(precision="float32", normalize=True, pool_after=(1, 3), global_pool=True)
CONV_WORKLOAD = Workload(2, (32, 48, 48, 96, 96), 5000, {"encoder": "conv", "batch_size": 128, "recipe": CONV_RECIPE})
ABLATIONS = {
    "stacking": Ablation(
        "execution.networks.get_max_block_size",
        return_constant(1),
        Workload(16, (64, 64), 6400, {"batch_size": 64}, side=4),
    ),
    "fit-threads": Ablation(
        "execution.networks.get_worker_thread_count",
        return_constant(1),
        Workload(2, (32, 64), 7500, {"encoder": "conv", "batch_size": 128}),
        HAS_THREADS,
    ),
    "prediction-threads": Ablation(
        "ensemble.ensemble.MIN_ROWS_PER_THREAD",
        10**12,
        TableWorkload(),
        HAS_THREADS,
    ),
    "thin-products": Ablation(
        "nn.matmul.is_thin", return_constant(False), Workload(8, (256,), 150_000, {"recipe": FLOAT32}, side=4), IS_AMD
    ),
    "onednn": Ablation("nn.matmul.USE_ONEDNN", False, Workload(2, (1000, 1000), 4000, {"recipe": FLOAT32}), USE_ONEDNN),
    "winograd": Ablation("nn.conv.should_use_winograd", return_constant(False), CONV_WORKLOAD),
    "tied-weight-layout": Ablation(
        "nn.matmul.is_tied_weight",
        return_constant(False),
        Workload(2, (1000, 1000), 1000, {"denoising": "layerwise", "batch_size": 100}),
    ),
    "frozen-layer-cache": Ablation(
        "training.objectives.MAX_CACHE_BYTES",
        0,
        Workload(2, (1000, 1000, 1000), 500, {"denoising": "layerwise", "batch_size": 100, "epochs": 20}),
    ),
    "sparse-codes": Ablation(
        "training.targets.MAX_SPARSE_DENSITY",
        0,
        Workload(8, (64,), 20_000, {"code": "ovo", "switch_rate": 0.1}, side=4, class_count=26),
    ),
    "precomputed-noise": Ablation(
        "training.noise.PrecomputedNoise.sample_values",
        sample_new_noise,
        Workload(4, (256, 256), 6000, {"noise": Noise(inputs=0.1, dropout=0.1), "recipe": FLOAT32}),
    ),
    "fused-optimizer": Ablation(
        "training.optimizer.adamw", run_unfused_adamw, Workload(2, (1000, 1000), 3000, {"batch_size": 100})
    ),
    "heap-retention": Ablation(
        "training.block.retain_heap_pages",
        return_constant(None),
        CONV_WORKLOAD,
        needs_new_process=True,
    ),
    # A high learning rate kills many units, whose first moments are subnormal about 800 steps later.
    "subnormal-flush": Ablation(
        "training.optimizer.Optimizer.flush_subnormals",
        return_constant(None),
        Workload(1, (256, 256), 32_000, {"batch_size": 16, "learning_rate": 0.03}, side=4),
    ),
    "batched-forest": Ablation("ensemble.groups.trees.MIN_BATCH_ROWS", 10**12, TableWorkload()),
    "cuda-graphs": Ablation(
        "training.trainer.should_use_cuda_graph",
        return_constant(False),
        Workload(16, (256, 256), 64_000, {"batch_size": 64, "device": "cuda"}, side=4),
        torch.cuda.is_available(),
    ),
}


def measure_seconds(name: str, is_disabled: bool, scale: float, repeat_count: int) -> float:
    ablation = ABLATIONS[name]
    with mock.patch(f"deepjury.{ablation.target}", ablation.replacement) if is_disabled else nullcontext():
        call = ablation.workload.build_call(scale)
        return min(time_call(call)[1] for _ in range(repeat_count))


def measure_ablation(name: str, scale: float, round_count: int) -> np.ndarray:
    """Return the seconds with the fast path, and without it."""
    if ABLATIONS[name].needs_new_process:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            return np.array(
                [pool.submit(measure_seconds, name, flag, scale, round_count).result() for flag in (False, True)]
            )
    return np.min([[measure_seconds(name, flag, scale, 1) for flag in (False, True)] for _ in range(round_count)], 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(ABLATIONS)}")
    parser.add_argument("--scale", type=float, default=1.0, help="the multiplier of each workload's row count")
    parser.add_argument("--rounds", type=int, default=3, help="the number of timings of each variant")
    arguments = parser.parse_args()
    if unknown_names := set(arguments.names) - ABLATIONS.keys():
        parser.error(f"there is no ablation {min(unknown_names)!r}")
    print(f"{describe_hardware()}\n\n| Fast path | With, s | Without, s | Ratio |\n|---|---|---|---|")
    for name in arguments.names or ABLATIONS:
        if not ABLATIONS[name].is_applicable:
            print(f"| {name} | | | not used on this hardware |")
            continue
        enabled, disabled = measure_ablation(name, arguments.scale, arguments.rounds)
        print(f"| {name} | {enabled:.2f} | {disabled:.2f} | {disabled / enabled:.2f} |", flush=True)


if __name__ == "__main__":
    main()
