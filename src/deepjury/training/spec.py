"""The identity of one network within a group."""

from dataclasses import dataclass, replace

import numpy as np

from deepjury.config.network import Hyperparameters, NetworkConfig
from deepjury.rng import make_rng


@dataclass(frozen=True)
class NetworkSpec:
    """Everything that distinguishes a network from the others of its stack."""

    member_index: int
    """Selects the network's fold or bootstrap sample."""
    dichotomy_index: int | None = None
    """Set if each dichotomy has a network of its own."""
    emphasis: tuple[float, float] | None = None
    hyperparameters: Hyperparameters | None = None
    """By default those of the job's configuration."""

    def make_rng(self, seed: int, purpose: str, *indices: int) -> np.random.Generator:
        """Return a generator that depends on the network's indices and hyperparameters, not on its block."""
        variant = "" if self.hyperparameters is None else str(tuple(self.hyperparameters))
        return make_rng(seed, purpose + variant, self.member_index, self.dichotomy_index or 0, *indices)

    def expand_dichotomies(self, config: NetworkConfig) -> list["NetworkSpec"]:
        """Return the specs of a member's networks: itself, or with `split_code` one for each dichotomy."""
        if not config.split_code:
            return [self]
        return [replace(self, dichotomy_index=index) for index in range(config.member_outputs)]
