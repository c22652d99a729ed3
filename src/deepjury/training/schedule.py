"""The position of a stage in its schedule, under a time limit."""

import math
import time

MIN_STEPS = 16  # taken however short the time limit is, so that the weights leave their initial values
MIN_MEASURED_FRACTION = 0.03  # of the time limit; earlier step times are dominated by start-up costs


class ProgressTracker:
    """Advances by one scheduled step per training step, unless the stage would then miss its deadline.

    In that case it advances faster, so that the stage ends on time with a complete learning rate schedule.
    """

    def __init__(self, first_step: int, step_count: int, seconds: float) -> None:
        self.position, self.step_count = float(first_step), step_count
        self._start_time, self._seconds, self._steps_taken = time.monotonic(), seconds, 0

    @property
    def is_finished(self) -> bool:
        return self.position >= self.step_count

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self._seconds)

    def advance_step(self) -> float:
        """Move past one training step, and return the scheduled step at its midpoint."""
        stride, elapsed = 1.0, time.monotonic() - self._start_time
        if self._steps_taken >= 2 and elapsed > MIN_MEASURED_FRACTION * self._seconds:
            max_step_count = (self._seconds - elapsed) * self._steps_taken / elapsed
            stride = (self.step_count - self.position) / max(max_step_count, MIN_STEPS - self._steps_taken, 1)
            stride = max(stride, 1.0)
        self._steps_taken += 1
        self.position += stride
        return min(self.position, self.step_count) - stride / 2
