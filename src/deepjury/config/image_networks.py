"""The network groups of the default ensemble for pixels."""

from typing import Any

from deepjury.config.defaults import DataProfile, get_strong_noise, is_large_image, is_nearly_square
from deepjury.config.options import ComputeBudget


def get_image_groups(
    profile: DataProfile, input_shape: tuple[int, ...], budget: ComputeBudget
) -> dict[str, dict[str, Any]]:
    """Return the default `network_groups`. The first group has the defaults of a single one."""
    groups: dict[str, dict[str, Any]] = {"networks": {}}
    if budget == "fast":
        return groups
    if len(input_shape) == 1:
        return groups if profile.is_nearly_binary else groups | {"strong noise": {"noise": get_strong_noise(profile)}}
    if not is_large_image(input_shape):
        return groups

    def build_group(sizes: tuple[int, ...], pool_after: tuple[int, ...]) -> dict[str, Any]:
        recipe = {"pool_after": pool_after, "global_pool": is_nearly_square(input_shape) and "average"}
        return {"hidden_layer_sizes": sizes, "recipe": recipe}

    first_width = 8 if input_shape[2] == 1 else 16  # the second layer's cost, at full resolution, is proportional to it
    groups["late pooling"] = build_group((first_width, 32, 48, 64, 96), (2, 3))
    if budget == "best":
        # If mirroring changes the classes, these members are less accurate, and the combiner lowers their weight.
        mirroring = {"distortion": {"mirror": True, "views": "mirror"}}
        groups["mirrored"] = build_group((32, 32, 64, 64, 128, 128), (2, 4)) | mirroring
    return groups
