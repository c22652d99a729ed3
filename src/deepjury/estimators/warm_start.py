"""Adding networks to a fitted model."""

import numbers
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from deepjury.config.defaults import NETWORK_PARAMETERS, is_auto
from deepjury.config.options import VotingOptions
from deepjury.config.schema import shorten_validation_errors, to_json
from deepjury.ensemble.ensemble import MemberOutputs
from deepjury.ensemble.feature_store import FeatureStore
from deepjury.ensemble.fitting import EnsembleTrainer, FitResult
from deepjury.ensemble.groups.base import GroupCandidates
from deepjury.ensemble.groups.network import NetworkGroup, NetworkGroupConfig
from deepjury.ensemble.planning import FitPlan
from deepjury.estimators.fit_inputs import FitInputs
from deepjury.execution.executor import Executor
from deepjury.serialization.model_file import Model
from deepjury.splitting import SplitResolver, Splits

FIXED_PARAMETERS = sorted({*NETWORK_PARAMETERS, "compute_budget", "backbone", "text_backbone"} - {"n_members"})
MAX_ERROR_INCREASE = 0.1  # on the training rows, over the out-of-fold estimate


def plan_warm_start(
    model: Model, parameters: Mapping[str, Any], features: FeatureStore, resolver: SplitResolver
) -> FitPlan:
    """Return the fitted groups, with the members that `n_members` adds in the first network group."""
    ensemble, settings = model.ensemble, model.summary.split_settings
    if settings is None:
        raise ValueError("warm_start does not support a distilled model; add members to its teacher instead")
    for name in FIXED_PARAMETERS:
        if to_json(parameters[name]) != to_json(model.parameters.get(name, parameters[name])):
            raise ValueError(f"warm_start can only add members, but {name} has changed since the last fit")
    if isinstance(parameters["cv"], numbers.Integral) and parameters["cv"] != settings.fold_count:
        raise ValueError(f"warm_start keeps the folds of the first fit, but cv has changed to {parameters['cv']}")
    member_count = len(ensemble) if is_auto(parameters["n_members"]) else parameters["n_members"]
    with shorten_validation_errors():
        added_count = replace(ensemble.network_config, n_members=member_count).n_members - len(ensemble)
    if added_count < 0:
        raise ValueError(f"with warm_start, n_members cannot decrease from {len(ensemble)} to {member_count}")
    configs, network = [group.config for group in ensemble.groups], ensemble.network_config
    splits = resolver.resolve_splits(settings)
    if (index := _find_network_group(model)) is not None:
        network = replace(network, n_members=network.n_members + added_count)
        configs[index] = NetworkGroupConfig.from_network(network, configs[index].views, configs[index].name)
    elif added_count:
        if ensemble.schema.kind == "sparse":
            raise ValueError("warm_start adds networks, and a model of a sparse matrix has none")
        if added_count < len(splits.folds):  # the combiner needs out-of-fold predictions from every group
            raise ValueError(
                "this model has no networks, and a new group needs one for each fold, so n_members must be at "
                f"least {len(ensemble) + len(splits.folds)}; got {member_count}"
            )
        views = features.network_views
        network = replace(network, n_members=added_count, input_shape=features.get_input_shape(views))
        configs.append(NetworkGroupConfig.from_network(network, views))
    return FitPlan(configs, network, settings, splits)


def check_same_data(model: Model, inputs: FitInputs, splits: Splits, device: torch.device) -> None:
    """Raise unless the rows and their folds are those of the first fit, on which the calibration depends."""
    digests = inputs.compute_digests(splits)
    changed = [name for name, digest in model.digests.items() if digests[name] != digest]
    if not changed and "features" not in model.digests and (estimate := model.summary.estimate):
        # Without a digest, other features still show in the error.
        indices = np.flatnonzero(inputs.data.weights)
        probabilities = model.ensemble.map_outputs(
            MemberOutputs.compute_probabilities, inputs.data.rows[indices], device, VotingOptions()
        )
        error = np.mean(
            model.ensemble.decision_rule.select_classes(probabilities).numpy() != inputs.data.labels[indices]
        )
        changed = ["features"] if error > estimate.error + MAX_ERROR_INCREASE else []
    if changed:
        raise ValueError(f"warm_start adds members on the rows of the first fit, and these {changed[0]} differ")


def extend_ensemble(
    model: Model, parameters: Mapping[str, Any], trainer: EnsembleTrainer, executor: Executor
) -> FitResult:
    """Train the added networks, and refit the combiner."""
    groups, network_group_index = model.ensemble.groups, _find_network_group(model)
    previous_seconds = {summary.group: summary.seconds or 0.0 for summary in model.summary.groups}
    trained, seconds = [], []
    for index, config in enumerate(trainer.plan.configs):
        context, start_time = trainer.build_context(config, executor), time.monotonic()
        group = groups[index] if index < len(groups) else None
        if group is None or index == network_group_index:
            assert isinstance(config, NetworkGroupConfig) and isinstance(group, NetworkGroup | None)
            trained += NetworkGroup.fit([config], context, group)
        else:
            trained.append(
                GroupCandidates([group], group.predict_out_of_fold(context.data, context.splits, executor.device))
            )
        seconds.append(previous_seconds.get(config.name, 0.0) + time.monotonic() - start_time)
    result = trainer.assemble_ensemble(trained, seconds, may_drop=False)
    has_same_positive_class = to_json(parameters["positive_class"]) == to_json(model.parameters.get("positive_class"))
    has_metric = trainer.target.decision_metric or model.parameters.get("decision_metric")
    if not has_metric and has_same_positive_class:  # keep a threshold from `set_threshold`
        result = replace(result, ensemble=replace(result.ensemble, decision_rule=model.ensemble.decision_rule))
    if "folds" in model.digests:
        return result
    # The earlier members' folds are unknown, so no row is known to be out of fold, and the calibration stays.
    ensemble = replace(result.ensemble, combiner=model.ensemble.combiner, decision_rule=model.ensemble.decision_rule)
    groups_summary = (replace(model.summary.groups[0], members=len(ensemble)),)
    return FitResult(ensemble, replace(model.summary, groups=groups_summary))


def _find_network_group(model: Model) -> int | None:
    return next((index for index, group in enumerate(model.ensemble.groups) if isinstance(group, NetworkGroup)), None)
