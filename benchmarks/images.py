"""Test error and cost on the named image sets, through the command line, start-up included.

python benchmarks/images.py dense --seeds 0 1 2
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from unit import describe_hardware, measure_reference_seconds

from deepjury import load_named
from deepjury.config.presets import list_presets

DENSE = "--encoder dense --distortion none"
RUNS = {
    "dense": ("mnist", DENSE),
    "few-labels": ("mnist", f"{{directory}}/labelled.npz --unlabeled {{directory}}/rest.npy {DENSE}"),
    "few-labels-alone": ("mnist", f"{{directory}}/labelled.npz {DENSE}"),
    **{name: ("mnist", f"--preset {name}") for name in list_presets()},
    "fashion-best": ("fashion-mnist", "--preset best"),
    "handwriting-basic": ("mnist-basic", "--preset handwriting"),
    **{name: (name, "") for name in ("mnist", "fashion-mnist", "mnist-basic", "rectangles")},
}


def run_command(*arguments) -> str:
    command = [sys.executable, "-m", "deepjury", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def write_partly_labelled_data(directory: str, seed: int) -> None:
    """100 random images of each digit keep their label."""
    train, rng = load_named("mnist"), np.random.default_rng(seed)
    labelled_indices = np.concatenate([rng.choice(np.flatnonzero(train.y == digit), 100, False) for digit in range(10)])
    np.savez(Path(directory, "labelled.npz"), X=train.X[labelled_indices], y=train.y[labelled_indices])
    np.save(Path(directory, "rest.npy"), np.delete(train.X, labelled_indices, 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", choices=RUNS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments = parser.parse_args()
    unit_seconds = measure_reference_seconds()
    print(f"{describe_hardware()}: R = {unit_seconds:.0f} s\n")
    print("| Run | Seed | Test error, % | 95% interval | Log loss | Calibration error, % | Seconds | R |")
    print("|---" * 8 + "|")
    for run in arguments.runs:
        name, options = RUNS[run]
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as directory:
                fit_arguments = [argument.format(directory=directory) for argument in options.split()]
                if run.startswith("few-labels"):
                    write_partly_labelled_data(directory, seed)
                else:
                    fit_arguments.insert(0, name)
                model, start_time = Path(directory, "model.jury"), time.perf_counter()
                run_command("fit", *fit_arguments, "--seed", seed, "-o", model)
                result = json.loads(run_command("evaluate", model, name, "--json"))
                seconds = time.perf_counter() - start_time
            low, high = result["interval"]
            print(
                f"| {run} | {seed} | {100 * result['error']:.2f} | {100 * low:.2f} to {100 * high:.2f} "
                f"| {result['log_loss']:.4f} | {100 * result['calibration_error']:.2f} "
                f"| {seconds:.0f} | {seconds / unit_seconds:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
