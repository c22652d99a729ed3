"""Stacked neural networks."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse
import torch
from pydantic.dataclasses import dataclass
from torch import Tensor

from deepjury.config.defaults import NETWORK_PARAMETERS, get_epoch_candidates, resolve_network_config
from deepjury.config.network import Hyperparameters, NetworkConfig
from deepjury.config.schema import STRICT
from deepjury.config.table_networks import get_table_networks
from deepjury.diversity.emphasis import EMPHASIS_CANDIDATES
from deepjury.ensemble.groups.base import FitContext, GroupCandidates, GroupConfig, MemberGroup, PlanningContext
from deepjury.ensemble.groups.network_phases import predict_members_out_of_fold, prepare_job, to_member_outputs
from deepjury.ensemble.out_of_fold import OutOfFoldScores
from deepjury.execution.capacity import get_max_block_size
from deepjury.execution.networks import train_networks
from deepjury.execution.timing import build_zero_model, estimate_training_seconds, measure_row_seconds
from deepjury.nn.custom import EncoderFactory
from deepjury.nn.stacked_model import (
    StackedModel,
    StateDict,
    add_prefix,
    concatenate_state_dicts,
    normalize_inputs,
    select_prefix,
    slice_state_dict,
)
from deepjury.preprocessing.inputs import as_data
from deepjury.training.job import TrainingJob
from deepjury.training.spec import NetworkSpec


@dataclass(frozen=True, config=STRICT, kw_only=True)
class NetworkGroupConfig(GroupConfig):
    kind: str = "network"
    network: NetworkConfig

    @classmethod
    def from_network(
        cls, network: NetworkConfig, views: tuple[str, ...], name: str = "networks"
    ) -> "NetworkGroupConfig":
        return cls(name=name, views=views, n_members=network.n_members, network=network)

    def get_stack_key(self) -> Hashable:
        return self.views, self.prerequisite, self.network.replace_hyperparameters(Hyperparameters(1, 0, 0, 0, 0))

    def describe(self) -> str:
        return self.network.describe_network()


class NetworkGroup(MemberGroup):
    """Its tensors are `members.*` and, with a shared encoder, `shared.*`. Their first axis is the network."""

    config_type = NetworkGroupConfig

    def __init__(
        self, config: NetworkGroupConfig, tensors: StateDict, encoder_factory: EncoderFactory | None = None
    ) -> None:
        super().__init__(config, tensors, encoder_factory)
        network, self.encoder = config.network, None
        if network.share_encoder:
            self.encoder = StackedModel(network.get_encoder_config(), select_prefix(tensors, "shared"), encoder_factory)
            network, encoder_factory = network.get_head_config(self.encoder.feature_count), None
        self.members = StackedModel(network, select_prefix(tensors, "members"), encoder_factory)
        if len(self.members) != config.n_members * network.networks_per_member:
            raise ValueError(f"the weights are not those of {config.n_members:,} members")
        self.code = None if network.code is None else torch.tensor(network.code_matrix)

    @classmethod
    def propose_configs(cls, context: PlanningContext) -> list[NetworkGroupConfig]:
        if context.features.data.schema.kind != "table":
            return []
        views = context.features.select_views("scaled", "target_encoding")
        shape = context.features.get_input_shape(views)
        configs = []
        for name, (parameters, prerequisite) in get_table_networks(
            context.profile, context.budget, context.fold_count, shape[0]
        ).items():
            network = resolve_network_config(
                NETWORK_PARAMETERS | parameters, context.profile, shape, "default", context.seed
            )
            network = replace(network, epoch_candidates=get_epoch_candidates(network.epochs))
            configs.append(
                NetworkGroupConfig(
                    name=name, views=views, n_members=network.n_members, network=network, prerequisite=prerequisite
                )
            )
        return configs

    @classmethod
    def fit(
        cls, configs: Sequence[NetworkGroupConfig], context: FitContext, previous: "NetworkGroup | None" = None
    ) -> list[GroupCandidates]:
        """Train all `configs` as one stack. With `previous`, train only the members that it does not have."""
        job, emphasis_losses = prepare_job(
            _build_job(configs, context), context, previous.encoder if previous else None
        )
        emphasis, is_mixed = job.config.emphasis, len(configs) > 1
        specs = [
            NetworkSpec(index, None, emphasis, config.network.hyperparameters if is_mixed else None)
            for config in configs
            for index in range(len(previous or ()), config.n_members)
        ]
        # A time limit may drop members, unless other groups share their folds. Member 1 calibrates member 0.
        is_optional = not is_mixed and context.may_drop_members
        snapshots = train_networks(job, specs, context.executor, "Members", 2 if is_optional else None) if specs else []
        weights = [snapshot.weights for snapshot in snapshots]
        if previous:
            weights = [concatenate_state_dicts([previous.members.weights, *weights])]
        shared_weights = add_prefix(job.encoder.weights, "shared") if job.encoder else {}
        network_count, results = len(weights[0]["head.bias"]) // len(configs), []
        for index, config in enumerate(configs):
            network = replace(
                config.network, emphasis=emphasis, n_members=network_count // job.config.networks_per_member
            )
            groups = [
                cls(
                    NetworkGroupConfig.from_network(network.select_snapshot(snapshot_index), config.views, config.name),
                    shared_weights
                    | add_prefix(
                        slice_state_dict(state, slice(index * network_count, (index + 1) * network_count)), "members"
                    ),
                    context.encoder_factory,
                )
                for snapshot_index, state in enumerate(weights)
            ]
            scores = [predict_members_out_of_fold(group.members, job, context.executor.device) for group in groups]
            results.append(GroupCandidates(groups, OutOfFoldScores.from_candidates(scores), emphasis_losses))
        return results

    @classmethod
    def estimate_seconds(cls, configs: Sequence[NetworkGroupConfig], context: FitContext) -> float:
        """The time of a scikit-learn guide is not included."""
        job, guidance, device = _build_job(configs, context), context.guidance, context.executor.device
        config, encoder_seconds = job.config, 0.0
        trains_guide = (config.emphasis or guidance.should_search) and guidance.guide is None
        member_count = len(configs) * config.n_members * (2 if trains_guide else 1)
        member_count += len(EMPHASIS_CANDIDATES) * guidance.should_search
        if config.share_encoder:
            encoder_job = replace(job, config=config.get_encoder_config())
            encoder, row_count = build_zero_model(encoder_job), len(job.data.labels)
            data = replace(job.data, inputs=np.zeros((row_count, encoder.feature_count), np.float32))
            job = TrainingJob(config, data, job.splits, encoder=encoder)
            block_count = math.ceil(member_count / get_max_block_size(job, device))
            pass_count = job.network_config.epochs * block_count if config.distortion else 1
            encoder_seconds = estimate_training_seconds(encoder_job, 1, device)
            encoder_seconds += pass_count * row_count * measure_row_seconds(encoder, device)
            job = replace(job, config=replace(config, distortion=None))
        return encoder_seconds + estimate_training_seconds(job, member_count, device)

    def get_batch_size(self, device: torch.device) -> int:
        return (self.encoder or self.members).get_batch_size(device)

    def select_device(self, device: torch.device) -> torch.device:
        return device

    def compute_outputs(self, x: Tensor, members: range) -> Tensor:
        return self.compute_normalized_outputs(normalize_inputs(x.to_dense(), self.config.network), members)

    def compute_normalized_outputs(self, x: Tensor, members: range) -> Tensor:
        """`compute_outputs` for inputs that have passed `normalize_inputs`."""
        return to_member_outputs(self.members, self.encoder.compute_features(x) if self.encoder else x, members)


def _build_job(configs: Sequence[NetworkGroupConfig], context: FitContext) -> TrainingJob:
    """The job's configuration has the largest value of each hyperparameter."""
    maxima = Hyperparameters(*map(max, zip(*(config.network.hyperparameters for config in configs), strict=True)))
    network = configs[0].network.replace_hyperparameters(maxima)
    data = context.data
    if scipy.sparse.issparse(data.inputs):  # the default for a sparse matrix that cannot be split into folds
        data = replace(data, inputs=as_data(data.inputs))
    return TrainingJob(network, data, context.splits, context.validation_data, context.encoder_factory)
