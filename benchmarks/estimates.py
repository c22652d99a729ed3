"""How well the out-of-fold error estimate matches the test error: python benchmarks/estimates.py DATA_DIRECTORY

The directory has `groups/psid.csv.gz`, `groups/flights.csv.gz` and `tables/letter.csv`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import GroupShuffleSplit

from deepjury import JuryClassifier, TimeOrderedSplit


def print_comparison(title: str, model: JuryClassifier, X_test, y_test) -> None:
    estimate, (low, high) = model.error_estimate_, model.error_estimate_.interval
    print(
        f"| {title} | {estimate.error:.1%} ({low:.1%} to {high:.1%}) | {1 - model.score(X_test, y_test):.1%} |",
        flush=True,
    )


def measure_groups(directory: Path, seed: int) -> None:
    X = pd.read_csv(directory / "groups/psid.csv.gz")
    y, people = X.pop("label"), X.pop("id")
    train, test = next(GroupShuffleSplit(1, test_size=0.3, random_state=seed).split(X, y, people))
    model = JuryClassifier(random_state=seed).fit(X.iloc[train], y.iloc[train], groups=people.iloc[train])
    print_comparison("`psid`, by person", model, X.iloc[test], y.iloc[test])


def measure_time(directory: Path, seed: int) -> None:
    X = pd.read_csv(directory / "groups/flights.csv.gz")
    y, count = X.pop("label"), len(X) * 3 // 4
    model = JuryClassifier(cv=TimeOrderedSplit(X["time_hour"][:count]), random_state=seed).fit(X[:count], y[:count])
    print_comparison("`flights`, by time", model, X[count:], y[count:])


def measure_copies(directory: Path, seed: int) -> None:
    X, y = make_classification(10_300, 20, flip_y=0.5, random_state=seed)
    model = JuryClassifier(random_state=seed).fit(np.tile(X[:300], (3, 1)), np.tile(y[:300], 3))
    print_comparison("300 noisy rows, three times each", model, X[300:], y[300:])


def measure_coverage(directory: Path, seed: int) -> None:
    """Count the generated tables whose 95% interval covers the test error, and those where it lies above it."""
    rng, covered_count, above_count = np.random.default_rng(seed), 0, 0
    for index in range(40):
        row_count, shape = int(rng.integers(100, 400)), {"n_informative": 4, "n_classes": int(rng.integers(2, 4))}
        X, y = make_classification(
            row_count + 5000,
            int(rng.integers(6, 25)),
            flip_y=rng.uniform(0, 0.4),
            random_state=40 * seed + index,
            **shape,
        )
        model = JuryClassifier(random_state=seed).fit(X[:row_count], y[:row_count])
        error, (low, high) = 1 - model.score(X[row_count:], y[row_count:]), model.error_estimate_.interval
        covered_count, above_count = covered_count + (low <= error <= high), above_count + (error < low)
    print(f"Of 40 intervals, {covered_count} cover the test error and {above_count} lie above it")


def measure_suspects(directory: Path, seed: int) -> None:
    """Switch 5% of the labels, and count them among the top 5% of suspects."""
    X, rng = pd.read_csv(directory / "tables/letter.csv"), np.random.default_rng(seed)
    labels, classes = pd.factorize(X.pop("label"))
    switched = rng.choice(len(X), len(X) // 20, replace=False)
    labels[switched] = (labels[switched] + rng.integers(1, len(classes), len(switched))) % len(classes)
    top = JuryClassifier(random_state=seed).fit(X, labels).suspects().index[: len(switched)]
    print(f"{top.isin(switched).mean():.1%} of the top {len(top):,} suspects are switched rows")


if __name__ == "__main__":
    functions = (measure_groups, measure_time, measure_copies, measure_coverage, measure_suspects)
    measures = {function.__name__.removeprefix("measure_"): function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--measures", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments = parser.parse_args()
    for name in arguments.measures:
        for seed in arguments.seeds:
            measures[name](arguments.directory, seed)
