"""The inputs of `train_block` that all blocks share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from torch import Tensor

from deepjury.config.network import Hyperparameters, NetworkConfig
from deepjury.nn.custom import EncoderFactory
from deepjury.nn.stacked_model import StackedModel
from deepjury.splitting import Splits
from deepjury.training.data import TrainingData
from deepjury.training.spec import NetworkSpec

Teacher = Callable[[Tensor], Tensor]
"""Maps (row, ...) normalised inputs to (row, class) probabilities."""


@dataclass(frozen=True, eq=False)
class TrainingJob:
    config: NetworkConfig
    data: TrainingData
    splits: Splits = field(default_factory=Splits)
    validation_data: TrainingData | None = None
    """Read only by early stopping."""
    factory: EncoderFactory | None = None
    encoder: StackedModel | None = None
    """The frozen shared encoder. Without distortion, `data.inputs` already holds its features."""
    teacher: Teacher | None = None

    @cached_property
    def network_config(self) -> NetworkConfig:
        """The configuration of the networks that this job trains: with a shared encoder, of its heads."""
        return self.config.get_head_config(self.encoder.feature_count) if self.encoder else self.config

    @property
    def encodes_every_epoch(self) -> bool:
        return bool(self.encoder and self.config.distortion)

    @cached_property
    def epoch_size(self) -> int:
        """The labelled rows in an epoch. It is equal for all networks, so that any can share a block."""
        counts = np.bincount(self.data.labels[self.data.labelled_indices], minlength=self.config.n_classes)
        code = self.config.code_matrix
        row_count = (counts @ np.abs(code)).max() if code is not None and self.config.split_code else counts.sum()
        return max(1, round(row_count * (self.config.bootstrap or 1)))

    @property
    def batch_size(self) -> int:
        """The configured batch size, reduced so that all batches of an epoch are equal."""
        config = self.network_config
        max_size, is_joint = config.batch_size, config.denoising == "joint"
        if is_joint and len(self.data.unlabelled_indices) > 4 * self.epoch_size:
            max_size = math.ceil(max_size / 4)  # the few labelled rows repeat often enough
        size = math.ceil(self.epoch_size / math.ceil(self.epoch_size / max_size))
        return max(size, 2 if config.recipe.normalize or is_joint else 1)

    def get_hyperparameters(self, specs: Sequence[NetworkSpec]) -> list[Hyperparameters]:
        return [spec.hyperparameters or self.network_config.hyperparameters for spec in specs]

    def get_training_indices(self, spec: NetworkSpec) -> np.ndarray:
        """Return the labelled rows that a network trains on."""
        row_indices = self.splits.get_training_indices(spec.member_index, self.data.labelled_indices)
        if spec.dichotomy_index is None or self.config.code_matrix is None:
            return row_indices
        is_active = self.config.code_matrix[self.data.labels[row_indices], spec.dichotomy_index] != 0
        return row_indices[is_active] if is_active.any() else row_indices  # inactive rows have weight 0
