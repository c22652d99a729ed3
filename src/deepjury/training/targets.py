"""The targets and loss weights of each learner: codes, label switching, emphasis and row weights."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from deepjury.config.network import NetworkConfig
from deepjury.diversity import switching
from deepjury.diversity.codes import compute_distances
from deepjury.diversity.emphasis import compute_class_emphasis, compute_dichotomy_emphasis
from deepjury.training.data import TrainingData
from deepjury.training.spec import NetworkSpec

MAX_SPARSE_DENSITY = 1 / 3  # the fraction of non-zero entries in the densest code word


class Targets:
    """The classification loss of a block. Targets are derived for each batch, never stored per member."""

    def __init__(
        self, config: NetworkConfig, data: TrainingData, specs: Sequence[NetworkSpec], device: torch.device
    ) -> None:
        def to_tensor(values: object, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.tensor(np.asarray(values), dtype=dtype, device=device)

        self.config = config
        self.labels, self.weights = to_tensor(data.labels, torch.int64), to_tensor(data.weights)
        smoothing = [(spec.hyperparameters or config.hyperparameters).label_smoothing for spec in specs]
        self.smoothing = to_tensor(smoothing)[:, None] if any(smoothing) else None
        self.code = self.guide = self.shift_buffer = self.active_dichotomies = None
        learner_count = 1 if config.code is None else config.member_outputs
        learners = [range(learner_count) if s.dichotomy_index is None else [s.dichotomy_index] for s in specs]
        if (code := config.code_matrix) is not None:
            columns = [code[:, indices] for indices in learners] if config.split_code else code[None]
            self.code = to_tensor(columns).expand(len(specs), -1, -1)
            self.member_indices = torch.arange(len(specs), device=device)[:, None]
            # In one-vs-one a row is active in 9 of 45 dichotomies, or in 25 of 325. Only those are evaluated.
            active_count = np.count_nonzero(code, axis=1).max()
            if active_count <= MAX_SPARSE_DENSITY * learner_count and not config.split_code:
                self.active_dichotomies = to_tensor(np.argsort(code == 0, axis=1)[:, :active_count], torch.int64)
            classes = torch.arange(len(code), device=device).expand(len(specs), -1)
            self.signs = self._select_active(self.code, classes)
            # The losses of the dichotomies are summed, so each trains at the learning rate it would have alone.
            # With joint denoising the sum is rescaled, so that it does not dominate the reconstruction loss.
            if config.denoising == "joint" and not config.split_code:
                self.weights /= float(compute_distances(code).sum() / (config.n_classes * (config.n_classes - 1)))
        if config.switch_rate:
            buffer = switching.make_shift_buffer(
                len(data.labels), config.switch_rate, config.outcome_count, config.seed
            )
            offsets = [
                switching.sample_offsets(config.seed, spec.member_index, learner_count)[indices]
                for spec, indices in zip(specs, learners, strict=True)
            ]
            self.shift_buffer, self.shift_offsets = (to_tensor(buffer, torch.int16), to_tensor(offsets, torch.int64))
        if data.guide_probabilities is not None:
            self.guide = to_tensor(data.guide_probabilities)
            self.alpha, self.beta = to_tensor([spec.emphasis for spec in specs]).T[:, :, None, None]

    def get_targets(self, row_indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return (member, row, learner) targets and weights for (member, row) indices.

        A target is a class index or, with a code, +1, -1 or 0. With a sparse code, each row has only the
        dichotomies in which its class is active.
        """
        labels, weights = self.labels[row_indices], self.weights[row_indices][..., None]
        shifts = None
        if self.shift_buffer is not None:
            shifts = switching.gather_shifts(self.shift_buffer, self.shift_offsets, row_indices)
        if self.code is None:
            if self.guide is not None:
                weights = weights * compute_class_emphasis(self.guide[row_indices], labels, self.alpha, self.beta)
            labels = labels[..., None]
            return labels if shifts is None else (labels + shifts) % self.config.n_classes, weights
        signs = self.signs[self.member_indices, labels]
        weights = weights * signs.abs()
        if self.guide is not None:
            words = signs if self.active_dichotomies is None else self.code[self.member_indices, labels]
            emphasis = compute_dichotomy_emphasis(self.guide[row_indices], words, self.code, self.alpha, self.beta)
            weights *= self._select_active(emphasis, labels)
        return signs if shifts is None else signs * (1 - 2 * self._select_active(shifts, labels)), weights

    def compute_loss(self, logits: Tensor, row_indices: Tensor) -> Tensor:
        """Return (member,) losses. The mean is over rows, not weights, so a batch of weight 0 gives 0."""
        targets, weights = self.get_targets(row_indices)
        if self.code is None:
            # With the class axis before the row axis, the softmax is vectorised for any class count.
            log_probabilities = logits.float().transpose(1, 2).log_softmax(1)
            log_likelihood = log_probabilities.gather(1, targets.transpose(1, 2))[:, 0]
            if self.smoothing is not None:
                log_likelihood = log_likelihood.lerp(log_probabilities.mean(1), self.smoothing)
            return -(log_likelihood * weights[..., 0]).mean(1)
        soft_targets = 0.5 + targets * (0.5 if self.smoothing is None else 0.5 - self.smoothing[..., None] / 2)
        logits = self._select_active(logits, self.labels[row_indices]).float()
        losses = functional.binary_cross_entropy_with_logits(logits, soft_targets, weights, reduction="none")
        return losses.sum(2).mean(1)

    def compute_consistency_loss(self, logits: Tensor, target_logits: Tensor) -> Tensor:
        """Return (member,) losses against the soft targets that `target_logits` define."""
        logits, target_logits = logits.float(), target_logits.float()
        if self.code is None:
            return -(target_logits.softmax(2) * logits.log_softmax(2)).sum(2).mean(1)
        losses = functional.binary_cross_entropy_with_logits(logits, target_logits.sigmoid(), reduction="none")
        return losses.mean((1, 2))

    def _select_active(self, values: Tensor, labels: Tensor) -> Tensor:
        if self.active_dichotomies is None:
            return values
        return values.gather(2, functional.embedding(labels, self.active_dichotomies))
