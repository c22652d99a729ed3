"""The order of the rows in one stage of training."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from deepjury.training.job import TrainingJob
from deepjury.training.noise import MAX_NOISE_OFFSET
from deepjury.training.spec import NetworkSpec


def sample_indices(row_indices: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` indices: whole shuffled passes over `row_indices`, and the start of one more."""
    passes = np.tile(row_indices, (math.ceil(count / len(row_indices)), 1))
    return rng.permuted(passes, axis=1, out=passes).ravel()[:count]


class BatchSampler:
    """Samples batches as a pure function of the seed, the network, the stage and the epoch.

    Unlabelled rows are `"mixed"` into each network's sample, or `"appended"` to every batch of labelled
    rows. An epoch then covers both kinds at least once.
    """

    def __init__(
        self,
        job: TrainingJob,
        specs: Sequence[NetworkSpec],
        stage_index: int,
        unlabelled: Literal["mixed", "appended"] | None = None,
    ) -> None:
        self._seed, self._specs, self._stage_index = job.config.seed, specs, stage_index
        self._is_custom = job.network_config.encoder == "custom"
        samples, unlabelled_indices = ([job.get_training_indices(spec) for spec in specs], job.data.unlabelled_indices)
        unlabelled_count, max_batch_size = len(unlabelled_indices), job.network_config.batch_size
        # Each source is one array of row indices for each network, and its number of rows in a batch.
        self._sources = [(samples, job.batch_size)]
        self.steps_per_epoch = math.ceil(job.epoch_size / job.batch_size)
        if unlabelled_count and unlabelled == "mixed":
            batch_size = min(max_batch_size, job.epoch_size + unlabelled_count)
            self._sources = [([np.concatenate([sample, unlabelled_indices]) for sample in samples], batch_size)]
            self.steps_per_epoch = math.ceil((job.epoch_size + unlabelled_count) / batch_size)
        elif unlabelled_count and unlabelled == "appended":
            batch_size = min(max_batch_size, math.ceil(unlabelled_count / self.steps_per_epoch))
            self._sources.append(([unlabelled_indices] * len(specs), batch_size))
            self.steps_per_epoch = max(self.steps_per_epoch, math.ceil(unlabelled_count / batch_size))

    def get_module_seed(self, epoch: int) -> int | None:
        """Return the seed for the random layers of a custom encoder, which trains in blocks of one."""
        if not self._is_custom:
            return None
        return int(self._specs[0].make_rng(self._seed, "module", self._stage_index, epoch).integers(2**63))

    def sample_epoch(self, epoch: int) -> tuple[Tensor, Tensor]:
        """Return (step, member, row) row indices and (step, member) noise offsets."""
        row_indices, noise_offsets, step_count = [], [], self.steps_per_epoch
        for index, spec in enumerate(self._specs):
            rng = spec.make_rng(self._seed, "order", self._stage_index, epoch)
            parts = [sample_indices(samples[index], step_count * size, rng) for samples, size in self._sources]
            row_indices.append(np.hstack([part.reshape(step_count, -1) for part in parts]))
            noise_offsets.append(rng.integers(MAX_NOISE_OFFSET, size=step_count))
        return torch.from_numpy(np.stack(row_indices, 1)), torch.from_numpy(np.stack(noise_offsets, 1))
