"""The options that set estimator parameters, and their conversion to and from Python values."""

import re
import tomllib
from collections.abc import Mapping
from typing import Annotated, Any

from typer import Option

from deepjury.cli.options import make_option_group
from deepjury.config.presets import expand_parameters, get_preset, list_presets, merge_parameters

#: The options that mirror a parameter of `JuryClassifier`: their metavar and help text.
_PARAMETER_OPTIONS = {
    "n_members": ("N", "The number of members."),
    "hidden_layer_sizes": ("N,N,...", "Units of each layer; channels for the conv encoder."),
    "epochs": ("N", "Passes over the rows."),
    "batch_size": ("N", "Rows in a step."),
    "learning_rate": ("RATE", "The peak learning rate."),
    "encoder": ("KIND", "dense, conv or pretrained."),
    "backbone": ("NAME", "The pretrained image model: a Hugging Face name or a directory."),
    "text_backbone": ("NAME", "The pretrained text model: a Hugging Face name, a directory or none."),
    "denoising": ("KIND", "layerwise, joint or none."),
    "code": ("KIND", "ovo, ovr, ecoc, exhaustive, dense, sparse or none."),
    "bootstrap": ("FRACTION", "Bag the members, with samples of this fraction of the rows."),
    "switch_rate": ("FRACTION", "Switch this fraction of each learner's targets."),
    "emphasis": ("ALPHA,BETA", "Pre-emphasis: two numbers, auto or none."),
    "distortion": ("KIND", "auto, elastic or none."),
    "voting": ("KIND", "soft or hard."),
    "decoding": ("KIND", "loss or vote."),
    "image_shape": ("H,W[,C]", "Read rows of pixels, or resize image files, as images of this shape."),
    "class_weight": ("KIND", "balanced or none."),
    "decision_metric": ("METRIC", "Tune the decisions for accuracy, balanced_accuracy, f1 or mcc."),
    "positive_class": ("LABEL", "The class to which the decision threshold applies."),
    "time_limit": ("SECONDS", "Finish training within this time."),
    "device": ("NAME", "auto, cpu, cuda or cuda:N."),
    "n_jobs": ("N", "Worker processes; -1 for one on each core."),
}
#: The options whose names differ from those of their parameters.
_OPTION_NAMES = {"random_state": "seed", "cv": "folds"}
#: Labels, names and paths, whose text is neither parsed nor converted to lower case.
_VERBATIM_PARAMETERS = ("positive_class", "backbone", "text_backbone")
_ANNOTATIONS: dict[str, Any] = {
    "preset": Annotated[str | None, Option(metavar="NAME", help=f"Start from {', '.join(list_presets())}.")],
    "folds": Annotated[int | None, Option(metavar="N", min=2, help="The number of cross-validation folds.")],
    "seed": Annotated[int | None, Option(metavar="N", help="The random seed; 0 by default.")],
    **{
        name: Annotated[str | None, Option(metavar=metavar, help=text)]
        for name, (metavar, text) in _PARAMETER_OPTIONS.items()
    },
    "share_encoder": Annotated[bool | None, Option(help="One encoder, with the members as small heads on it.")],
    "split_code": Annotated[bool | None, Option(help="Give each dichotomy a network of its own.")],
    "settings": Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any other parameter, as in noise.dropout=0.1. May be repeated."),
    ],
}


def _build_estimator_params(**options: Any) -> dict[str, Any]:
    preset_name, settings = options.pop("preset"), options.pop("settings")
    for name, option in _OPTION_NAMES.items():
        options[name] = options.pop(option)
    explicit_params = {
        name: _parse_parameter(name, value) if isinstance(value, str) else value
        for name, value in options.items()
        if value is not None
    }
    params = merge_parameters(get_preset(preset_name) if preset_name else {}, expand_parameters(explicit_params))
    for setting in settings or ():
        key, separator, text = setting.partition("=")
        if not separator:
            raise ValueError(f"--set takes NAME=VALUE; got {setting!r}")
        name, *fields = key.strip().replace("-", "_").split(".")
        value = parse_value(text) if fields else _parse_parameter(name, text)
        for field in reversed(fields):
            value = {field: value}
        params = merge_parameters(params, expand_parameters({name: value}))
    return params


with_estimator_params = make_option_group("estimator_params", _build_estimator_params, _ANNOTATIONS)


def format_estimator_params(params: Mapping[str, Any]) -> list[str]:
    """Return the command-line arguments that reproduce `params`."""
    arguments = []
    for name, value in params.items():
        if isinstance(value, Mapping) and value:
            arguments += format_estimator_params({f"{name}.{field}": item for field, item in value.items()})
        elif name in _PARAMETER_OPTIONS or name in _OPTION_NAMES:
            text = str(value) if name in _VERBATIM_PARAMETERS and value is not None else _format_value(value)
            arguments += [f"--{_OPTION_NAMES.get(name, name).replace('_', '-')}", text]
        else:
            arguments += ["--set", f"{name}={_format_value(value)}"]
    return arguments


def _format_value(value: Any) -> str:
    if isinstance(value, tuple | list):
        items = [
            f"[{_format_value(item)}]" if isinstance(item, tuple | list) else _format_value(item) for item in value
        ]
        return ",".join(items) + "," * (len(items) == 1)
    return str(value).lower()


def _parse_parameter(name: str, text: str) -> Any:
    """A label is kept as written, and the estimator matches it to a class of any type."""
    return text.strip() if name in _VERBATIM_PARAMETERS else parse_value(text)


def parse_value(text: str) -> Any:
    """Parse a number, a boolean or a list such as 256,256 or 28x28. Other text is returned in lower case."""
    items = re.sub(r"(?<=\d)[x×](?=\d)", ",", text.strip().strip("()"))
    items = re.sub(r"(?<![\d])\.(?=\d)", "0.", items).lower()
    try:
        values = tomllib.loads(f"values = [{items}]")["values"]
    except tomllib.TOMLDecodeError:
        return text.strip().lower()
    return values[0] if len(values) == 1 and not items.endswith(",") else values
