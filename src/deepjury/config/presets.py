"""Named parameter sets, stored in `presets.toml`."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any


def list_presets() -> list[str]:
    return list(_read_presets())


def get_preset(name: str) -> dict[str, Any]:
    """Return the `JuryClassifier` parameters of a preset."""
    presets = _read_presets()
    if name not in presets:
        raise ValueError(f"there is no preset {name!r}; the presets are {', '.join(presets)}")
    return expand_parameters(presets[name])


def expand_parameters(table: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a TOML table to parameters. The table may extend a preset, and writes None as "none"."""
    parameters = {name: _convert_toml_value(value) for name, value in table.items() if name != "extends"}
    return merge_parameters(get_preset(table["extends"]), parameters) if "extends" in table else parameters


def merge_parameters(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `overrides` to `base`. If both have a dict of settings, only the named fields change."""
    merged = dict(base)
    for name, value in overrides.items():
        is_nested = isinstance(value, Mapping) and isinstance(base.get(name), Mapping)
        merged[name] = merge_parameters(base[name], value) if is_nested else value
    return merged


def _read_presets() -> dict[str, Any]:
    return tomllib.loads(files("deepjury.config").joinpath("presets.toml").read_text(encoding="utf-8"))


def _convert_toml_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _convert_toml_value(item) for name, item in value.items()}
    if isinstance(value, list):
        return tuple(value)
    return None if value == "none" else value
