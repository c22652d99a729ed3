"""The decision rule: the only code that turns probabilities into classes."""

import numpy as np
import torch
from pydantic.dataclasses import dataclass
from torch import Tensor

from deepjury.config.options import DecisionMetric
from deepjury.config.schema import STRICT, NonNegativeFloat, UnitInterval


@dataclass(frozen=True, config=STRICT)
class DecisionRule:
    """By default it selects the most probable class."""

    positive_index: int | None = None
    threshold: UnitInterval | None = None
    """The positive class is selected if and only if its probability is at least this."""
    class_scales: tuple[NonNegativeFloat, ...] | None = None
    """Multiplies the probabilities before they are compared."""

    def select_classes(self, probabilities: Tensor) -> Tensor:
        """Return class indices for (..., class) probabilities."""
        if self.threshold is not None and self.positive_index is not None:
            is_positive_column = torch.arange(probabilities.shape[-1]) == self.positive_index
            best_other = torch.where(is_positive_column, -1.0, probabilities).argmax(-1)
            return torch.where(
                probabilities[..., self.positive_index] >= self.threshold, self.positive_index, best_other
            )
        if self.class_scales is not None:
            probabilities = probabilities * torch.tensor(self.class_scales)
        return probabilities.argmax(-1)

    def select_indices(self, probabilities: np.ndarray) -> np.ndarray:
        """`select_classes` for NumPy arrays."""
        return self.select_classes(torch.tensor(probabilities)).numpy()


def fit_decision_rule(
    metric: DecisionMetric | None,
    positive_index: int | None,
    probabilities: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    training_weights: np.ndarray | None = None,
) -> DecisionRule:
    """Return the rule with the best `metric` on out-of-fold (row, class) probabilities.

    With a positive class, the metric is that of this class against the rest. The probabilities are calibrated
    under `training_weights`, which by default equal the metric's `weights`.
    """
    if metric is None or not len(labels):
        return DecisionRule(positive_index)
    if positive_index is None:
        # Replace the class priors of training by those of the metric, which are equal for balanced accuracy.
        metric_priors, training_priors = (
            np.bincount(labels, values, probabilities.shape[1]) + values.mean() / 2
            for values in (weights, weights if training_weights is None else training_weights)
        )
        scales = (metric_priors if metric == "accuracy" else 1) / training_priors
        return DecisionRule(class_scales=(scales / scales.max()).tolist())
    values, inverse = np.unique(-probabilities[:, positive_index].astype(np.float64), return_inverse=True)
    is_positive = labels == positive_index
    tp, fp = (np.append(0, np.bincount(inverse, weights * mask).cumsum()) for mask in (is_positive, ~is_positive))
    fn, tn = tp[-1] - tp, fp[-1] - fp
    with np.errstate(all="ignore"):
        scores = {
            "accuracy": tp + tn,
            "balanced_accuracy": tp / tp[-1] + tn / fp[-1],
            "f1": tp / (2 * tp + fp + fn),
            "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
        }[metric]
    bounds = np.concatenate([[1.0], -values, [0.0]]).clip(0, 1)
    best = int(np.nan_to_num(scores, nan=-np.inf).argmax())
    return DecisionRule(positive_index, (bounds[best] + bounds[best + 1]) / 2)
