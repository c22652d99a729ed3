"""The settings of text and photographs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch

from deepjury.config.defaults import is_auto
from deepjury.config.options import ComputeBudget, FitOptions
from deepjury.devices import CPU

DEFAULT_BACKBONES = {
    "fast": "facebook/dinov2-small",
    "default": "facebook/dinov2-small",
    "best": "facebook/dinov2-base",
}
DEFAULT_TEXT_BACKBONES = {
    "fast": "sentence-transformers/all-MiniLM-L6-v2",
    "default": "sentence-transformers/all-MiniLM-L6-v2",
    "best": "sentence-transformers/all-mpnet-base-v2",
}
EMBEDDING_TIME_FRACTION = 0.5  # of a time limit


@dataclass(frozen=True)
class ContentOptions:
    backbone: str
    text_backbone: str | None
    text_columns: tuple[str, ...]
    image_columns: tuple[str, ...]
    compute_budget: ComputeBudget
    device: torch.device
    max_embedding_seconds: float | None

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any], device: torch.device = CPU) -> Self:
        options = FitOptions.from_parameters(parameters)
        budget, has_text_backbone = options.compute_budget, parameters["text_backbone"] is not None
        return cls(
            _resolve_source(parameters, "backbone", DEFAULT_BACKBONES[budget]),
            _resolve_source(parameters, "text_backbone", DEFAULT_TEXT_BACKBONES[budget]) if has_text_backbone else None,
            _resolve_names(parameters["text_columns"]),
            _resolve_names(parameters["image_columns"]),
            budget,
            device,
            options.time_limit and EMBEDDING_TIME_FRACTION * options.time_limit,
        )


def _resolve_source(parameters: Mapping[str, Any], name: str, default: str) -> str:
    value = parameters[name]
    if not isinstance(value, str | os.PathLike) or value == "":
        raise ValueError(f"{name} must be 'auto', a name on the Hugging Face hub or a directory; got {value!r:.80}")
    return default if is_auto(value) else os.fspath(value)


def _resolve_names(value: Any) -> tuple[str, ...]:
    names = () if value is None else [value] if isinstance(value, str | int) else value
    return tuple(str(name).strip() for name in names)
