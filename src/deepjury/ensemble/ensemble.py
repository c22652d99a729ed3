"""A fitted ensemble, and inference with it."""

import dataclasses
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import torch
from pydantic.dataclasses import dataclass
from torch import Tensor

from deepjury.config.network import NetworkConfig
from deepjury.config.options import VotingOptions
from deepjury.config.schema import STRICT
from deepjury.devices import retain_heap_pages
from deepjury.diversity.decoding import VoteAggregator
from deepjury.ensemble.combiner import Combiner
from deepjury.ensemble.decision import DecisionRule
from deepjury.ensemble.groups.base import MemberGroup
from deepjury.execution.threads import run_in_threads
from deepjury.preprocessing.base import Preprocessor
from deepjury.preprocessing.rows import ParsedRows, concatenate
from deepjury.preprocessing.schema import Schema
from deepjury.progress import ProgressCallback, ignore_progress

MAX_CHUNK_VALUES = 2**22  # the inputs or outputs of all members that a worker holds at once
MIN_ROWS_PER_THREAD = 256
MAX_GPU_WORKER_THREADS = 4  # they preprocess and aggregate chunks while the GPU computes another


@dataclass(frozen=True, config=STRICT, kw_only=True)
class Plan(NetworkConfig):
    """`JuryClassifier.plan_`: the first network group's configuration, with `n_members` of all groups."""

    groups: tuple[Any, ...]
    """The `GroupConfig` of each group."""

    def describe(self) -> str:
        return f"Plan: {'; '.join(f'{group.n_members} × {group.describe()}' for group in self.groups)}"


@dataclasses.dataclass(frozen=True)
class MemberOutputs:
    """The logits of all members for some rows, and the results that derive from them."""

    outputs: list[Tensor]
    """(member, row, output) logits for each group."""
    aggregators: list[VoteAggregator]
    combiner: Combiner

    def compute_probabilities(self) -> Tensor:
        """Return (row, class) probabilities."""
        return self.combiner.combine_outputs(self.aggregators, self.outputs)

    def compute_member_probabilities(self) -> Tensor:
        """Return (row, member, class) probabilities."""
        pairs = zip(self.aggregators, self.outputs, strict=True)
        return torch.cat([a.compute_member_probabilities(outputs) for a, outputs in pairs]).transpose(0, 1)


@dataclasses.dataclass(frozen=True, eq=False)
class Ensemble:
    """schema → preprocessors → member groups → combiner → decision rule."""

    schema: Schema
    preprocessors: dict[str, Preprocessor]
    groups: list[MemberGroup]
    network_config: NetworkConfig
    """That of the first network group or, if none was kept, the default for the data."""
    combiner: Combiner = dataclasses.field(default_factory=Combiner)
    decision_rule: DecisionRule = dataclasses.field(default_factory=DecisionRule)

    def __len__(self) -> int:
        return sum(map(len, self.groups))

    @cached_property
    def plan(self) -> Plan:
        fields = {field.name: getattr(self.network_config, field.name) for field in dataclasses.fields(NetworkConfig)}
        fields["n_members"] = len(self)
        return Plan(**fields, groups=tuple(group.config for group in self.groups))

    def build_outputs(self, outputs: list[Tensor], options: VotingOptions) -> MemberOutputs:
        aggregators = self.combiner.build_aggregators([group.code for group in self.groups], options)
        return MemberOutputs(outputs, aggregators, self.combiner)

    def trace_outputs(self, numbers: Tensor, codes: Tensor, options: VotingOptions) -> MemberOutputs:
        """Compute the outputs for the fields of `ParsedRows` as one graph, for ONNX export."""
        views = {view: preprocessor.compute_view(numbers, codes) for view, preprocessor in self.preprocessors.items()}
        inputs = [torch.cat([views[view] for view in group.config.views], 1) for group in self.groups]
        pairs = zip(self.groups, inputs, strict=True)
        return self.build_outputs([group.compute_outputs(x, range(len(group))) for group, x in pairs], options)

    def map_outputs(
        self,
        function: Callable[[MemberOutputs], Tensor],
        rows: ParsedRows,
        device: torch.device,
        options: VotingOptions,
    ) -> Tensor:
        """Apply `function` to the outputs of chunks of rows, and concatenate its (row, ...) results."""
        config, thread_count = self.network_config, torch.get_num_threads()
        width = max(config.input_size, len(self) * max(config.member_outputs, config.n_classes))
        worker_count = 1
        if config.encoder != "custom" and len(rows) >= thread_count * MIN_ROWS_PER_THREAD:
            worker_count = thread_count if device.type == "cpu" else min(thread_count, MAX_GPU_WORKER_THREADS)
            retain_heap_pages()
        chunk_size = max(1, MAX_CHUNK_VALUES // width)
        chunk_size = -(-len(rows) // (worker_count * -(-len(rows) // (worker_count * chunk_size))))  # equal chunks

        def process_chunk(start: int, report_progress: ProgressCallback) -> tuple[int, Tensor]:
            report_progress(0.0)  # raises if another chunk failed or was interrupted
            chunk = rows[start : start + chunk_size]
            views = {
                view: preprocessor.transform_on_device(chunk, device)
                for view, preprocessor in self.preprocessors.items()
            }
            inputs = (concatenate([views[view] for view in group.config.views], 1) for group in self.groups)
            outputs = [group.predict_outputs(x, device) for group, x in zip(self.groups, inputs, strict=True)]
            return start, function(self.build_outputs(outputs, options))

        tasks = [partial(process_chunk, start) for start in range(0, len(rows), chunk_size)]
        results = dict(run_in_threads(tasks, worker_count, ignore_progress))
        return torch.cat([results[start] for start in sorted(results)])
