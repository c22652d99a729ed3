"""Early stopping, separately for each member."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from deepjury.nn.network import Network
from deepjury.nn.stacked_model import StateDict, normalize_inputs
from deepjury.training.job import TrainingJob
from deepjury.training.spec import NetworkSpec
from deepjury.training.targets import Targets


class EarlyStopping:
    """Keeps in `best_weights` each member's weights from the epoch with its lowest validation loss.

    A member that has exceeded `recipe.patience` keeps those weights while the rest of its block trains on.
    """

    def __init__(
        self, job: TrainingJob, specs: Sequence[NetworkSpec], best_weights: StateDict, device: torch.device
    ) -> None:
        config, data = job.network_config, job.validation_data
        assert data is not None and config.recipe.patience
        self._config, self._max_stale_epochs, self._best_weights = (config, config.recipe.patience, best_weights)
        self._inputs = torch.tensor(data.inputs, device=device)
        self._targets = Targets(replace(config, switch_rate=0.0), data, specs, device)
        self._best_losses = torch.full((len(specs),), torch.inf, device=device)
        self._stale_epochs = torch.zeros(len(specs), device=device)

    def state_dict(self) -> StateDict:
        return {"best_losses": self._best_losses, "stale_epochs": self._stale_epochs}

    @torch.no_grad()
    def update_best_weights(self, network: Network) -> bool:
        """Evaluate a folded network after an epoch. Return whether any member should continue training."""
        member_count, losses = len(self._best_losses), torch.zeros_like(self._best_losses)
        for indices in torch.arange(len(self._inputs), device=losses.device).split(self._config.batch_size):
            x = normalize_inputs(self._inputs[indices], self._config)
            logits = network(x.expand(member_count, *x.shape))
            losses += len(indices) * self._targets.compute_loss(logits, indices.expand(member_count, -1))
        has_improved = (losses < self._best_losses) & (self._stale_epochs < self._max_stale_epochs)
        for name, value in network.state_dict().items():
            self._best_weights[name][has_improved] = value[has_improved]
        self._best_losses[has_improved] = losses[has_improved]
        self._stale_epochs.add_(1).mul_(~has_improved)
        return bool((self._stale_epochs < self._max_stale_epochs).any())
