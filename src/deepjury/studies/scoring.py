"""The scores of ensembles that are drawn from a pool."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch import Tensor

from deepjury.diversity.decoding import Voting, aggregate_votes
from deepjury.diversity.measures import measure_diversity
from deepjury.ensemble.calibration import LossTable
from deepjury.ensemble.decision import DecisionRule
from deepjury.ensemble.out_of_fold import OutOfFoldScores
from deepjury.evaluation.predictions import compute_row_log_losses
from deepjury.rng import make_rng
from deepjury.studies.pools import Pool
from deepjury.studies.protocol import ScoreName
from deepjury.studies.splits import Split
from deepjury.studies.trials import Trial

_DECISION_RULE = DecisionRule()  # a study rejects `decision_metric`, so this is the rule of every estimator


@dataclass(frozen=True, eq=False)
class Losses:
    """One score of the ensembles of one size, as a mean over the draws."""

    validation_mean: float
    test_rows: np.ndarray
    """The (row,) losses of the test rows."""
    seed_variance: float
    """The variance of the mean test loss between ensembles with different seeds. NaN for a pool of one."""


@dataclass(frozen=True, eq=False)
class SizeResult:
    """The results of the ensembles of one size from one pool."""

    size: int
    losses: dict[ScoreName, Losses]
    seconds: float
    """The ensemble's fraction of the pool's training time."""
    diversity: dict[str, float]
    """That of the whole pool, on the test rows."""


@dataclass(frozen=True, eq=False)
class PoolScorer:
    """Computes the error and, if it is the `score_name`, the log loss."""

    labels: np.ndarray
    score_name: ScoreName
    draw_count: int
    seed: int

    def score_pool(self, trial: Trial, pool: Pool, split: Split) -> list[SizeResult]:
        """Return a result for each of `trial.sizes`, or one for the whole pool."""
        if trial.is_scored_whole:
            should_calibrate = self.score_name == "log_loss" and not trial.is_default_ensemble
            losses = self._score_size(pool, split, 1, "soft", should_calibrate)
            return [SizeResult(pool.member_count, losses, pool.seconds, {})]
        predictions = _DECISION_RULE.select_indices(pool.test_probabilities)
        diversity = asdict(measure_diversity(predictions, self.labels[split.test_indices]))
        diversity["member_error"] = float(np.mean(diversity.pop("member_errors")))
        voting = trial.parameters.get("voting", "soft")
        return [
            SizeResult(
                size,
                self._score_size(pool, split, size, voting, should_calibrate=self.score_name == "log_loss"),
                pool.seconds * size / pool.member_count,
                diversity if size > 1 else {},
            )
            for size in trial.sizes
        ]

    def _score_size(
        self, pool: Pool, split: Split, size: int, voting: Voting, should_calibrate: bool
    ) -> dict[ScoreName, Losses]:
        ensembles, resampled_ensembles = self._draw_ensembles(len(pool.test_probabilities), size)
        validation_labels, test_labels = self.labels[split.validation_indices], self.labels[split.test_indices]

        def compute_vote(probabilities: np.ndarray, member_indices: np.ndarray) -> Tensor:
            return aggregate_votes(torch.from_numpy(probabilities[member_indices]), voting)

        temperature = None
        if should_calibrate:  # a pool without folds is not calibrated, and label switching flattens its probabilities
            temperature = _fit_temperature(compute_vote(pool.validation_probabilities, ensembles[0]), validation_labels)

        def compute_losses(
            probabilities: np.ndarray, labels: np.ndarray, draws: Sequence[np.ndarray]
        ) -> dict[ScoreName, np.ndarray]:
            """Return (draw, row) losses."""
            errors, log_losses = [], []
            for member_indices in draws:
                vote = compute_vote(probabilities, member_indices)
                errors.append(_DECISION_RULE.select_classes(vote).numpy() != labels)
                if self.score_name == "log_loss":
                    vote = (_to_logits(vote).double() / temperature).softmax(1) if temperature else vote
                    log_losses.append(compute_row_log_losses(vote.numpy(), labels))
            return {"error": np.array(errors), **({"log_loss": np.array(log_losses)} if log_losses else {})}

        validation = compute_losses(pool.validation_probabilities, validation_labels, ensembles)
        test = compute_losses(pool.test_probabilities, test_labels, ensembles)
        resampled = test if size == 1 else compute_losses(pool.test_probabilities, test_labels, resampled_ensembles)
        return {
            name: Losses(
                float(validation[name].mean()),
                test[name].mean(0),
                float(resampled[name].mean(1).var(ddof=1)) if len(resampled[name]) > 1 else np.nan,
            )
            for name in test
        }

    def _draw_ensembles(self, member_count: int, size: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return the member indices of the ensembles to average, and of those that estimate the seed variance.

        Draws without replacement overlap more than ensembles of new seeds would, and at the pool's size they
        are identical. So the variance is estimated from draws with replacement.
        """
        if size == 1:
            return list(np.arange(member_count)[:, None]), []
        rng = make_rng(self.seed, "draws", size)
        ensembles = [rng.permutation(member_count)[:size] for _ in range(self.draw_count if size < member_count else 1)]
        return ensembles, list(rng.integers(member_count, size=(max(2, self.draw_count), size)))


def _fit_temperature(probabilities: Tensor, labels: np.ndarray) -> float:
    """Calibrate (row, class) `probabilities`, on the rows whose class the pool was trained on."""
    row_indices = torch.nonzero(probabilities.any(0)[labels])[:, 0]
    if not len(row_indices):
        return 1.0
    scores = OutOfFoldScores(row_indices, {"loss": _to_logits(probabilities[row_indices])[None]})
    return LossTable(scores, labels, np.ones(len(labels))).select_best().temperature


def _to_logits(probabilities: Tensor) -> Tensor:
    """An uncalibrated code sums many log-likelihoods, so its probabilities can underflow to 0."""
    return probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()
