"""Creating, loading and training the estimator of a command."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deepjury.cli.console import log_message

if TYPE_CHECKING:
    from deepjury.estimators.classifier import JuryClassifier
    from deepjury.io.dataset import Dataset


def create_estimator(estimator_params: dict[str, Any]) -> "JuryClassifier":
    from deepjury.estimators.classifier import JuryClassifier

    estimator = JuryClassifier(random_state=0, verbose=True)
    if unknown_names := estimator_params.keys() - estimator.get_params().keys():
        raise ValueError(f"there is no parameter {min(unknown_names)!r}")
    return estimator.set_params(**estimator_params)


def load_estimator(path: Path, **overrides: Any) -> "JuryClassifier":
    """Load a model file, and set those of `overrides` that are not None."""
    from deepjury.devices import resolve_device
    from deepjury.estimators.classifier import load

    estimator = load(path)
    estimator.set_params(**{name: value for name, value in overrides.items() if value is not None})
    resolve_device(estimator.device)
    return estimator


def apply_threshold(estimator: "JuryClassifier", threshold: float | None, positive_class: str | None) -> None:
    """Apply the options --threshold and --positive-class to a fitted `estimator`."""
    if threshold is not None:
        estimator.set_threshold(threshold, positive_class)
    elif positive_class is not None:
        raise ValueError("--positive-class needs --threshold")


def train_estimator(estimator: "JuryClassifier", dataset: "Dataset", **fit_params: Any) -> None:
    """Fit `estimator` with the groups and times of `dataset`. If verbose, it logs its leaderboard and estimate."""
    from deepjury.splitting import TimeOrderedSplit

    start_time, previous_count = time.monotonic(), estimator.plan_.n_members if hasattr(estimator, "plan_") else 0
    if dataset.times is not None:
        split_counts = [estimator.cv] if isinstance(estimator.cv, int) else []
        estimator.set_params(cv=TimeOrderedSplit(dataset.times, *split_counts))
    estimator.fit(dataset.X, dataset.y, groups=dataset.groups, **fit_params)
    member_count = estimator.plan_.n_members - previous_count
    members = "1 member" if member_count == 1 else f"{member_count} members"
    log_message(f"{'Added' if previous_count else 'Trained'} {members} in {time.monotonic() - start_time:.1f} s")
    if estimator.emphasis_losses_:
        log_message(f"Emphasis (alpha, beta), chosen on validation rows: {estimator.plan_.emphasis}")
    if estimator.validation_error_ is not None:
        log_message(f"Error on the validation rows: {estimator.validation_error_:.2%}")


@contextlib.contextmanager
def connect_cluster(address: str | None) -> Iterator[None]:
    """Send joblib's tasks to the Dask scheduler at `address`, if one is given."""
    if address is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--cluster needs Dask: install deepjury with its [dask] extra") from None
    with Client(address, timeout=10), joblib.parallel_config(backend="dask"):
        yield
