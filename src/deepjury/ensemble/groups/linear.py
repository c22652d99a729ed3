"""Logistic regression and linear SVMs, for small, wide or sparse data."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import scipy.sparse
import torch
from pydantic.dataclasses import dataclass
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits
from torch import Tensor

from deepjury.config.schema import STRICT, PositiveFloat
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
from deepjury.nn.stacked_model import StateDict
from deepjury.preprocessing.rows import concatenate
from deepjury.training.context import TaskContext

MAX_DENSE_ROWS = 3000  # with more rows than this and than features, the other groups subsume a linear model
MAX_ITERATIONS = 60


@dataclass(frozen=True, config=STRICT, kw_only=True)
class LinearGroupConfig(GroupConfig):
    kind: str = "linear"
    inverse_penalties: tuple[PositiveFloat, ...]
    """The candidates for scikit-learn's `C`, in ascending order; after fitting, the selected one."""
    loss: Literal["log", "squared_hinge"] = "log"
    """On n-grams, the dual solver of the squared hinge loss converges several times faster."""

    def describe(self) -> str:
        model = "logistic regression" if self.loss == "log" else "linear SVM"
        return f"{model}, C = {' or '.join(f'{value:g}' for value in self.inverse_penalties)}"


class LinearGroup(MemberGroup):
    """Its tensors are (member, feature, class) `weight` and (member, class) `bias`."""

    config_type = LinearGroupConfig

    @classmethod
    def propose_configs(cls, context: PlanningContext) -> list[LinearGroupConfig]:
        views: tuple[str, ...]
        candidates: tuple[float, ...]
        if context.features.data.schema.kind == "sparse":
            views, candidates = ("sparse",), (0.1, 0.5, 2.5, 12, 60)
        else:
            views, candidates = (context.features.select_views("scaled", "target_encoding"), (0.003, 0.02, 0.1, 0.5, 3))
            if context.profile.labelled_count > max(MAX_DENSE_ROWS, *context.features.get_input_shape(views)):
                return []
        return [
            LinearGroupConfig(name="linear", views=views, n_members=context.fold_count, inverse_penalties=candidates)
        ]

    @classmethod
    def fit(cls, configs: Sequence[LinearGroupConfig], context: FitContext) -> list[GroupCandidates]:
        [config], job = configs, FoldJob.from_context(context)
        items = [(index, config.inverse_penalties, config.loss) for index in range(config.n_members)]
        results = context.executor.collect_results(
            Workload(config.name.capitalize(), fit_regularization_paths, job, items)
        )
        paths = {name: torch.stack([result[name] for result in results], 1) for name in results[0]}
        groups = [
            cls(replace(config, inverse_penalties=(value,)), {name: path[index] for name, path in paths.items()})
            for index, value in enumerate(config.inverse_penalties)
        ]
        scores = [group.predict_out_of_fold(context.data, context.splits, context.executor.device) for group in groups]
        return [GroupCandidates(groups, OutOfFoldScores.from_candidates(scores))]

    def compute_outputs(self, x: Tensor, members: range) -> Tensor:
        weight, bias = self.tensors["weight"], self.tensors["bias"]
        return torch.stack([x.float() @ weight[index] + bias[index] for index in members])


def fit_regularization_paths(
    job: FoldJob, items: Sequence[tuple[int, tuple[float, ...], str]], context: TaskContext
) -> list[StateDict]:
    """Return a member's weights at each `C`. After the deadline, the remaining ones repeat the last."""
    [(member_index, inverse_penalties, loss)], deadline = items, context.time_budget.compute_deadline()
    inputs, labels, weights = job.get_training_rows(member_index)
    # One all-zero row of weight 0.01 for each class ensures a column for a class that this fold lacks.
    inputs = concatenate([inputs, np.zeros((job.class_count, inputs.shape[1]), inputs.dtype)], 0)
    labels, weights = np.append(labels, range(job.class_count)), np.append(weights, [0.01] * job.class_count)
    model = LogisticRegression(max_iter=MAX_ITERATIONS, warm_start=True)
    if loss == "squared_hinge":
        model = LinearSVC(dual=True, tol=0.1, max_iter=MAX_ITERATIONS, random_state=0)
        inputs.indices, inputs.indptr = scipy.sparse.safely_cast_index_arrays(inputs)  # liblinear takes only int32
    path: list[np.ndarray] = []
    # The products are too small for BLAS threads, which would contend with PyTorch's.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
        for value in inverse_penalties:
            if not path or time.monotonic() < deadline:
                model.set_params(C=value).fit(inputs, labels, weights)
            path.append(np.vstack([model.coef_.T, model.intercept_]))
    parameters = torch.from_numpy(np.stack(path)).float()
    if job.class_count == 2:
        parameters = torch.cat([-parameters, parameters], 2) / 2
    return [{"weight": parameters[:, :-1], "bias": parameters[:, -1]}]
