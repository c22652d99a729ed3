"""AdamW, SGD and Muon for stacked members. No update mixes the values of two members."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from deepjury.config.schema import Recipe
from deepjury.nn.stacked_model import StateDict, add_prefix
from deepjury.training.muon import apply_muon_update

WARMUP_FRACTION = 0.02
DECAY_FRACTIONS = {"decay": 0.5, "linear": 0.9}


def compute_schedule_factor(schedule: str, progress: float) -> float:
    """Return the multiplier of the learning rate at a completed fraction of training."""
    if schedule == "constant":
        return 1.0
    return max(0.0, min(progress / WARMUP_FRACTION, 1.0, (1 - progress) / DECAY_FRACTIONS[schedule]))


@dataclass(frozen=True)
class _ParameterGroup:
    """The arguments of one fused call: some parameters, for adjacent members with equal settings."""

    names: list[str]
    members: slice
    learning_rate: Tensor
    weight_decay: float
    parameters: list[Tensor]
    exp_avgs: list[Any]
    exp_avg_sqs: list[Tensor]
    step_counts: list[Tensor]


class Optimizer:
    """Applies a learning rate and a weight decay for each member.

    It calls PyTorch's functional optimizers, because the optimizer classes import the compiler stack, which
    takes longer than a small fit.
    """

    def __init__(
        self,
        parameters: StateDict,
        recipe: Recipe,
        learning_rates: Sequence[float],
        weight_decays: Sequence[float],
        compute_dtype: torch.dtype = torch.float32,
    ) -> None:
        self.parameters, self._recipe, self._compute_dtype = parameters, recipe, compute_dtype
        is_adaptive, device = recipe.optimizer != "sgd", next(iter(parameters.values())).device
        self._muon_names = [
            name for name, p in parameters.items() if recipe.optimizer == "muon" and p.ndim > 2 and ".head." not in name
        ]
        self._weight_decays = torch.tensor(weight_decays, dtype=torch.float32, device=device)
        self._exp_avgs = {n: torch.zeros_like(p) for n, p in parameters.items() if is_adaptive or recipe.momentum}
        parameters = {name: p for name, p in parameters.items() if name not in self._muon_names}
        self._exp_avg_sqs = {n: torch.zeros_like(p) for n, p in parameters.items() if is_adaptive}
        self._step_counts = {n: torch.zeros(len(learning_rates), device=device) for n in self._exp_avg_sqs}
        # Learning rates are tensors, so that a CUDA graph sees their changes. CUDA kernels require float32.
        dtype = torch.float64 if device.type == "cpu" else torch.float32
        self._peak_learning_rates = torch.tensor(learning_rates, dtype=dtype, device=device)
        self._learning_rates = self._peak_learning_rates.clone()
        self._groups, start = [], 0
        for (_, weight_decay), run in itertools.groupby(zip(learning_rates, weight_decays, strict=True)):
            members = slice(start, start := start + len(list(run)))
            decays = {name: weight_decay if p.ndim > 2 else 0.0 for name, p in parameters.items()}  # not biases
            for decay in set(decays.values()):
                self._groups.append(self._build_group([n for n in decays if decays[n] == decay], members, decay))

    def state_dict(self) -> StateDict:
        moments = add_prefix(self._exp_avgs, "exp_avg") | add_prefix(self._exp_avg_sqs, "exp_avg_sq")
        return moments | add_prefix(self._step_counts, "step_count")

    def set_progress(self, progress: float) -> None:
        factor = compute_schedule_factor(self._recipe.schedule, progress)
        torch.mul(self._peak_learning_rates, factor, out=self._learning_rates)

    def apply_gradients(self, gradients: Sequence[Tensor]) -> None:
        """Update the parameters, given their gradients in the order of `parameters`."""
        # The fused kernels ignore strides.
        by_name = {name: gradient.contiguous() for name, gradient in zip(self.parameters, gradients, strict=True)}
        for name in self._muon_names:
            settings = self._learning_rates, self._weight_decays, self._recipe.momentum, self._compute_dtype
            apply_muon_update(self.parameters[name], by_name[name], self._exp_avgs[name], *settings)
        for group in self._groups:
            tensors = group.parameters, [by_name[name][group.members] for name in group.names], group.exp_avgs
            options: dict[str, Any] = {"lr": group.learning_rate, "weight_decay": group.weight_decay}
            options |= {"fused": True, "maximize": False}
            if self._recipe.optimizer != "sgd":
                options |= {"beta1": self._recipe.momentum, "beta2": 0.99, "eps": 1e-8, "amsgrad": False}
                adamw(*tensors, group.exp_avg_sqs, [], group.step_counts, **options)
            else:
                sgd(*tensors, momentum=self._recipe.momentum, dampening=0.0, nesterov=False, **options)

    def flush_subnormals(self) -> None:
        """The moments of a dead unit decay to subnormal numbers, which are very slow on many CPUs."""
        for moment in (*self._exp_avgs.values(), *self._exp_avg_sqs.values()):
            if moment.is_cpu:
                torch.hardshrink(moment, 1e-30, out=moment)

    def _build_group(self, names: list[str], members: slice, weight_decay: float) -> _ParameterGroup:
        def select_members(tensors: StateDict, index: slice | int = members) -> list[Any]:
            return [tensors[name].data[index] if tensors else None for name in names]

        return _ParameterGroup(
            names,
            members,
            self._learning_rates[members.start],
            weight_decay,
            select_members(self.parameters),
            select_members(self._exp_avgs),
            select_members(self._exp_avg_sqs),
            select_members(self._step_counts, members.start),
        )
