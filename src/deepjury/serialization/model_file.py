"""The model file: one safetensors file with JSON metadata. It contains no code and no training rows."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from deepjury.config.network import NetworkConfig
from deepjury.config.schema import shorten_validation_errors, to_json
from deepjury.ensemble.combiner import Combiner
from deepjury.ensemble.decision import DecisionRule
from deepjury.ensemble.ensemble import Ensemble
from deepjury.ensemble.groups.registry import GROUP_TYPES
from deepjury.ensemble.summary import FitSummary
from deepjury.io.tensor_files import compute_checksum, read_tensors, write_tensors
from deepjury.nn.custom import EncoderFactory
from deepjury.nn.stacked_model import StateDict, add_prefix, select_prefix
from deepjury.preprocessing.registry import PREPROCESSOR_TYPES
from deepjury.preprocessing.schema import Schema
from deepjury.serialization.migrations import MIGRATIONS

FORMAT_VERSION = 2

#: These describe the machine or the run. A loaded model has their defaults.
UNSAVED_PARAMETERS = ("device", "n_jobs", "checkpoint_dir", "warm_start", "verbose", "guide")


@dataclass(frozen=True)
class Model:
    """The content of a model file."""

    ensemble: Ensemble
    classes: np.ndarray
    parameters: dict[str, Any]
    summary: FitSummary
    digests: dict[str, str]
    """Hashes of the training data, which a warm start compares."""
    target_name: str | None


class _Header(pydantic.BaseModel):
    input_schema: Schema
    preprocessors: dict[str, dict[str, Any]]
    groups: Annotated[list[dict[str, Any]], pydantic.Field(min_length=1)]
    network_config: NetworkConfig
    combiner: Combiner
    decision_rule: DecisionRule
    classes: list[str] | list[bool] | list[int] | list[float]
    class_type: Annotated[str, pydantic.Field(pattern=r"^(object|bool|u?int(8|16|32|64)|float(16|32|64))$")]
    parameters: dict[str, Any]
    summary: FitSummary
    digests: dict[str, str]
    target_name: str | None


def write_model(path: str | os.PathLike[str], model: Model) -> None:
    ensemble = model.ensemble
    parameters = {name: value for name, value in model.parameters.items() if name not in UNSAVED_PARAMETERS}
    parameters["random_state"] = ensemble.network_config.seed
    if not isinstance(parameters["cv"], int | np.integer):  # a splitter is code, and may contain row data
        parameters["cv"] = None
    if isinstance(parameters["class_weight"], dict):  # JSON would convert its keys to text
        parameters["class_weight"] = list(parameters["class_weight"].items())
    header = _Header(
        input_schema=ensemble.schema,
        preprocessors={view: preprocessor.model_dump() for view, preprocessor in ensemble.preprocessors.items()},
        groups=[to_json(group.config) for group in ensemble.groups],
        network_config=ensemble.network_config,
        combiner=ensemble.combiner,
        decision_rule=ensemble.decision_rule,
        classes=model.classes.tolist(),
        class_type="object" if model.classes.dtype.kind == "U" else model.classes.dtype.name,
        parameters=to_json(parameters),
        summary=model.summary,
        digests=model.digests,
        target_name=model.target_name,
    ).model_dump_json()
    tensors: StateDict = {}
    for view, preprocessor in ensemble.preprocessors.items():
        tensors |= add_prefix(preprocessor.tensors, f"views.{view}")
    for index, group in enumerate(ensemble.groups):
        tensors |= add_prefix(group.tensors, f"groups.{index}")
    write_tensors(path, tensors, {"format": "deepjury", "version": str(FORMAT_VERSION), "model": header}, header)


def read_model(path: str | os.PathLike[str], encoder_factory: EncoderFactory | None) -> Model:
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no model file at {path}")
    try:
        tensors, metadata = read_tensors(path)
    except ValueError as error:
        raise ValueError(f"{path} is not a deepjury model, or it is truncated or damaged ({error})") from None
    if metadata.get("format") != "deepjury":
        raise ValueError(f"{path} is a safetensors file, but not a deepjury model")
    if (version := metadata.get("version", "")) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise ValueError(
            f"{path} has model format {version}, and this deepjury reads up to {FORMAT_VERSION}; upgrade deepjury"
        )
    if metadata.get("crc32") != compute_checksum(metadata.get("model", ""), tensors):
        raise ValueError(f"{path} is damaged: its content does not match its checksum")
    try:
        with shorten_validation_errors():
            header = json.loads(metadata["model"])
            for old_version in range(int(version), FORMAT_VERSION):
                header, tensors = MIGRATIONS[old_version](header, tensors)
            return _build_model(_Header.model_validate(header), tensors, encoder_factory)
    except (KeyError, TypeError) as error:
        raise ValueError(f"cannot open {path}: it is damaged, or needs a later deepjury (at {error})") from None
    except ValueError as error:
        raise ValueError(f"cannot open {path}: {error}") from None


def _build_model(header: _Header, tensors: StateDict, encoder_factory: EncoderFactory | None) -> Model:
    if (header.network_config.encoder == "custom") != (encoder_factory is not None):
        need = "has a custom encoder; open it with load(path, encoder=function)"
        raise ValueError(f"it {'has no custom encoder to replace' if encoder_factory else need}")
    preprocessors = {
        view: PREPROCESSOR_TYPES[view](**fields, tensors=select_prefix(tensors, f"views.{view}"))
        for view, fields in header.preprocessors.items()
    }
    groups = []
    for index, fields in enumerate(header.groups):
        group_type = GROUP_TYPES[fields["kind"]]
        groups.append(
            group_type(group_type.config_type(**fields), select_prefix(tensors, f"groups.{index}"), encoder_factory)
        )
    if len(header.classes) != header.network_config.n_classes or len(groups) != len(header.combiner.weights):
        raise ValueError("its classes or its combiner do not match its groups")
    ensemble = Ensemble(
        header.input_schema, preprocessors, groups, header.network_config, header.combiner, header.decision_rule
    )
    parameters = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in header.parameters.items()
        if name not in UNSAVED_PARAMETERS
    }
    if isinstance(parameters.get("class_weight"), tuple):
        parameters["class_weight"] = dict(parameters["class_weight"])
    parameters |= {"encoder": encoder_factory} if encoder_factory else {}
    classes = np.array(header.classes, header.class_type)
    return Model(ensemble, classes, parameters, header.summary, header.digests, header.target_name)
