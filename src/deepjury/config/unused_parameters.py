"""Warnings for parameters that the user sets and that cannot have an effect."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

from deepjury.config.defaults import DataProfile, is_auto
from deepjury.config.network import NetworkConfig
from deepjury.config.schema import Distortion, Noise, Recipe

_SETTINGS_TYPES = {"recipe": Recipe, "noise": Noise, "distortion": Distortion}
_DEFAULTS = {"hidden_layer_sizes": "auto", "decoding": "loss", "vote_on": "classes"}


def warn_about_unused_parameters(parameters: Mapping[str, Any], config: NetworkConfig, profile: DataProfile) -> None:
    """`parameters` are the estimator's, plus the arguments `groups` and `X_unlabeled` of `fit`."""
    recipe, noise, distortion = config.recipe, config.noise, config.distortion or Distortion()
    has_emphasis = config.emphasis is not None or is_auto(parameters["emphasis"])
    is_layerwise, is_joint = config.denoising == "layerwise", config.denoising == "joint"
    uses_holdout = bool(config.share_encoder or recipe.patience or is_auto(parameters["emphasis"]))
    uses_folds = bool(recipe.folds or parameters["cv"] is not None) and config.n_members > 1
    has_warp = any((distortion.alpha, distortion.rotation, distortion.scale, distortion.shift))
    conditions = [  # (names, whether they have an effect, the cause if they have none)
        ("guide guide_folds", has_emphasis, "emphasis is None"),
        ("decoding vote_on", config.code is not None, "code is None"),
        ("hidden_layer_sizes recipe.activation recipe.normalize", config.encoder != "custom", "the encoder is custom"),
        ("recipe.gates", config.encoder == "dense", "the encoder is not dense"),
        (
            "recipe.global_pool recipe.pool_after recipe.kernel_sizes",
            config.encoder == "conv",
            "the encoder is not convolutional",
        ),
        ("recipe.global_pool", len(config.hidden_layer_sizes) > 1, "there is only one layer"),
        (
            "recipe.pretrain_epochs recipe.pretrain_rates noise.pretraining",
            is_layerwise,
            "denoising is not 'layerwise'",
        ),
        ("noise.reconstruction noise.consistency", is_joint, "denoising is not 'joint'"),
        ("noise.consistency", profile.unlabelled_count > 0, "every row has a label"),
        ("noise.kind", noise.inputs > 0 or is_layerwise, "noise.inputs is 0 and denoising is not 'layerwise'"),
        ("distortion.sigma", distortion.alpha > 0, "distortion.alpha is 0"),
        ("distortion.fade", has_warp, "distortion.alpha, rotation, scale and shift are all 0"),
        ("X_unlabeled", is_layerwise or is_joint, "there is no denoising"),
        ("cv recipe.folds", config.n_members > 1 or uses_holdout, "the only member trains on every row"),
        ("recipe.folds", not config.bootstrap or uses_holdout, "bootstrap validates on out-of-bag rows"),
        ("groups", uses_folds or uses_holdout or bool(config.bootstrap), "no member has validation rows"),
    ]
    causes: dict[str, str] = {}
    for names, has_effect, cause in conditions:
        for name in names.split():
            if not has_effect and _is_set(parameters, name):
                causes.setdefault(name, cause)
    for name, cause in causes.items():
        warnings.warn(f"{name} has no effect, because {cause}", stacklevel=2)


def _is_set(parameters: Mapping[str, Any], path: str) -> bool:
    """Whether a parameter, or a field such as `recipe.gates`, is given with a value other than its default."""
    name, _, field = path.partition(".")
    value = parameters[name]
    if not field:
        return value is not None and not (isinstance(value, str) and value == _DEFAULTS.get(name))
    settings = asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
    default = getattr(_SETTINGS_TYPES[name](), field)
    return isinstance(settings, Mapping) and settings.get(field, default) != default
