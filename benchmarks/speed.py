"""Whole `fit` and `predict_proba` calls beside the peers': python benchmarks/speed.py wide narrow pairs

It uses a GPU if there is one. Each peer is timed with one worker and with one for each core. The libraries
alternate for some rounds, as the speed of a shared machine drifts, and each keeps its best time for each
call. Workers are started, and PyTorch's lazy imports made, before any timing.
"""

import argparse
import itertools
import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace

import joblib
import numpy as np
import peers
import torch
from peers import BFLOAT16, DEVICE, Workload
from sklearn.datasets import make_classification
from unit import describe_hardware, time_call

from deepjury import load_named
from deepjury.devices import resolve_compute_dtype

TRAINING_ROWS, HELD_OUT_ROWS = 10_240, 10_000  # the first half of the latter are validation rows, the rest test rows
DEEPJURY_VARIANTS = (peers.fit_deepjury, peers.fit_deepjury_float32) if BFLOAT16 else (peers.fit_deepjury,)
BAGGING_VARIANTS = (
    *DEEPJURY_VARIANTS,
    peers.fit_deepjury_defaults,
    peers.fit_torch_loop,
    peers.fit_torchensemble,
    peers.fit_deepjury_defaults_matched,
    peers.fit_scikit_learn,
    peers.fit_skorch,
)
PARALLEL_VARIANTS = (peers.fit_torchensemble, peers.fit_scikit_learn, peers.fit_skorch, peers.fit_scikit_learn_ovo)


def make_wide_workload():
    mnist = load_named("mnist")
    X, y = mnist.X.reshape(-1, 784).astype(np.float32) / 255, mnist.y.astype(np.int64)
    return Workload(X, y, 8, (784, 1000, 1000, 1000, 10), 4), BAGGING_VARIANTS


def make_narrow_workload():
    shape = {"n_informative": 12, "n_classes": 10, "n_clusters_per_class": 1, "class_sep": 2}
    X, y = make_classification(TRAINING_ROWS + HELD_OUT_ROWS, 16, random_state=0, **shape)
    return Workload(((X - X.min()) / np.ptp(X)).astype(np.float32), y, 32, (16, 256, 256, 256, 10), 6), BAGGING_VARIANTS


def make_pairs_workload():
    """Of the learning rates 0.001, 0.01 and 0.03, the last gave both libraries their lowest validation error."""
    workload = replace(
        make_narrow_workload()[0], member_count=25, sizes=(16, 64, 64, 10), epochs=15, learning_rate=0.03
    )
    return workload, (peers.fit_deepjury_ovo, peers.fit_deepjury_ovo_short, peers.fit_scikit_learn_ovo)


def make_hundred_workload():
    """The networks of SDAE-3, without the pre-training that the peer lacks."""
    return replace(make_wide_workload()[0], member_count=100, epochs=2), (
        peers.fit_deepjury,
        peers.fit_torch_loop,
        peers.fit_torchensemble,
    )


def measure_matmul_throughput() -> float:
    """Return the operations per second of a product that fills the device, in the precision that deepjury trains in."""
    n = 8192 if DEVICE.type == "cuda" else 1024
    a, b = (torch.randn(rows, n, dtype=resolve_compute_dtype("auto", DEVICE), device=DEVICE) for rows in (n // 2, n))
    return n**3 / np.median([time_call(lambda: (a @ b)[0, 0].item())[1] for _ in range(50)])


def get_worker_counts(variant) -> set[int]:
    return {1, joblib.cpu_count()} if variant in PARALLEL_VARIANTS and DEVICE.type == "cpu" else {1}


def run_trial(variant, n_jobs: int, workload: Workload, rows: np.ndarray, labels: np.ndarray) -> tuple[float, ...]:
    """Return the seconds of a fit, of predicting `rows` and of predicting one, and the validation and test errors."""
    variant(replace(workload, X=workload.X[:512], y=workload.y[:512], member_count=2 * n_jobs, epochs=1), n_jobs)
    predict, fit_seconds = time_call(variant, workload, n_jobs)
    predict(rows[:512])
    proba, batch_seconds = time_call(predict, rows)
    row_seconds = np.median([time_call(predict, rows[:1])[1] for _ in range(9)])
    return fit_seconds, batch_seconds, row_seconds, *compute_errors(proba, labels)


def compute_errors(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the validation and test errors of the leading rows of `probabilities`."""
    return (probabilities[:HELD_OUT_ROWS].argmax(1) != labels).reshape(2, -1).mean(1)


def find_matched_epochs(workload: Workload, rows: np.ndarray, labels: np.ndarray, max_error: float) -> int:
    """Return the fewest epochs at which the defaults' validation error is at most `max_error`."""
    for epochs in range(1, workload.epochs + 1):
        predict = peers.fit_deepjury_defaults(replace(workload, epochs=epochs), 1)
        if compute_errors(predict(rows[:HELD_OUT_ROWS]), labels)[0] <= max_error:
            return epochs
    raise RuntimeError(f"the defaults do not reach an error of {max_error:.2%} within {workload.epochs} epochs")


def compare_variants(name: str, row_count: int, rounds: int, libraries: list[str]) -> Iterator[str]:
    full_workload, variants = globals()[f"make_{name}_workload"]()
    variants = [variant for variant in variants if any(text in variant.__name__ for text in libraries)]
    if peers.fit_torchensemble not in variants:  # its error defines the matched epochs
        variants = [variant for variant in variants if variant is not peers.fit_deepjury_defaults_matched]
    workload = replace(full_workload, X=full_workload.X[:TRAINING_ROWS], y=full_workload.y[:TRAINING_ROWS])
    rows = np.resize(full_workload.X[-HELD_OUT_ROWS:], (max(row_count, HELD_OUT_ROWS), full_workload.X.shape[1]))
    labels = full_workload.y[-HELD_OUT_ROWS:]
    trials, throughputs = {variant: [] for variant in variants}, []
    for round_index, variant in itertools.product(range(rounds), variants):
        if variant is peers.fit_deepjury_defaults_matched and not round_index:
            max_error = np.min(trials[peers.fit_torchensemble], 0)[3]
            workload = replace(workload, matched_epochs=find_matched_epochs(workload, rows, labels, max_error))
        for n_jobs in get_worker_counts(variant):
            throughputs.append(measure_matmul_throughput())
            trials[variant].append(run_trial(variant, n_jobs, workload, rows, labels))
            print(name, variant.__name__, n_jobs, *(f"{x:.4g}" for x in trials[variant][-1]), file=sys.stderr)
    reference_seconds = np.min(trials[variants[0]], 0)[:3]
    for variant, results in trials.items():
        best, error = np.min(results, 0)[:3], np.mean(results, 0)[4]
        cells = [
            f"{t:.2f} ({ratio:.2f}×)" for t, ratio in zip(best * (1, 1, 1000), best / reference_seconds, strict=True)
        ]
        utilization = "" if name == "pairs" else f"{workload.count_operations() / best[0] / max(throughputs):.0%}"
        library = variant.__name__.removeprefix("fit_")
        if variant is peers.fit_deepjury_defaults_matched:
            library, utilization = f"{library}, {workload.matched_epochs} epochs", ""
        yield f"| {name} | {library} | {' | '.join(cells)} | {utilization} | {100 * error:.1f} |"
    yield f"| {name} | matrix rate: {min(throughputs) / 1e9:.0f} to {max(throughputs) / 1e9:.0f} GFLOP/s | | | | | |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=("wide", "narrow", "pairs", "hundred"))
    parser.add_argument("--rows", type=int, default=100_000, help="how many rows to predict")
    parser.add_argument("--rounds", type=int, default=3, help="how often to time each library")
    parser.add_argument("--libraries", nargs="+", default=[""], help="parts of the names of those to time")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if "hundred" in arguments.workloads and DEVICE.type != "cuda":
        print("hundred is skipped: it needs a GPU", file=sys.stderr)
        arguments.workloads.remove("hundred")
    # TorchEnsemble and its workers print as they train, so the table waits until the end.
    lines = [
        line
        for name in arguments.workloads
        for line in compare_variants(name, arguments.rows, arguments.rounds, arguments.libraries)
    ]
    device = torch.cuda.get_device_name() if DEVICE.type == "cuda" else "processor"
    print(f"\n{describe_hardware()}, on the {device}\n")
    print(f"| Work | Library | Fit, s | {arguments.rows:,} rows, s | One row, ms | Matrix rate | Error, % |")
    print("|---" * 7 + "|", *lines, sep="\n")
