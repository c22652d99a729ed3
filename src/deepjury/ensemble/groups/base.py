"""The interface of all member groups."""

import dataclasses
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
import torch
from pydantic.dataclasses import dataclass
from torch import Tensor

from deepjury.config.defaults import DataProfile
from deepjury.config.options import ComputeBudget
from deepjury.config.schema import STRICT, PositiveInt
from deepjury.devices import CPU, copy_to_device
from deepjury.ensemble.feature_store import FeatureStore
from deepjury.ensemble.out_of_fold import OutOfFoldScores, collect_out_of_fold_scores
from deepjury.execution.cpu_load import avoid_busy_cores
from deepjury.execution.executor import Executor
from deepjury.nn.custom import EncoderFactory
from deepjury.nn.stacked_model import StateDict
from deepjury.preprocessing.rows import Matrix
from deepjury.splitting import EMPTY_FOLD, Fold, Splits
from deepjury.training.data import TrainingData

MAX_PREDICTIONS_PER_ROW = 8  # on average; this bounds the time and memory of out-of-fold inference
PROBE_ROW_COUNT = 2000


@dataclass(frozen=True, config=STRICT, kw_only=True)
class GroupConfig:
    """The JSON state of a group. A subclass adds its settings, and gives `kind` a unique default."""

    kind: str
    name: str
    views: tuple[str, ...]
    """The views whose concatenation is the group's input."""
    n_members: PositiveInt
    prerequisite: str | None = None
    """The name of an earlier, cheaper group. This one is trained only if that group was accurate but underfitted."""

    def get_stack_key(self) -> Hashable:
        """Adjacent configurations with equal keys are passed to one call of `fit`."""
        return self.name

    def describe(self) -> str:
        return self.kind


@dataclasses.dataclass(frozen=True)
class PlanningContext:
    """The inputs of `propose_configs`."""

    profile: DataProfile
    features: FeatureStore
    budget: ComputeBudget
    fold_count: int
    """The number of members that gives each fold one."""
    seed: int


@dataclasses.dataclass(frozen=True)
class Guidance:
    """The source of pre-emphasis weights, and whether to search for alpha and beta."""

    guide: Any = None
    fold_count: int | None = None
    should_search: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class FitContext:
    """The inputs of `fit`."""

    data: TrainingData
    splits: Splits
    class_count: int
    executor: Executor
    validation_data: TrainingData | None = None
    encoder_factory: EncoderFactory | None = None
    guidance: Guidance = dataclasses.field(default_factory=Guidance)
    may_drop_members: bool = False
    """Whether a time limit may leave folds without a member. It is false if other groups share the folds."""


@dataclasses.dataclass(frozen=True, eq=False)
class FoldJob:
    """A `Workload.job` for groups whose members each train on one fold."""

    data: TrainingData
    splits: Splits
    class_count: int

    @classmethod
    def from_context(cls, context: FitContext) -> Self:
        return cls(replace(context.data), context.splits, context.class_count)  # without cached values

    def get_training_rows(self, member_index: int) -> tuple[Matrix, np.ndarray, np.ndarray]:
        """Return the member's inputs, labels and weights."""
        indices = self.splits.get_training_indices(member_index, self.data.labelled_indices)
        inputs = self.data.get_inputs(indices, self.splits.get_fold_index(member_index))
        return inputs, self.data.labels[indices], self.data.weights[indices]

    def get_validation_indices(self, member_index: int) -> np.ndarray:
        return self.splits.get_validation_indices(member_index, self.data.labelled_indices)

    def get_validation_inputs(self, member_index: int) -> Matrix:
        return self.data.get_inputs(self.get_validation_indices(member_index), self.splits.get_fold_index(member_index))


@dataclasses.dataclass(frozen=True)
class GroupCandidates:
    """Versions of one trained group, such as several training lengths. The combiner keeps one."""

    candidates: Sequence["MemberGroup"]
    out_of_fold: OutOfFoldScores | None
    emphasis_losses: dict[tuple[float, float], float] | None = None


class MemberGroup(ABC):
    """Members of one kind on one view of the data. Member i trains on fold `splits.get_fold_index(i)`.

    Its whole state is `config` and `tensors`, so saving, loading and ONNX export need no further code.
    """

    config_type: ClassVar[type[GroupConfig]]
    code: Tensor | None = None
    """The (class, dichotomy) matrix, if the outputs are dichotomies instead of classes."""

    def __init__(self, config: Any, tensors: StateDict, encoder_factory: EncoderFactory | None = None) -> None:
        self.config, self.tensors, self.encoder_factory = config, tensors, encoder_factory

    def __len__(self) -> int:
        return self.config.n_members

    @classmethod
    @abstractmethod
    def propose_configs(cls, context: PlanningContext) -> Sequence[GroupConfig]:
        """Return the groups of this kind that the default ensemble trains on this data; possibly none."""

    @classmethod
    @abstractmethod
    def fit(cls, configs: Sequence[Any], context: FitContext) -> list[GroupCandidates]:
        """Train one group for each of `configs`, which have equal stack keys.

        Work that goes through `context.executor` gets checkpoints, `time_limit`, `n_jobs` and Dask.
        """

    @abstractmethod
    def compute_outputs(self, x: Tensor, members: range) -> Tensor:
        """Return (member, row, output) logits for (row, ...) inputs, with operations that ONNX export can trace."""

    @classmethod
    def estimate_seconds(cls, configs: Sequence[Any], context: FitContext) -> float:
        """Return the approximate time of `fit`, extrapolated from one member on a sample of the rows."""
        data, rng = context.data, np.random.default_rng(0)
        indices = rng.permutation(data.labelled_indices)[:PROBE_ROW_COUNT]
        sample = replace(data.select_rows(indices), inputs=data.get_inputs(indices, 0))
        fold = Fold(*[np.arange(0, len(indices), 5)] * 2) if len(indices) > 5 else EMPTY_FOLD
        start_time = time.monotonic()
        probe_configs = [replace(config, n_members=1) for config in configs]
        cls.fit(probe_configs, FitContext(sample, Splits((fold,)), context.class_count, Executor(CPU)))
        return (time.monotonic() - start_time) * configs[0].n_members * len(data.labelled_indices) / len(indices)

    def get_batch_size(self, device: torch.device) -> int:
        """Return the most rows in one call of `compute_outputs`."""
        return 4096

    def select_device(self, device: torch.device) -> torch.device:
        """Return the device on which the group predicts if `device` is requested."""
        return CPU

    def predict_outputs(self, inputs: Matrix, device: torch.device, members: range | None = None) -> Tensor:
        """Apply `compute_outputs` to any number of rows. The result is on the CPU."""
        device, members = self.select_device(device), members or range(len(self))
        starts = range(0, max(1, inputs.shape[0]), batch_size := self.get_batch_size(device))
        outputs = [self.compute_outputs(to_tensor(inputs[i : i + batch_size], device), members) for i in starts]
        return (torch.cat(outputs, 1) if len(outputs) > 1 else outputs[0]).cpu()

    @avoid_busy_cores()
    def predict_out_of_fold(self, data: TrainingData, splits: Splits, device: torch.device) -> OutOfFoldScores | None:
        def predict_member(index: int, row_indices: np.ndarray) -> Tensor:
            inputs = data.get_inputs(row_indices, splits.get_fold_index(index))
            return self.predict_outputs(inputs, device, range(index, index + 1))[0]

        indices = (splits.get_validation_indices(index, data.labelled_indices) for index in range(len(self)))
        max_count = MAX_PREDICTIONS_PER_ROW * len(data.labelled_indices)
        return collect_out_of_fold_scores(predict_member, indices, self.code, max_count)

    def copy_tensors(self) -> Self:
        """Return the group with its own storage, so that it does not keep the other candidates' tensors alive."""
        return type(self)(
            self.config, {name: value.clone() for name, value in self.tensors.items()}, self.encoder_factory
        )


def to_tensor(inputs: Matrix, device: torch.device) -> Tensor:
    """Copy an array to a dense tensor, or a CSR matrix to a sparse COO tensor."""
    if not scipy.sparse.issparse(inputs):
        return copy_to_device(inputs, device)
    matrix = inputs.tocoo()
    return torch.sparse_coo_tensor(
        torch.from_numpy(np.stack(matrix.coords)),
        torch.from_numpy(matrix.data),
        matrix.shape,
        device=device,
        check_invariants=False,
    )
