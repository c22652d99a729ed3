"""Progress bars on standard error. They appear only on a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

ProgressCallback = Callable[[float], None]
"""Takes the completed fraction of some work, from 0 to 1."""


def ignore_progress(fraction: float) -> None:
    """The no-op `ProgressCallback`."""


@contextlib.contextmanager
def open_progress_bar(title: str, visible: bool = True) -> Iterator[ProgressCallback]:
    if not (visible and sys.stderr.isatty()):
        yield ignore_progress
        return
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), "left")
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as progress:
        task_id = progress.add_task(title, total=1)
        yield lambda fraction: progress.update(task_id, completed=fraction)


def scale_progress(callback: ProgressCallback, start: float, size: float) -> ProgressCallback:
    """Return the callback of a subtask that covers the range from `start` to `start + size`."""
    return lambda fraction: callback(start + size * fraction)
