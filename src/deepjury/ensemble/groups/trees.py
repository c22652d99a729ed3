"""Gradient-boosted trees. LightGBM trains them; prediction and export use only their node tensors."""

import math
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import scipy.sparse
import torch
from pydantic import Field
from pydantic.dataclasses import dataclass
from torch import Tensor
from torch.nn import functional

from deepjury.config.schema import STRICT, PositiveFloat, PositiveInt
from deepjury.ensemble.groups.base import (
    FitContext,
    FoldJob,
    GroupCandidates,
    GroupConfig,
    MemberGroup,
    PlanningContext,
)
from deepjury.ensemble.out_of_fold import OutOfFoldScores
from deepjury.execution.executor import Workload
from deepjury.nn.batched_forest import MAX_BATCH_ROWS, MAX_TREE_NODES, MIN_BATCH_ROWS, BatchedForest
from deepjury.nn.forest import MAX_MAGNITUDE, evaluate_forest, parse_lightgbm_models, select_features, truncate_forest
from deepjury.nn.stacked_model import StateDict, add_prefix, select_prefix
from deepjury.rng import derive_seed
from deepjury.training.context import TaskContext

MAX_NODES = 2**20  # in one group
#: Each leaf has a histogram of all columns, whose size would dominate the time and memory for wide data.
MAX_SPARSE_COLUMNS, MAX_SPARSE_BINS = 1000, 15
MAX_HISTOGRAM_BINS, COLUMN_BIN_RANGE = 2**17, (7, 255)
MAX_DEEP_TREE_COLUMNS = 1000  # the time of a tree grows with its leaves times the columns
MAX_CLASSES = 64  # each iteration grows one tree for each class
FIRST_CHECK, CHECK_GROWTH = 10, 1.3  # the iterations at which the pooled validation loss is computed
MIN_IMPROVEMENT = 0.001  # relative
MAX_STALE_CHECKS, CANDIDATE_COUNT = 2, 5
LEARNING_RATES = {"fast": 0.15, "default": 0.08, "best": 0.04}
MAX_TOTAL_STEP = 80  # the learning rate times the iterations
TREE_SETTINGS: dict[str, dict[str, Any]] = {
    "shallow trees": {"leaf_count": 6, "max_depth": 4, "feature_fraction": 0.5, "min_leaf_rows": 10},
    "deep trees": {"leaf_count": 40, "max_depth": 9, "feature_fraction": 0.3, "min_leaf_rows": 5, "l2_penalty": 2},
    "randomised trees": {"leaf_count": 32, "max_depth": 10, "feature_fraction": 0.5, "min_leaf_rows": 2}
    | {"l2_penalty": 0.3, "random_thresholds": True},
}


@dataclass(frozen=True, config=STRICT, kw_only=True)
class TreeGroupConfig(GroupConfig):
    kind: str = "trees"
    iterations: PositiveInt
    """The maximum before fitting, and the selected number after."""
    leaf_count: Annotated[int, Field(ge=2, le=MAX_TREE_NODES // 2)]
    max_depth: PositiveInt
    learning_rate: PositiveFloat
    feature_fraction: PositiveFloat
    min_leaf_rows: PositiveInt
    l2_penalty: float = 1.0
    random_thresholds: bool = False

    def describe(self) -> str:
        kind = "randomised boosted trees" if self.random_thresholds else "boosted trees"
        return f"{kind}, {self.leaf_count} leaves, {self.iterations} iterations"


class TreeGroup(MemberGroup):
    """Its tensors are those of `nn.forest`."""

    config_type = TreeGroupConfig

    @classmethod
    def propose_configs(cls, context: PlanningContext) -> list[TreeGroupConfig]:
        profile, is_sparse = context.profile, context.features.data.schema.kind == "sparse"
        if profile.class_count > MAX_CLASSES:
            return []
        views = ("sparse",) if is_sparse else context.features.select_views("unscaled", "target_encoding")
        row_count, output_count = profile.labelled_count, 1 if profile.class_count == 2 else profile.class_count
        names = ["shallow trees", "deep trees", "randomised trees"]
        if not is_sparse and context.features.get_input_shape(views)[0] > MAX_DEEP_TREE_COLUMNS:
            names = ["shallow trees"]
        elif context.budget == "fast" or row_count * output_count > 10**5 * (4 if context.budget == "best" else 1):
            names = ["deep trees"]
        elif context.budget == "default" and row_count * output_count > 20_000:
            names.remove("shallow trees" if output_count > 1 else "randomised trees")
        # Each iteration grows one tree for each output, so many rows or outputs get fewer, larger steps.
        learning_rate = LEARNING_RATES[context.budget] * float(np.clip(row_count * output_count / 50_000, 1, 2))
        configs = []
        for name in names:
            settings: dict[str, Any] = {**TREE_SETTINGS[name], "learning_rate": learning_rate}
            settings["min_leaf_rows"] = int(np.clip(row_count // 100, 2, settings["min_leaf_rows"]))
            max_iterations = MAX_NODES // (2 * settings["leaf_count"] * context.fold_count * output_count)
            iterations = max(1, min(round(MAX_TOTAL_STEP / learning_rate), max_iterations))
            configs.append(
                TreeGroupConfig(name=name, views=views, n_members=context.fold_count, iterations=iterations, **settings)
            )
        return configs

    @classmethod
    def fit(cls, configs: Sequence[TreeGroupConfig], context: FitContext) -> list[GroupCandidates]:
        [config], job = configs, FoldJob.from_context(context)
        [result] = context.executor.collect_results(Workload(config.name.capitalize(), boost_members, job, configs))
        forest = select_prefix(result, "forest")
        groups = [cls(replace(config, iterations=n), truncate_forest(forest, n)) for n in result["iterations"].tolist()]
        return [GroupCandidates(groups, OutOfFoldScores(result["row_indices"], {"loss": result["logits"]}))]

    @cached_property
    def batched_forest(self) -> BatchedForest:
        return BatchedForest(self.tensors, self.config.max_depth)

    def get_batch_size(self, device: torch.device) -> int:
        return MAX_BATCH_ROWS

    def compute_outputs(self, x: Tensor, members: range) -> Tensor:
        if torch.compiler.is_exporting() or len(x) < MIN_BATCH_ROWS:
            return _to_class_logits(evaluate_forest(self.tensors, x, members, self.config.max_depth))
        scores = self.batched_forest.evaluate_batch(select_features(self.tensors, x).numpy())
        return _to_class_logits(torch.from_numpy(scores[members.start : members.stop]))


def boost_members(job: FoldJob, items: Sequence[TreeGroupConfig], context: TaskContext) -> list[StateDict]:
    """Boost all members in lockstep, until their pooled validation loss stops improving.

    Stopping each member on its own validation rows would make its out-of-fold scores optimistic.
    """
    [config], deadline = items, context.time_budget.compute_deadline()
    # On macOS, LightGBM's OpenMP threads can crash beside PyTorch's.
    thread_count = 1 if sys.platform == "darwin" else torch.get_num_threads()
    worker_count = min(thread_count, config.n_members)
    members = range(config.n_members)
    row_indices = np.concatenate([job.get_validation_indices(index) for index in members])
    labels, weights = (torch.from_numpy(job.data.labels[row_indices]), torch.from_numpy(job.data.weights[row_indices]))
    history: dict[int, Tensor] = {}
    iteration, step_seconds, best_loss, stale_count = 0, 0.0, math.inf, 0
    with ThreadPoolExecutor(worker_count) as pool:
        boosters = list(pool.map(lambda index: _Booster(job, config, index, thread_count // worker_count), members))
        while iteration < config.iterations and stale_count < MAX_STALE_CHECKS:
            start_time = time.monotonic()
            count = min(config.iterations - iteration, max(FIRST_CHECK, round((CHECK_GROWTH - 1) * iteration)))
            if step_seconds and (count := int(min(count, (deadline - start_time) / step_seconds))) < 1:
                break
            iteration += count
            history[iteration] = _to_class_logits(
                torch.cat(list(pool.map(_Booster.add_iterations, boosters, [count] * len(members))))
            )
            history = dict(list(history.items())[-CANDIDATE_COUNT:])
            loss = float(functional.cross_entropy(history[iteration], labels, reduction="none") @ weights)
            stale_count = 0 if loss < (1 - MIN_IMPROVEMENT) * best_loss else stale_count + 1
            best_loss, step_seconds = min(best_loss, loss), (time.monotonic() - start_time) / count
            context.report_progress(iteration / config.iterations)
        models = list(pool.map(lambda booster: booster.model.model_to_string(), boosters))
    result = {"iterations": torch.tensor(list(history)), "logits": torch.stack(list(history.values()))}
    forest = parse_lightgbm_models(models, np.array([booster.has_trees for booster in boosters]))
    return [result | {"row_indices": torch.from_numpy(row_indices)} | add_prefix(forest, "forest")]


class _Booster:
    """One member's LightGBM model, with its raw scores on its validation rows."""

    def __init__(self, job: FoldJob, config: TreeGroupConfig, member_index: int, thread_count: int) -> None:
        import lightgbm  # only training needs it

        parameters = {
            "objective": "binary" if job.class_count == 2 else "multiclass",
            "num_class": 1 if job.class_count == 2 else job.class_count,
            "num_leaves": config.leaf_count,
            "max_depth": config.max_depth,
            "learning_rate": config.learning_rate,
            "feature_fraction_bynode": config.feature_fraction,
            "min_data_in_leaf": config.min_leaf_rows,
            "min_data_in_bin": 1,
            "lambda_l2": config.l2_penalty,
            "extra_trees": config.random_thresholds,
            "seed": derive_seed(job.splits.seed, config.name, member_index),
            "num_threads": thread_count,
            "deterministic": True,
            "force_row_wise": True,
            "feature_pre_filter": False,
            "verbosity": -1,
        }
        inputs, labels, weights = job.get_training_rows(member_index)
        parameters["max_bin"] = int(np.clip(MAX_HISTOGRAM_BINS // inputs.shape[1], *COLUMN_BIN_RANGE))
        if scipy.sparse.issparse(inputs):
            inputs, parameters["max_bin"] = _zero_rare_columns(inputs), MAX_SPARSE_BINS
        self.model = lightgbm.Booster(
            parameters, lightgbm.Dataset(_to_lightgbm_input(inputs), labels, weight=weights, params=parameters)
        )
        self._inputs, self._thread_count = (_to_lightgbm_input(job.get_validation_inputs(member_index)), thread_count)
        self._scores = np.zeros((self._inputs.shape[0], self.model.num_model_per_iteration()))
        self.has_trees: list[bool] = []  # for each iteration

    def add_iterations(self, iteration_count: int) -> Tensor:
        """Add up to `iteration_count` iterations, and return the (row, output) validation scores."""
        start = self.model.current_iteration()
        for _ in range(iteration_count):
            previous_count = self.model.current_iteration()
            self.model.update()
            self.has_trees.append(self.model.current_iteration() > previous_count)
        if len(self._scores) and self.model.current_iteration() > start:
            added = self.model.predict(self._inputs, start, raw_score=True, num_threads=self._thread_count)
            self._scores += np.reshape(added, self._scores.shape)
        return torch.from_numpy(self._scores).float()


def _zero_rare_columns(inputs: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """Keep the values of the `MAX_SPARSE_COLUMNS` columns that have the most. LightGBM ignores an empty column."""
    is_kept = np.zeros(inputs.shape[1], inputs.dtype)
    is_kept[np.argsort(-inputs.count_nonzero(axis=0), kind="stable")[:MAX_SPARSE_COLUMNS]] = 1
    return inputs @ scipy.sparse.diags_array(is_kept)


def _to_lightgbm_input(inputs: Any) -> Any:
    if scipy.sparse.issparse(inputs):
        return scipy.sparse.csr_matrix(inputs)  # it converts any other sparse type with a warning
    return inputs.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE, out=inputs) if inputs.dtype == np.float64 else inputs


def _to_class_logits(scores: Tensor) -> Tensor:
    """A binary model has one output: the log-odds of the second class."""
    return torch.cat([-scores, scores], -1) / 2 if scores.shape[-1] == 1 else scores
