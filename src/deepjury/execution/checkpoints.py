"""Results and intermediate states of tasks on disk, from which an interrupted fit resumes."""

import contextlib
import os
import re
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import joblib

from deepjury.io.tensor_files import compute_checksum, read_tensors, write_tensors
from deepjury.nn.stacked_model import StateDict
from deepjury.training.context import StateStore

# The name of a temporary file ends in a truncated name of its destination.
FILE_PATTERN = re.compile(r"(\.part-[0-9a-f]{8}-[0-9a-f]*|[0-9a-f]{32})(-[0-9a-f]{32})?\.(block|epoch)")
LOCK_PREFIX = "deepjury-"
MIN_SAVE_INTERVAL = 5.0  # seconds
TRAINING_TO_SAVING_RATIO = 50


class FileStateStore(StateStore):
    """Saves a block's state between epochs, but rarely enough to cost at most 2% of the time."""

    def __init__(self, path: Path) -> None:
        self._path, self._next_save_time = path, 0.0

    def load_state(self) -> StateDict:
        self._next_save_time = time.monotonic() + MIN_SAVE_INTERVAL
        return _read_verified(self._path) if self._path.exists() else {}

    def save_state(self, state: StateDict) -> None:
        # A worker on another machine may not have the directory.
        if (start_time := time.monotonic()) >= self._next_save_time and self._path.parent.is_dir():
            write_tensors(self._path, {name: value.to("cpu", copy=True) for name, value in state.items()}, {})
            duration = time.monotonic() - start_time
            self._next_save_time = time.monotonic() + max(MIN_SAVE_INTERVAL, TRAINING_TO_SAVING_RATIO * duration)


@dataclass(frozen=True)
class Checkpoints:
    """The files of one job. Results are stored by item, so they are found under any division into blocks."""

    directory: Path
    job_digest: str

    def read_results(self, items: Sequence[Any]) -> Iterator[tuple[int, StateDict]]:
        """Yield the index and the stored result of each of `items` that has one."""
        indices = {_hash_repr(item): index for index, item in enumerate(items)}
        for path in sorted(self.directory.glob(f"{self.job_digest}-*.block")):
            results: dict[str, StateDict] = defaultdict(dict)
            for name, value in _read_verified(path).items():
                key, _, tensor_name = name.partition(".")
                results[key][tensor_name] = value
            yield from ((indices.pop(key), result) for key, result in results.items() if key in indices)

    def write_results(self, items: Sequence[Any], results: Sequence[StateDict]) -> None:
        tensors = {
            f"{key}.{name}": value
            for key, result in zip(map(_hash_repr, items), results, strict=True)
            for name, value in result.items()
        }
        write_tensors(self._get_path(items, ".block"), tensors, {})
        self._get_path(items, ".epoch").unlink(missing_ok=True)

    def get_state_store(self, items: Sequence[Any]) -> FileStateStore:
        return FileStateStore(self._get_path(items, ".epoch"))

    def _get_path(self, items: Sequence[Any], suffix: str) -> Path:
        return self.directory / f"{self.job_digest}-{_hash_repr(list(items))}{suffix}"


@contextlib.contextmanager
def lock_checkpoint_directory(directory: str | os.PathLike[str] | None, fit_digest: str) -> Iterator[Path | None]:
    """Create a checkpoint directory, and lock it for one fit. The lock is released however the process ends.

    Different fits, such as parallel folds, write different files, so they can share the directory.
    """
    if directory is None:
        yield None
        return
    path = Path(directory).resolve()
    existed, lock_path = path.exists(), path / f"{LOCK_PREFIX}{fit_digest}.lock"
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(lock_path).acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(f"another run is using the checkpoint directory {directory}") from None
    try:
        with lock:
            yield path
    finally:
        with contextlib.suppress(OSError):
            lock_path.unlink(missing_ok=True)
            if not existed:
                path.rmdir()  # only if it is empty


def delete_checkpoints(directory: Path) -> None:
    """Delete the checkpoint files in a directory, and the directory if it is then empty, unless it is locked."""
    with contextlib.suppress(OSError):  # including filelock.Timeout
        for path in directory.glob(f"{LOCK_PREFIX}*.lock"):
            with filelock.FileLock(path).acquire(blocking=False):
                pass
            path.unlink(missing_ok=True)
        for path in directory.iterdir():
            if FILE_PATTERN.fullmatch(path.name):
                path.unlink()
        directory.rmdir()


def _read_verified(path: Path) -> StateDict:
    """Return the tensors of a file. A damaged file is deleted, so that its work is repeated."""
    with contextlib.suppress(ValueError):
        tensors, metadata = read_tensors(path)
        if metadata.get("crc32") == compute_checksum("", tensors):
            return tensors
    warnings.warn(f"the checkpoint file {path} is damaged; its members are trained again", stacklevel=2)
    path.unlink()
    return {}


def _hash_repr(value: Any) -> str:
    return str(joblib.hash(repr(value)))
