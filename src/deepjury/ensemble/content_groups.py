"""The default member groups for data with text or photographs."""

import math
from dataclasses import replace

import numpy as np

from deepjury.config.defaults import EPOCH_MULTIPLIERS, NETWORK_PARAMETERS, get_epoch_candidates, resolve_network_config
from deepjury.config.network import Hyperparameters
from deepjury.ensemble.groups.base import GroupConfig, PlanningContext
from deepjury.ensemble.groups.linear import LinearGroupConfig
from deepjury.ensemble.groups.network import NetworkGroupConfig
from deepjury.ensemble.groups.registry import GROUP_TYPES

#: Above this, a linear model costs more and needs less regularisation, so fewer penalties are compared.
MAX_FEW_CLASSES = 20
MIN_STEPS, MIN_EPOCHS, MAX_EPOCHS = 300, 14, 80
HEAD_HYPERPARAMETERS = {
    "network heads": Hyperparameters(0.003, 0.1, 0.3, 0.5, 0.1),
    "regularised network heads": Hyperparameters(0.002, 0.3, 0.3, 1.0, 0.02),
}


def propose_content_configs(context: PlanningContext) -> list[GroupConfig]:
    """Return the groups, cheapest first. Those of the other columns alone matter if the content is uninformative."""
    features, has_few_classes = context.features, context.profile.class_count <= MAX_FEW_CLASSES
    configs: list[GroupConfig] = []
    if features.data.rows.texts is not None:
        configs.append(
            LinearGroupConfig(
                name="n-grams",
                views=("ngrams",),
                n_members=context.fold_count,
                inverse_penalties=(0.03, 0.15, 0.7) if has_few_classes else (0.5,),
                loss="squared_hinge",
            )
        )
    views, table_configs = features.network_views, []
    if "scaled" in views:
        table_configs = [config for kind in GROUP_TYPES.values() for config in kind.propose_configs(context)]
        views += features.select_views("target_encoding")
    if features.embedding_views:
        [feature_count] = features.get_input_shape(views)
        totals = (0.5, 4, 30) if has_few_classes else (30,)  # C times the squared norm of a row
        penalties = tuple(float(f"{total / feature_count:.2g}") for total in totals)
        configs.append(
            LinearGroupConfig(
                name="linear heads", views=views, n_members=context.fold_count, inverse_penalties=penalties
            )
        )
    configs += [*_propose_network_heads(context, views), *table_configs]
    return sorted(configs, key=lambda config: list(GROUP_TYPES).index(config.kind))


def _propose_network_heads(context: PlanningContext, views: tuple[str, ...]) -> list[GroupConfig]:
    row_count = context.profile.labelled_count
    batch_size = int(np.clip(2 ** round(math.log2(2 * math.sqrt(row_count))), 32, 512))
    epochs = np.clip(MIN_STEPS / math.ceil(row_count / batch_size), MIN_EPOCHS, MAX_EPOCHS)
    parameters = NETWORK_PARAMETERS | {
        "n_members": context.fold_count,
        "hidden_layer_sizes": (256 if context.profile.class_count <= MAX_FEW_CLASSES else 512,),
        "epochs": round(float(epochs) * EPOCH_MULTIPLIERS[context.budget]),
        "batch_size": batch_size,
        "denoising": None,
        "recipe": {"activation": "gelu", "gates": False, "weight_averaging": True, "folds": max(2, context.fold_count)},
    }
    shape = context.features.get_input_shape(views)
    network = resolve_network_config(parameters, context.profile, shape, context.budget, context.seed)
    network = replace(network, epoch_candidates=get_epoch_candidates(network.epochs)[1::2])
    return [
        NetworkGroupConfig.from_network(network.replace_hyperparameters(values), views, name)
        for name, values in HEAD_HYPERPARAMETERS.items()
    ]
