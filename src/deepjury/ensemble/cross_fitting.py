"""Fitting of the combiner and the decision rule, and their evaluation on rows that did not select them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from deepjury.config.options import DecisionMetric
from deepjury.diversity.decoding import Decoding
from deepjury.ensemble.calibration import LossTable, Selection
from deepjury.ensemble.combiner import fit_group_weights, pool_probabilities
from deepjury.ensemble.decision import DecisionRule, fit_decision_rule
from deepjury.ensemble.error_estimate import ErrorEstimate, estimate_error
from deepjury.ensemble.out_of_fold import OutOfFoldScores
from deepjury.rng import derive_seed
from deepjury.splitting import Splits, make_stratified_folds

PARTITION_COUNT = 5


@dataclass(frozen=True)
class CombinationTarget:
    """What the combination is fitted for and scored by."""

    labels: np.ndarray
    training_weights: np.ndarray
    """`sample_weight` times `class_weight`; the probabilities are calibrated under these."""
    sample_weights: np.ndarray
    """The estimate and the decision rule use these alone."""
    decision_metric: DecisionMetric | None = None
    positive_index: int | None = None


@dataclass(frozen=True)
class GroupSelection:
    candidate_index: int
    temperatures: dict[Decoding, float]
    weight: float
    error: float | None = None
    log_loss: float | None = None


@dataclass(frozen=True)
class Combination:
    selections: list[GroupSelection]
    decision_rule: DecisionRule
    estimate: ErrorEstimate | None = None
    probabilities: np.ndarray | None = None
    """(row, class) cross-fitted probabilities, with NaN for rows that are never out of fold."""


def fit_combination(
    groups: Sequence[OutOfFoldScores], target: CombinationTarget, splits: Splits, may_drop: bool = True
) -> Combination:
    """Select each group's candidate, temperature and weight, and the decision rule.

    The estimate repeats all those selections without each of `PARTITION_COUNT` partitions of the rows, and
    scores that partition.
    """
    labels, weights, row_count = target.labels, target.training_weights, len(target.labels)
    rows = np.flatnonzero(np.all([np.bincount(group.row_indices, minlength=row_count) for group in groups], 0))
    if target.decision_metric and target.positive_index is not None and target.positive_index not in labels[rows]:
        raise ValueError("decision_metric needs out-of-fold rows of the positive class, and there are none")
    partitions, seed = np.zeros(row_count, np.int64), derive_seed(splits.seed, "cross-fitting")
    for index, indices in enumerate(make_stratified_folds(rows, labels, splits.groups, PARTITION_COUNT, seed)):
        partitions[indices] = index
    tables = [LossTable(group, labels, weights, partitions) for group in groups]

    def fit_excluding_partition(partition: int | None) -> tuple[list[Selection], np.ndarray, Tensor]:
        selections = [table.select_best(partition) for table in tables]
        pairs = zip(groups, selections, strict=True)
        probabilities = torch.stack([group.compute_probabilities(*selection, row_count) for group, selection in pairs])
        fit_rows = rows[partitions[rows] != partition]
        group_weights = fit_group_weights(probabilities[:, fit_rows], labels[fit_rows], weights[fit_rows], may_drop)
        return selections, group_weights, probabilities

    def fit_rule(probabilities: np.ndarray, indices: np.ndarray) -> DecisionRule:
        arrays = probabilities[indices], labels[indices], target.sample_weights[indices], weights[indices]
        return fit_decision_rule(target.decision_metric, target.positive_index, *arrays)

    class_count = groups[0].scores["loss"].shape[2]
    by_group = torch.full((len(groups), row_count, class_count), torch.nan)
    pooled, predictions = np.full((row_count, class_count), np.nan, np.float32), np.zeros(row_count, np.int64)
    for partition in np.unique(partitions[rows]).tolist():
        _, group_weights, probabilities = fit_excluding_partition(partition if partitions.any() else None)
        is_kept, held_out = group_weights > 0, rows[partitions[rows] == partition]
        all_pooled = pool_probabilities(
            probabilities[torch.from_numpy(is_kept)], group_weights[is_kept].tolist()
        ).numpy()
        by_group[:, held_out], pooled[held_out] = probabilities[:, held_out], all_pooled[held_out]
        predictions[held_out] = fit_rule(all_pooled, rows[partitions[rows] != partition]).select_indices(
            pooled[held_out]
        )

    selections, group_weights, _ = fit_excluding_partition(None)
    row_weights, group_selections = target.sample_weights[rows], []
    for group, selection, weight, scored in zip(
        groups, selections, group_weights, by_group[:, rows].numpy(), strict=True
    ):
        temperatures: dict[Decoding, float] = {"loss": selection.temperature}
        if "vote" in group.scores:
            candidate = OutOfFoldScores(group.row_indices, {"vote": group.scores["vote"][[selection.candidate_index]]})
            temperatures["vote"] = LossTable(candidate, labels, weights, decoding="vote").select_best().temperature
        error = np.average(DecisionRule().select_indices(scored) != labels[rows], weights=row_weights)
        log_loss = np.average(-np.log(scored[np.arange(len(rows)), labels[rows]].clip(1e-15)), weights=row_weights)
        group_selections.append(
            GroupSelection(selection.candidate_index, temperatures, float(weight), float(error), float(log_loss))
        )
    estimate = estimate_error(
        predictions[rows], labels[rows], row_weights, rows if splits.groups is None else splits.groups[rows]
    )
    return Combination(group_selections, fit_rule(pooled, rows), estimate, pooled)
