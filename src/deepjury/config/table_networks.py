"""The network groups of the default ensemble for a table."""

import math
from typing import Any

import numpy as np

from deepjury.config.defaults import EPOCH_MULTIPLIERS, DataProfile
from deepjury.config.network import Hyperparameters
from deepjury.config.options import ComputeBudget

MAX_REGULARIZED_ROWS = 5000  # with more rows, the out-of-fold choice of the length regularises enough
MAX_MUON_FEATURES = 4096  # with more, updating the first layer costs far more than applying it
MIN_STEPS = 150


def get_table_networks(
    profile: DataProfile, budget: ComputeBudget, member_count: int, feature_count: int
) -> dict[str, tuple[dict[str, Any], str | None]]:
    """Return, by group name, the group's `NETWORK_PARAMETERS` and the name of its prerequisite group."""
    row_count = profile.row_count
    batch_size = int(np.clip(2 ** round(math.log2(2.5 * math.sqrt(row_count))), 32, 1024))
    epochs = max(20 * min(1, (5000 / row_count) ** 0.3), MIN_STEPS / math.ceil(row_count / batch_size))
    epochs *= EPOCH_MULTIPLIERS[budget]

    def build_parameters(
        sizes: tuple[int, ...], epochs: float, values: Hyperparameters, **recipe: Any
    ) -> dict[str, Any]:
        recipe |= {"weight_decay": values.weight_decay, "label_smoothing": values.label_smoothing}
        return {
            "n_members": member_count,
            "hidden_layer_sizes": sizes,
            "epochs": max(2, round(epochs)),
            "batch_size": batch_size,
            "learning_rate": values.learning_rate,
            "recipe": recipe | {"weight_averaging": True, "folds": max(2, member_count)},
            "noise": {"inputs": values.input_noise, "dropout": values.dropout},
        }

    small_sizes = (128, 128) if row_count >= 2000 or budget == "best" else (96, 96)
    if feature_count > MAX_MUON_FEATURES and budget != "best":
        values = Hyperparameters(0.003, 1, 0.3, 0.2, 0)
        return {"regularised networks": (build_parameters((64, 64), epochs, values), None)}
    baseline_parameters = build_parameters(
        small_sizes, epochs, Hyperparameters(0.01, 0.1, 0.1, 0.02, 0), optimizer="muon"
    )
    groups: dict[str, tuple[dict[str, Any], str | None]] = {"networks": (baseline_parameters, None)}
    if budget == "best" or (budget == "default" and row_count < MAX_REGULARIZED_ROWS):
        values = Hyperparameters(0.01, 1, 0.3, 0.2, 0)
        groups["regularised networks"] = build_parameters(small_sizes, epochs, values, optimizer="muon"), None
    if budget == "best":
        values = Hyperparameters(0.02, 0.1, 0.1, 0, 0)
        parameters = build_parameters(small_sizes, epochs, values, optimizer="muon", normalize=True)
        groups["normalised networks"] = parameters, "networks"
    if budget != "fast":
        values = Hyperparameters(0.006, 0.3, 0.1, 0.1 if row_count < 20_000 else 0.02, 0.1)
        epochs *= 1.5 if budget == "best" else 2.2
        groups["deep networks"] = (
            build_parameters((256, 256, 256) if row_count >= 2000 else (128, 128, 128), epochs, values),
            "networks",
        )
    return groups
