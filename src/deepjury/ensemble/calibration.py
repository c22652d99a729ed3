"""Selection of a group's candidate and softmax temperature by out-of-fold log loss."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from torch import Tensor

from deepjury.diversity.decoding import Decoding
from deepjury.ensemble.out_of_fold import OutOfFoldScores

MAX_SCORES = 2**17  # for each candidate; more would not change two parameters
LOG_TEMPERATURES = np.array([-4, -3, -2.25, -1.5, -1, -0.6, -0.3, 0, 0.3, 0.6, 1, 1.5, 2.25, 3, 4, 5])
INTERPOLATED_LOG_TEMPERATURES = np.linspace(-4, 5, 901)


class Selection(NamedTuple):
    candidate_index: int
    temperature: float


class LossTable:
    """The log loss of every candidate at every temperature, summed separately for each partition of the rows.

    Cross-fitting repeats the selection without each partition, which then costs no further pass over the rows.
    """

    def __init__(
        self,
        out_of_fold: OutOfFoldScores,
        labels: np.ndarray,
        weights: np.ndarray,
        partitions: np.ndarray | None = None,
        decoding: Decoding = "loss",
    ) -> None:
        scores = out_of_fold.scores[decoding]
        row_indices, positions = out_of_fold.row_indices.unique(return_inverse=True)
        if (sample_fraction := MAX_SCORES / scores[0].numel()) < 1:
            is_sampled = torch.from_numpy(np.random.default_rng(0).random(len(row_indices)) < sample_fraction)
            scores = scores[:, is_sampled[positions]]
            row_indices, positions = row_indices[positions[is_sampled[positions]]].unique(return_inverse=True)
        if not out_of_fold.has_repeated_rows:
            scores = scores[:, positions.argsort()]
        rows = row_indices.numpy()
        partitions = np.zeros(len(labels), np.int64) if partitions is None else partitions
        partition_weights = (partitions[rows, None] == np.arange(partitions.max() + 1)) * weights[rows, None]
        scores = scores.transpose(1, 2).contiguous()  # (candidate, class, prediction) vectorises for any class count
        row_labels = torch.from_numpy(labels[rows]).expand(len(scores), 1, -1)
        losses = []
        for log_temperature in LOG_TEMPERATURES:
            probabilities = (scores / math.exp(log_temperature)).clamp_min_(-1e30).softmax(1)
            if out_of_fold.has_repeated_rows:
                totals = probabilities.new_zeros(*probabilities.shape[:2], len(rows))
                probabilities = totals.scatter_add_(2, positions.expand_as(probabilities), probabilities)
                probabilities /= positions.bincount()
            losses.append(_compute_row_losses(probabilities, row_labels).numpy() @ partition_weights)
        self._losses = np.stack(losses)  # (temperature, candidate, partition)
        self._total_weight = partition_weights.sum()

    def select_best(self, excluded_partition: int | None = None) -> Selection:
        losses = self._interpolate_losses(excluded_partition)
        temperature_index, candidate_index = np.unravel_index(losses.argmin(), losses.shape)
        return Selection(int(candidate_index), math.exp(INTERPOLATED_LOG_TEMPERATURES[temperature_index]))

    def compute_calibrated_losses(self) -> np.ndarray:
        """Return each candidate's mean log loss at its best temperature."""
        return self._interpolate_losses(None).min(0) / self._total_weight

    def _interpolate_losses(self, excluded_partition: int | None) -> np.ndarray:
        losses = self._losses[..., np.arange(self._losses.shape[2]) != excluded_partition].sum(2)
        # The loss grows exponentially at low temperatures, so its logarithm interpolates better.
        return np.exp(CubicSpline(LOG_TEMPERATURES, np.log(losses + 1e-30))(INTERPOLATED_LOG_TEMPERATURES))


def _compute_row_losses(probabilities: Tensor, labels: Tensor) -> Tensor:
    """Return (candidate, row) log losses for (candidate, class, row) probabilities and (candidate, 1, row) labels.

    As in Platt scaling, the targets are smoothed by 1 / (rows + 2). Otherwise a few error-free predictions would
    drive the temperature to 0.
    """
    true = probabilities.gather(1, labels)[:, 0]
    best_other = probabilities.scatter(1, labels, 0.0).amax(1)
    return -(true + 1e-30).log().lerp((best_other + 1e-30).log(), 1 / (labels.shape[2] + 2))
