"""Resolution of the estimator's parameters to member groups and their splits."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from deepjury.config.defaults import (
    DataProfile,
    get_epoch_candidates,
    has_network_parameters,
    is_auto,
    resolve_network_config,
)
from deepjury.config.network import NetworkConfig
from deepjury.config.network_groups import resolve_group_parameters
from deepjury.config.options import ComputeBudget, FitOptions
from deepjury.ensemble.content_groups import propose_content_configs
from deepjury.ensemble.feature_store import FeatureStore
from deepjury.ensemble.groups.base import GroupConfig, PlanningContext
from deepjury.ensemble.groups.network import NetworkGroupConfig
from deepjury.ensemble.groups.registry import GROUP_TYPES
from deepjury.splitting import DEFAULT_HOLDOUT_FOLD_COUNT, SplitResolver, Splits, SplitSettings

FOLD_COUNTS = {"fast": 4, "default": 6, "best": 8}  # even, so that two threads finish together
MAX_SMALL_ROWS = 3000  # a small table gets two more folds, so that each member has more of its rows
MAX_FULLY_VALIDATED_ROWS = 100_000


@dataclass(frozen=True)
class FitPlan:
    configs: list[GroupConfig]
    network_config: NetworkConfig
    """That of the first network group, or the default for the data if there is none."""
    split_settings: SplitSettings
    splits: Splits

    def describe(self) -> list[str]:
        return ["Plan:", *(f"  {config.name}: {config.n_members} × {config.describe()}" for config in self.configs)]


def plan_fit(
    parameters: Mapping[str, Any],
    options: FitOptions,
    profile: DataProfile,
    features: FeatureStore,
    resolver: SplitResolver,
) -> FitPlan:
    """Select the default groups of a table or, for pixels or if a network parameter is set, groups of networks."""
    schema_kind, seed = features.data.schema.kind, resolver.seed
    views = features.network_views
    shape, budget = features.get_input_shape(views), options.compute_budget
    group_parameters = resolve_group_parameters(parameters, profile, shape, budget)
    networks = {name: resolve_network_config(p, profile, shape, budget, seed) for name, p in group_parameters.items()}
    network = next(iter(networks.values()))
    fold_count = int(options.cv) if isinstance(options.cv, numbers.Integral) else None
    if schema_kind != "pixels" and not has_network_parameters(parameters):
        settings = _get_shared_split_settings(fold_count, profile, budget)
        splits = resolver.resolve_splits(settings)
        if splits.has_validation_folds:
            context = PlanningContext(profile, features, budget, len(splits.folds), seed)
            if features.data.rows.has_content:
                configs = propose_content_configs(context)
            else:
                configs = [config for kind in GROUP_TYPES.values() for config in kind.propose_configs(context)]
            proposed = [config.network for config in configs if isinstance(config, NetworkGroupConfig)]
            return FitPlan(configs, (*proposed, network)[0], settings, splits)

    if options.cv is not None:
        network = _apply_cv(network, parameters, fold_count or len(resolver.splitter_folds or ()))
    recipe = network.recipe
    stops_early = any(config.recipe.patience for config in networks.values())
    needs_holdout = network.share_encoder or stops_early or is_auto(parameters["emphasis"])
    settings = SplitSettings(
        fold_count=None if network.bootstrap and options.cv is None else recipe.folds,
        bootstrap=network.bootstrap,
        holdout_fold_count=(recipe.folds or DEFAULT_HOLDOUT_FOLD_COUNT) if needs_holdout else None,
    )
    splits = resolver.resolve_splits(settings)
    is_validated = network.bootstrap or (splits.has_validation_folds and network.n_members > 1)
    # The combiner weights the groups on out-of-fold rows, so all groups have the members and folds of the first.
    has_several_groups = is_validated and is_auto(parameters["n_members"]) and not network.share_encoder
    network_configs = []
    for name in list(networks)[: None if has_several_groups else 1]:
        config = networks[name]
        config = replace(config, n_members=network.n_members, recipe=replace(config.recipe, folds=recipe.folds))
        may_select_epochs = schema_kind in ("table", "photos") and is_auto(group_parameters[name]["epochs"])
        if may_select_epochs and is_validated and not (config.recipe.patience or config.share_encoder):
            config = replace(config, epoch_candidates=get_epoch_candidates(config.epochs))
        network_configs.append(NetworkGroupConfig.from_network(config, views, name))
    return FitPlan(list(network_configs), network_configs[0].network, settings, splits)


def _get_shared_split_settings(fold_count: int | None, profile: DataProfile, budget: ComputeBudget) -> SplitSettings:
    """Every row is out of fold once, except in very large data, where a few of ten folds are enough."""
    if fold_count is None and profile.labelled_count > MAX_FULLY_VALIDATED_ROWS:
        return SplitSettings(10, used_fold_count=4 if budget == "best" else 2, has_full_member=False)
    default_count = FOLD_COUNTS[budget] + (2 if profile.labelled_count < MAX_SMALL_ROWS else 0)
    return SplitSettings(fold_count or default_count, has_full_member=False)


def _apply_cv(network: NetworkConfig, parameters: Mapping[str, Any], fold_count: int) -> NetworkConfig:
    """Set `recipe.folds` from `cv`. An automatic `n_members` is raised until every fold has a member."""
    recipe = parameters["recipe"]
    given = recipe.get("folds") if isinstance(recipe, Mapping) else getattr(recipe, "folds", None)
    if given is not None and given != fold_count:
        raise ValueError(f"cv has {fold_count} folds, but recipe.folds is {given}; set only one of them")
    member_count = max(network.n_members, fold_count + 1) if is_auto(parameters["n_members"]) else network.n_members
    return replace(network, n_members=member_count, recipe=replace(network.recipe, folds=max(2, fold_count)))
