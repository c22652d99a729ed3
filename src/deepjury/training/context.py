"""What the code that schedules a task provides to it."""

import math
import time
from dataclasses import dataclass, field

import torch

from deepjury.devices import CPU
from deepjury.nn.stacked_model import StateDict
from deepjury.progress import ProgressCallback, ignore_progress


class StateStore:
    """Stores the intermediate state of one task. This base class stores nothing."""

    def load_state(self) -> StateDict:
        """Return the last saved state, or an empty dict."""
        return {}

    def save_state(self, state: StateDict) -> None:
        """Offer a state. A store may skip it to bound the time spent on saving."""


@dataclass(frozen=True)
class TimeBudget:
    """A task may take `seconds`, but must end by `deadline` even if its worker started late."""

    seconds: float = math.inf
    deadline: float = math.inf

    def compute_deadline(self) -> float:
        """Return the `time.monotonic` deadline of a task that starts now."""
        return min(time.monotonic() + self.seconds, self.deadline)


@dataclass(frozen=True)
class TaskContext:
    device: torch.device = CPU
    time_budget: TimeBudget = TimeBudget()
    state_store: StateStore = field(default_factory=StateStore)
    report_progress: ProgressCallback = ignore_progress
