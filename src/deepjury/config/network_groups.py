"""The `network_groups` parameter: several groups of networks on the same features and folds."""

from collections.abc import Mapping
from typing import Any

from deepjury.config.defaults import DataProfile, has_network_parameters, is_auto, omit_layer_settings
from deepjury.config.image_networks import get_image_groups
from deepjury.config.options import ComputeBudget
from deepjury.config.presets import merge_parameters

#: The parameters in which groups can differ.
GROUP_PARAMETERS = (
    *("encoder", "hidden_layer_sizes", "epochs", "batch_size"),
    *("learning_rate", "recipe", "noise", "distortion"),
)

NetworkGroups = Mapping[str, Mapping[str, Any]]


def resolve_group_parameters(
    parameters: Mapping[str, Any], profile: DataProfile, input_shape: tuple[int, ...], budget: ComputeBudget
) -> dict[str, dict[str, Any]]:
    """Return, by name, the parameters of each of the `network_groups`, or of the default groups for the data."""
    if (groups := parameters["network_groups"]) is not None:
        _check_groups(groups)
    elif profile.pixel_range is not None and not has_network_parameters(parameters):
        groups = get_image_groups(profile, input_shape, budget)
    else:
        groups = {"networks": {}}
    return {name: _apply_group(parameters, dict(group)) for name, group in groups.items()}


def _check_groups(groups: Any) -> None:
    has_names = isinstance(groups, Mapping) and groups and all(isinstance(name, str) for name in groups)
    if not (has_names and all(isinstance(group, Mapping) for group in groups.values())):
        raise ValueError(f"network_groups takes a dict from group names to dicts of parameters; got {groups!r:.80}")
    for name, group in groups.items():
        if unknown_names := [parameter for parameter in group if parameter not in GROUP_PARAMETERS]:
            raise ValueError(
                f"network_groups[{name!r}] cannot set {unknown_names[0]!r}; a group sets {', '.join(GROUP_PARAMETERS)}"
            )
        if group.get("encoder", "dense") not in ("dense", "conv"):
            raise ValueError(f"network_groups[{name!r}] takes the encoder 'dense' or 'conv'; got {group['encoder']!r}")


def _apply_group(parameters: Mapping[str, Any], group: dict[str, Any]) -> dict[str, Any]:
    """The estimator's own values take priority. If they replace the group's architecture, they replace all of it."""
    explicit = {name: value for name, value in parameters.items() if not is_auto(value)}
    replaces_encoder = "encoder" in group and explicit.get("encoder", group["encoder"]) != group["encoder"]
    if replaces_encoder or ("hidden_layer_sizes" in group and "hidden_layer_sizes" in explicit):
        group.pop("hidden_layer_sizes", None)
        if isinstance(group.get("recipe"), Mapping):
            group["recipe"] = omit_layer_settings(group["recipe"])
    return {**parameters, **merge_parameters(group, explicit)}
