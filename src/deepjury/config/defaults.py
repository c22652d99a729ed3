"""The values of `"auto"`: the network configuration that suits the kind and the amount of data."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import asdict, dataclass, is_dataclass
from typing import Any

import numpy as np
from torch import nn

from deepjury.config.network import NetworkConfig
from deepjury.config.options import ComputeBudget
from deepjury.config.schema import Distortion, shorten_validation_errors
from deepjury.diversity.codes import check_code, make_code

#: The parameters that configure networks, with their defaults. Setting any of them replaces the default groups.
NETWORK_PARAMETERS: dict[str, Any] = {
    **dict.fromkeys(("n_members", "hidden_layer_sizes", "epochs", "batch_size", "learning_rate"), "auto"),
    **dict.fromkeys(("encoder", "denoising", "recipe", "noise", "distortion"), "auto"),
    **dict.fromkeys(("code", "bootstrap", "emphasis", "network_groups"), None),
    **dict.fromkeys(("split_code", "switch_rate", "share_encoder"), False),
}
#: The fields of `Recipe` that suit only the `hidden_layer_sizes` with which they were chosen.
LAYER_SETTINGS = ("global_pool", "pool_after", "kernel_sizes")
EPOCH_MULTIPLIERS = {"fast": 0.5, "default": 1, "best": 2}
MIN_DENOISING_EPOCHS = 6  # a shorter fit of dense networks on pixels underfits, so regularisation only adds errors
MAX_BINARY_MIDTONE_FRACTION = 0.2
MIN_LARGE_IMAGE_SIDE = 16
SNAPSHOT_FRACTIONS = (0.06, 0.1, 0.16, 0.25, 0.38, 0.55, 0.75)


@dataclass(frozen=True)
class DataProfile:
    """The properties of the data on which the defaults depend."""

    class_count: int
    labelled_count: int
    unlabelled_count: int
    pixel_range: tuple[float, float] | None = None
    """None unless the inputs are pixels."""
    pixel_deviation: float = 1.0
    """The standard deviation of the pixels, as a fraction of their range."""
    midtone_fraction: float = 0.0
    """The fraction of the pixels between 10% and 90% of their range."""

    @property
    def row_count(self) -> int:
        return self.labelled_count + self.unlabelled_count

    @property
    def is_nearly_binary(self) -> bool:
        return self.midtone_fraction <= MAX_BINARY_MIDTONE_FRACTION

    def describe(self) -> str:
        unlabelled = f", and {self.unlabelled_count:,} without a label" if self.unlabelled_count else ""
        return f"{self.labelled_count:,} labelled rows in {self.class_count} classes{unlabelled}"


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def has_network_parameters(parameters: Mapping[str, Any]) -> bool:
    return any(
        not np.array_equal(np.array(parameters[name], object), default) for name, default in NETWORK_PARAMETERS.items()
    )


def resolve_network_config(
    parameters: Mapping[str, Any], profile: DataProfile, input_shape: tuple[int, ...], budget: ComputeBudget, seed: int
) -> NetworkConfig:
    """Resolve the `NETWORK_PARAMETERS` in `parameters`, or raise an error that names the invalid one."""
    encoder, denoising = _resolve_encoder(parameters["encoder"], input_shape), parameters["denoising"]
    is_dense_on_pixels = profile.pixel_range is not None and encoder == "dense"
    has_few_epochs = (
        isinstance(parameters["epochs"], numbers.Real) and float(parameters["epochs"]) < MIN_DENOISING_EPOCHS
    )
    if is_auto(denoising):
        has_unlabelled_rows = profile.unlabelled_count >= profile.labelled_count / 10
        denoising = "joint" if (is_dense_on_pixels and not has_few_epochs) or has_unlabelled_rows else None

    if profile.pixel_range is None:
        defaults = _get_table_defaults(profile)
    elif is_dense_on_pixels:
        defaults = _get_dense_pixel_defaults(profile, input_shape, has_few_epochs and denoising is None)
    else:
        defaults = _get_image_defaults(profile, input_shape, encoder, denoising)
    defaults["epochs"] = max(1, round(defaults["epochs"] * EPOCH_MULTIPLIERS[budget]))
    if isinstance(parameters["n_members"], numbers.Real) and parameters["n_members"] == 1:
        defaults["recipe"]["label_smoothing"] = 0.0  # one member has no out-of-fold rows to calibrate on
    if not is_auto(parameters["hidden_layer_sizes"]):
        defaults["recipe"] = omit_layer_settings(defaults["recipe"])
    fields = {name: value if is_auto(parameters[name]) else parameters[name] for name, value in defaults.items()}
    for name in ("recipe", "noise"):
        fields[name] = _merge_settings(name, parameters[name], defaults[name])
    if isinstance(fields["hidden_layer_sizes"], int | np.integer):
        fields["hidden_layer_sizes"] = (fields["hidden_layer_sizes"],)

    distortion, heads, code = parameters["distortion"], parameters["share_encoder"], parameters["code"]
    if isinstance(distortion, str) and distortion == "elastic":
        distortion = Distortion()
    if is_auto(distortion) and len(input_shape) != 3:
        distortion = None
    if distortion is not None:
        distortion = _merge_settings("distortion", distortion, _get_distortion_defaults(profile))
    if isinstance(heads, bool | np.bool_):
        heads = {} if heads else None
    if code is not None:
        is_name = isinstance(code, str)
        code = (
            make_code(code, profile.class_count, seed=seed) if is_name else check_code(code, profile.class_count)
        ).tolist()
    with shorten_validation_errors():
        return NetworkConfig(
            **fields,
            input_shape=input_shape,
            input_range=profile.pixel_range,
            n_classes=profile.class_count,
            seed=seed,
            encoder=encoder,
            denoising=denoising,
            distortion=distortion,
            code=code,
            split_code=parameters["split_code"],
            bootstrap=parameters["bootstrap"],
            switch_rate=parameters["switch_rate"],
            emphasis=None if is_auto(parameters["emphasis"]) else parameters["emphasis"],
            share_encoder=None if heads is None else _merge_settings("share_encoder", heads, {}),
        )


def get_strong_noise(profile: DataProfile) -> dict[str, float]:
    """Return the input noise of dense networks on pixels whose classes do not depend on fine shading."""
    return {"inputs": _get_pixel_noise(profile)["inputs"], "adversarial": 0.1 * profile.pixel_deviation}


def is_large_image(input_shape: tuple[int, ...]) -> bool:
    """Whether the image is large enough for two poolings."""
    return min(input_shape[:2]) >= MIN_LARGE_IMAGE_SIDE


def is_nearly_square(input_shape: tuple[int, ...]) -> bool:
    """On an elongated image, global pooling would discard position."""
    return max(input_shape[:2]) <= 1.25 * min(input_shape[:2])


def omit_layer_settings(recipe: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in recipe.items() if name not in LAYER_SETTINGS}


def get_epoch_candidates(epochs: int) -> tuple[int, ...]:
    """Return the earlier epochs to compare. A noisy table overfits within the epochs that a clean one needs."""
    return tuple(sorted({round(fraction * epochs) for fraction in SNAPSHOT_FRACTIONS} - {0, epochs}))


def _resolve_encoder(encoder: Any, input_shape: tuple[int, ...]) -> Any:
    if isinstance(encoder, nn.Module):
        raise ValueError("encoder takes a function that builds a module for each member, not a module")
    if callable(encoder):
        return "custom"
    if is_auto(encoder):
        return "conv" if len(input_shape) == 3 else "dense"
    if encoder not in ("dense", "conv"):
        raise ValueError(f"encoder must be 'auto', 'dense', 'conv', 'pretrained' or a function; got {encoder!r:.80}")
    return encoder


def _get_table_defaults(profile: DataProfile) -> dict[str, Any]:
    """Few rows get many small members, and many rows get a few larger ones."""
    row_count = profile.row_count
    member_count = 12 if row_count < 2000 else 6 if row_count < 10_000 else 4
    batch_size = int(np.clip(2 ** round(math.log2(2.5 * math.sqrt(row_count))), 32, 1024))
    recipe = {"activation": "silu", "gates": True, "weight_decay": 0.3, "label_smoothing": 0.1}
    return {
        "n_members": member_count,
        "hidden_layer_sizes": (128, 128) if row_count < 2000 else (256, 256, 256),
        "epochs": max(3, round(20 * math.sqrt(row_count) / math.ceil(row_count / batch_size))),
        "batch_size": batch_size,
        "learning_rate": 0.006,
        "recipe": recipe | {"folds": _get_fold_count(profile, member_count, 20_000)},
        "noise": {"inputs": 0.1, "dropout": 0.1, "consistency": 0.5},
    }


def _get_dense_pixel_defaults(
    profile: DataProfile, input_shape: tuple[int, ...], has_few_epochs: bool
) -> dict[str, Any]:
    width = 512 if math.prod(input_shape) > 256 else 256
    recipe = {"activation": "gelu", "normalize": True, "weight_decay": 0.05, "folds": _get_fold_count(profile, 2, 3000)}
    defaults = {
        "n_members": 2,
        "hidden_layer_sizes": (width, width // 2, width // 2),
        "epochs": _get_image_epochs(profile, 20, 0.4),
        "batch_size": int(np.clip(2 * math.sqrt(profile.row_count), 32, 200)),
    }
    if has_few_epochs:
        recipe |= {"schedule": "linear", "label_smoothing": 0.1, "momentum": 0.6}
        return defaults | {"learning_rate": 0.002, "recipe": recipe, "noise": {}}
    # Strong noise cannot change the class of a nearly binary image, but it can hide the texture of a shaded one.
    noise = get_strong_noise(profile) if profile.is_nearly_binary else {"inputs": 0.3 * profile.pixel_deviation}
    return defaults | {"learning_rate": 0.01, "recipe": recipe, "noise": _get_pixel_noise(profile) | noise}


def _get_image_defaults(
    profile: DataProfile, input_shape: tuple[int, ...], encoder: str, denoising: str | None
) -> dict[str, Any]:
    member_count = 4 if profile.row_count < 2000 else 2
    is_large = is_large_image(input_shape)
    uses_muon = is_large and encoder == "conv" and denoising is None  # other modules have other weight layouts
    epochs, label_smoothing = (10 if uses_muon else 16), 0.1
    if uses_muon and not profile.is_nearly_binary:
        # Smoothing equalises the scores of the wrong classes, and a temperature cannot restore their order.
        epochs, label_smoothing = 15, 0.02
    recipe = {
        "activation": "relu" if is_large else "gelu",
        "normalize": True,
        "global_pool": is_nearly_square(input_shape),
        "pool_after": (1, 3) if is_large else None,
        "optimizer": "muon" if uses_muon else "adamw",
        "schedule": "linear",
        "weight_decay": 0.2,
        "label_smoothing": label_smoothing,
        "folds": _get_fold_count(profile, member_count, 3000),
    }
    return {
        "n_members": member_count,
        "hidden_layer_sizes": (32, 32, 48, 64, 96) if is_large else (32, 32, 64),
        "epochs": _get_image_epochs(profile, epochs, 0.25),
        "batch_size": int(np.clip(2 * math.sqrt(profile.row_count), 32, 128)),
        "learning_rate": 0.008,
        "recipe": recipe,
        "noise": _get_pixel_noise(profile) if denoising == "joint" else {},
    }


def _get_distortion_defaults(profile: DataProfile) -> dict[str, float]:
    """These warps are too weak to change a class. With many images, rotation and scaling only blur."""
    shifts = {"alpha": 0.0, "rotation": 0.0, "scale": 0.0, "shift": 0.06, "fade": 0.5}
    return shifts | ({"rotation": 5.0, "scale": 0.08, "shift": 0.07} if profile.labelled_count < 10_000 else {})


def _get_pixel_noise(profile: DataProfile) -> dict[str, float]:
    deviation = profile.pixel_deviation
    return {"inputs": 0.8 * deviation, "hidden": 0.1, "reconstruction": 30 / deviation**2, "consistency": 1.0}


def _get_image_epochs(profile: DataProfile, epochs_at_60_000_rows: int, exponent: float) -> int:
    return int(np.clip(round(epochs_at_60_000_rows * (60_000 / profile.row_count) ** exponent), 3, 60))


def _get_fold_count(profile: DataProfile, member_count: int, min_validation_rows: int) -> int:
    """Return the most folds at which the members validate on `min_validation_rows` and 5% of the rows."""
    validation_rows = max(min_validation_rows, profile.labelled_count // 20)
    return max(8, member_count - 1, profile.labelled_count * (member_count - 1) // validation_rows)


def _merge_settings(name: str, given: Any, defaults: dict[str, Any]) -> Any:
    if is_auto(given):
        return defaults
    if isinstance(given, Mapping):
        return defaults | dict(given)
    if is_dataclass(given) and not isinstance(given, type):
        return asdict(given)
    raise ValueError(f"{name} takes a dict or its settings class; got {given!r:.80}")
