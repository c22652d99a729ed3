"""Training of the planned groups, and their assembly into an ensemble."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from deepjury.ensemble.calibration import LossTable
from deepjury.ensemble.combiner import Combiner
from deepjury.ensemble.cross_fitting import Combination, CombinationTarget, GroupSelection, fit_combination
from deepjury.ensemble.decision import DecisionRule
from deepjury.ensemble.ensemble import Ensemble
from deepjury.ensemble.feature_store import FeatureStore
from deepjury.ensemble.groups.base import FitContext, GroupCandidates, GroupConfig, Guidance
from deepjury.ensemble.groups.network import NetworkGroup
from deepjury.ensemble.groups.registry import GROUP_TYPES
from deepjury.ensemble.planning import FitPlan
from deepjury.ensemble.summary import FitSummary, GroupSummary
from deepjury.execution.cpu_load import avoid_busy_cores
from deepjury.execution.executor import Executor
from deepjury.nn.custom import EncoderFactory
from deepjury.preprocessing.rows import ParsedRows

TRAINING_TIME_FRACTION = 0.9  # of a time limit with several groups; the rest is for the combiner
MIN_REMAINING_FRACTION = 0.15  # of the training time; with less, the remaining groups are dropped
MAX_PREREQUISITE_LOSS_RATIO = 1.08
# Temperatures are fitted to single members. The mean of a group's members is more accurate, and underconfident.
FOLD_AVERAGE_SHARPENING = 1.05


@dataclass(frozen=True)
class FitResult:
    ensemble: Ensemble
    summary: FitSummary
    out_of_fold_probabilities: np.ndarray | None = None
    emphasis_losses: dict[tuple[float, float], float] | None = None


@dataclass(frozen=True, eq=False)
class EnsembleTrainer:
    plan: FitPlan
    features: FeatureStore
    target: CombinationTarget
    validation: tuple[ParsedRows, np.ndarray] | None = None
    encoder_factory: EncoderFactory | None = None
    guidance: Guidance = field(default_factory=Guidance)

    def fit_ensemble(self, executor: Executor) -> FitResult:
        trained: list[GroupCandidates] = []
        seconds: list[float] = []
        self.features.compute_embeddings(self.features.embedding_views, executor)
        executor = executor.limit_time(TRAINING_TIME_FRACTION if len(self.plan.configs) > 1 else 1)
        min_seconds = MIN_REMAINING_FRACTION * executor.remaining_seconds
        for configs in self._iterate_stacks():
            if trained and executor.remaining_seconds < min_seconds:
                break
            if configs[0].prerequisite and not self._is_accurate_and_underfitted(configs[0].prerequisite, trained):
                continue
            start_time = time.monotonic() + sum(executor.restored_seconds)
            trained += GROUP_TYPES[configs[0].kind].fit(configs, self.build_context(configs[0], executor))
            elapsed = time.monotonic() + sum(executor.restored_seconds) - start_time
            seconds += [elapsed / len(configs)] * len(configs)
        return self.assemble_ensemble(trained, seconds)

    def estimate_seconds(self, executor: Executor) -> float:
        embedding_seconds = self.features.estimate_embedding_seconds(self.features.embedding_views, executor.device)
        self.features.fill_placeholder_embeddings(self.features.embedding_views)
        return embedding_seconds + sum(
            GROUP_TYPES[configs[0].kind].estimate_seconds(configs, self.build_context(configs[0], executor))
            for configs in self._iterate_stacks()
        )

    def build_context(self, config: GroupConfig, executor: Executor) -> FitContext:
        self.features.compute_embeddings(config.views, executor)
        return FitContext(
            self.features.get_training_data(config.views, self.plan.splits),
            self.plan.splits,
            self.features.data.class_count,
            executor,
            self.validation and self.features.get_validation_data(config.views, *self.validation),
            self.encoder_factory,
            self.guidance,
            may_drop_members=self.plan.split_settings.has_full_member,
        )

    @avoid_busy_cores()
    def assemble_ensemble(
        self, trained: Sequence[GroupCandidates], seconds: Sequence[float], may_drop: bool = True
    ) -> FitResult:
        """Fit the combiner, and keep the selected candidate of each group with a positive weight."""
        scores = [result.out_of_fold for result in trained if result.out_of_fold]
        if scores:
            combination = fit_combination(scores, self.target, self.plan.splits, may_drop)
        elif self.target.decision_metric:
            raise ValueError("decision_metric needs out-of-fold rows: use two or more members, with folds or bootstrap")
        else:
            combination = Combination([GroupSelection(-1, {}, 1.0)], DecisionRule(self.target.positive_index))
        groups, kept, summaries = [], [], []
        for result, selection, group_seconds in zip(trained, combination.selections, seconds, strict=True):
            group = result.candidates[selection.candidate_index]
            summaries.append(
                GroupSummary(
                    group.config.name,
                    len(group),
                    selection.error,
                    selection.log_loss,
                    selection.weight,
                    group_seconds,
                    group.config.describe(),
                )
            )
            if selection.weight:
                groups.append(group.copy_tensors() if len(result.candidates) > 1 else group)
                kept.append(selection)
        networks = [group.config.network for group in groups if isinstance(group, NetworkGroup)]
        sharpening = 1 if self.plan.split_settings.has_full_member else FOLD_AVERAGE_SHARPENING
        temperatures = [{name: value / sharpening for name, value in s.temperatures.items()} for s in kept]
        ensemble = Ensemble(
            self.features.data.schema,
            {view: self.features.get_preprocessor(view) for group in groups for view in group.config.views},
            groups,
            (*networks, self.plan.network_config.select_snapshot(-1))[0],
            Combiner(tuple(s.weight for s in kept), tuple(temperatures)),
            combination.decision_rule,
        )
        summary = FitSummary(tuple(summaries), combination.estimate, self.plan.split_settings)
        return FitResult(ensemble, summary, combination.probabilities, trained[0].emphasis_losses)

    def _is_accurate_and_underfitted(self, name: str, trained: Sequence[GroupCandidates]) -> bool:
        """Whether the group `name` is close to the best so far, and was best at one of its longest candidates."""
        losses = {
            result.candidates[0].config.name: LossTable(
                result.out_of_fold, self.target.labels, self.target.training_weights
            ).compute_calibrated_losses()
            for result in trained
            if result.out_of_fold
        }
        is_underfitted = losses[name].argmin() >= len(losses[name]) - 2
        return bool(
            is_underfitted and losses[name].min() <= MAX_PREREQUISITE_LOSS_RATIO * min(map(np.min, losses.values()))
        )

    def _iterate_stacks(self) -> Iterator[list[GroupConfig]]:
        for _, configs in itertools.groupby(self.plan.configs, lambda config: (config.kind, config.get_stack_key())):
            yield list(configs)
