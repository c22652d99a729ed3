"""Weight averaging over training steps."""

import torch

from deepjury.nn.stacked_model import StateDict

UPDATE_INTERVAL = 4  # steps; consecutive weights are too correlated to add information
DECAY_EXPONENT = 8  # the average covers about the last eighth of the steps so far


class WeightAverage:
    """A polynomial-decay average. It does not depend on the total step count, so any epoch can be final."""

    def __init__(self, parameters: StateDict) -> None:
        self._parameters = parameters
        self.values = {name: parameter.detach().clone() for name, parameter in parameters.items()}

    @torch.no_grad()
    def update_average(self, step_count: int) -> None:
        """Include the weights after `step_count` training steps."""
        if step_count % UPDATE_INTERVAL == 0:
            weight = min(1.0, UPDATE_INTERVAL * DECAY_EXPONENT / step_count)
            for name, average in self.values.items():
                average.lerp_(self._parameters[name], weight)
