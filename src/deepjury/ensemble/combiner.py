"""The weights and temperatures that combine member groups."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from pydantic.dataclasses import dataclass
from scipy.optimize import minimize
from torch import Tensor

from deepjury.config.options import VotingOptions
from deepjury.config.schema import STRICT, NonNegativeFloat, PositiveFloat
from deepjury.diversity.decoding import Decoding, VoteAggregator, break_ties, compute_vote_fractions

MIN_PROBABILITY = 1e-6  # bounds the influence of one overconfident group
MIN_WEIGHT = 0.03  # a group with less is dropped
SHRINKAGE = 8.0  # the precision of the Gaussian prior that centres the weights on equal ones
MAX_SCORES = 2**17


@dataclass(frozen=True, config=STRICT)
class Combiner:
    """Each group's probabilities are calibrated, and then pooled as a weighted sum of their logarithms."""

    weights: tuple[NonNegativeFloat, ...] = (1.0,)
    temperatures: tuple[dict[Decoding, PositiveFloat], ...] = ({},)

    def build_aggregators(self, codes: Sequence[Tensor | None], options: VotingOptions) -> list[VoteAggregator]:
        aggregators = []
        for code, temperatures in zip(codes, self.temperatures, strict=True):
            decoding = "loss" if code is None else options.decoding
            aggregators.append(
                VoteAggregator(code, decoding, options.voting, options.vote_on, temperatures.get(decoding, 1.0))
            )
        return aggregators

    def combine_outputs(self, aggregators: Sequence[VoteAggregator], outputs: Sequence[Tensor]) -> Tensor:
        """Return (row, class) probabilities from each group's (member, row, output) logits."""
        if len(outputs) == 1:
            return aggregators[0].compute_probabilities(outputs[0])
        pairs = list(zip(aggregators, outputs, strict=True))
        soft = [replace(aggregator, voting="soft").compute_probabilities(values) for aggregator, values in pairs]
        probabilities = pool_probabilities(torch.stack(soft), self.weights)
        if aggregators[0].voting == "soft":
            return probabilities
        votes = torch.stack([compute_vote_fractions(a.compute_member_probabilities(values)) for a, values in pairs])
        weighted_votes = _compute_weighted_sum(votes, self.weights) / sum(self.weights)
        return break_ties(weighted_votes, probabilities, sum(values.shape[0] for values in outputs))


def pool_probabilities(probabilities: Tensor, weights: Sequence[float]) -> Tensor:
    """Return the (row, class) weighted geometric pool of (group, row, class) probabilities."""
    if len(weights) == 1:
        return probabilities[0]
    return _compute_weighted_sum(probabilities.clamp_min(MIN_PROBABILITY).log(), weights).softmax(1)


def _compute_weighted_sum(values: Tensor, weights: Sequence[float]) -> Tensor:
    """Sum over the first axis. The weights stay scalars, as a CUDA graph cannot record a copy from the host."""
    return torch.stack([weight * values[index] for index, weight in enumerate(weights)]).sum(0)


def fit_group_weights(probabilities: Tensor, labels: np.ndarray, row_weights: np.ndarray, may_drop: bool) -> np.ndarray:
    """Return the non-negative weights with the lowest log loss of (group, row, class) probabilities."""
    group_count, row_count, class_count = probabilities.shape
    if group_count == 1 or not row_count:
        return np.full(group_count, 1 / group_count)
    sample = np.random.default_rng(0).permutation(row_count)[: MAX_SCORES // class_count]
    log_probabilities = probabilities[:, sample].clamp_min(MIN_PROBABILITY).log().transpose(1, 2).contiguous().double()
    sample_weights = torch.from_numpy(row_weights[sample] / row_weights[sample].mean()).double()
    true_totals = log_probabilities[:, labels[sample], np.arange(len(sample))] @ sample_weights

    def compute_loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, deviations = torch.from_numpy(values), values - 1 / group_count
        logits = torch.tensordot(weights, log_probabilities, 1)
        log_totals = logits.logsumexp(0)
        loss = float(log_totals @ sample_weights - weights @ true_totals) + SHRINKAGE / 2 * deviations @ deviations
        gradient = log_probabilities.flatten(1) @ ((logits - log_totals).exp() * sample_weights).flatten() - true_totals
        return loss, gradient.numpy() + SHRINKAGE * deviations

    weights, is_kept = np.full(group_count, 1 / group_count), np.ones(group_count, bool)
    while True:
        bounds = [(0.0 if may_drop else MIN_WEIGHT, None if keep else 0.0) for keep in is_kept]
        weights = minimize(compute_loss_and_gradient, weights * is_kept, jac=True, bounds=bounds, tol=1e-6).x
        is_large = (weights >= MIN_WEIGHT) | (np.arange(group_count) == weights.argmax())
        if is_large.sum() == 1:
            return is_large.astype(float)
        if not weights[~is_large].any():
            return weights
        is_kept = is_large
