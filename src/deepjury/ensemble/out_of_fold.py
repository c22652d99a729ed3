"""Predictions for training rows by members that did not train on them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
import torch
from torch import Tensor

from deepjury.diversity.decoding import Decoding, compute_class_scores


@dataclass(frozen=True, eq=False)
class OutOfFoldScores:
    """The class scores of the candidates of one group. A row can have no prediction, or several."""

    row_indices: Tensor
    """(prediction,)"""
    scores: dict[Decoding, Tensor]
    """(candidate, prediction, class) logits. Without a code, the only decoding is `"loss"`."""

    @classmethod
    def from_candidates(cls, candidates: Sequence["OutOfFoldScores | None"]) -> "OutOfFoldScores | None":
        """Concatenate the scores of candidates with the same rows. None means no out-of-fold rows."""
        if not (parts := [candidate for candidate in candidates if candidate]):
            return None
        return cls(parts[0].row_indices, {name: torch.cat([p.scores[name] for p in parts]) for name in parts[0].scores})

    @cached_property
    def has_repeated_rows(self) -> bool:
        return int(self.row_indices.bincount().max()) > 1

    def compute_probabilities(self, candidate_index: int, temperature: float, row_count: int) -> Tensor:
        """Return the (row, class) mean probabilities of one candidate, with NaN for a row without a prediction."""
        probabilities = (self.scores["loss"][candidate_index].T / temperature).contiguous().softmax(0)
        totals = probabilities.new_zeros(len(probabilities), row_count)
        totals.scatter_add_(1, self.row_indices.expand_as(probabilities), probabilities)
        return (totals / totals.sum(0)).T


def collect_out_of_fold_scores(
    predict_outputs: Callable[[int, np.ndarray], Tensor],
    validation_indices: Iterable[np.ndarray],
    code: Tensor | None,
    max_prediction_count: float,
) -> OutOfFoldScores | None:
    """Call `predict_outputs(member_index, row_indices)` for each member's validation rows, up to a total count."""
    row_indices: list[np.ndarray] = []
    scores: dict[Decoding, list[Tensor]] = {
        name: [] for name in get_args(Decoding) if name == "loss" or code is not None
    }
    for member_index, indices in enumerate(validation_indices):
        if len(indices):
            row_indices.append(indices)
            outputs = predict_outputs(member_index, indices)
            for decoding, parts in scores.items():
                parts.append(compute_class_scores(outputs, code, decoding))
        if (max_prediction_count := max_prediction_count - len(indices)) <= 0:
            break
    if not row_indices:
        return None
    concatenated = {decoding: torch.cat(parts)[None] for decoding, parts in scores.items()}
    return OutOfFoldScores(torch.from_numpy(np.concatenate(row_indices)), concatenated)
