"""The files of a backbone: from a local directory or the Hugging Face hub, to byte tensors that a model stores."""

import sys
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

BackboneParameter = Literal["backbone", "text_backbone"]

WEIGHTS_FILE, CONFIG_FILE, TOKENIZER_FILE = "model.safetensors", "config.json", "tokenizer.json"
IMAGE_CONFIG_FILE, POOLING_FILE = "preprocessor_config.json", "1_Pooling/config.json"

_REQUIRED_FILES = {
    "backbone": (WEIGHTS_FILE, CONFIG_FILE),
    "text_backbone": (WEIGHTS_FILE, CONFIG_FILE, TOKENIZER_FILE),
}
_OPTIONAL_FILES = {"backbone": (IMAGE_CONFIG_FILE,), "text_backbone": (POOLING_FILE,)}
_ALTERNATIVES = {
    "backbone": 'encoder="conv" (--encoder conv) to train from scratch',
    "text_backbone": "text_backbone=None (--text-backbone none) to use only n-grams",
}


def read_backbone_files(source: str, parameter: BackboneParameter) -> dict[str, Tensor]:
    """Return the content of each file by its name. `source` is a directory or a name on the hub."""
    directory = Path(source).expanduser()
    if not directory.is_dir():
        directory = _download_files(source, parameter)
    if missing_names := _find_missing_files(directory, parameter):
        raise ValueError(
            f"{parameter}={source!r} has no {missing_names[0]}; it must be a transformers model with the files "
            f"{', '.join(_REQUIRED_FILES[parameter])}. Pickled weights are never loaded"
        )
    paths = {name: directory / name for name in (*_REQUIRED_FILES[parameter], *_OPTIONAL_FILES[parameter])}
    return {name: torch.from_numpy(np.fromfile(path, np.uint8)) for name, path in paths.items() if path.is_file()}


def _find_missing_files(directory: Path, parameter: BackboneParameter) -> list[str]:
    return [name for name in _REQUIRED_FILES[parameter] if not (directory / name).is_file()]


def _download_files(name: str, parameter: BackboneParameter) -> Path:
    """Return the model's directory in the hub's cache. A complete cached copy needs no network request."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    file_names = [*_REQUIRED_FILES[parameter], *_OPTIONAL_FILES[parameter]]
    try:
        cached_path = try_to_load_from_cache(name, WEIGHTS_FILE)
        if isinstance(cached_path, str) and not _find_missing_files(Path(cached_path).parent, parameter):
            return Path(cached_path).parent
        files = snapshot_download(name, allow_patterns=file_names, dry_run=True)
        megabytes = sum(file.file_size or 0 for file in files if file.will_download) / 1e6
        print(f"Downloading {name} ({megabytes:,.0f} MB) from the Hugging Face hub", file=sys.stderr)
        return Path(snapshot_download(name, allow_patterns=file_names))
    except Exception as error:  # the errors of the hub's HTTP client have no common base class with its own
        cause = str(error).strip().partition("\n")[0][:160] or type(error).__name__
        raise ValueError(
            f"{parameter}={name!r} is not a local directory, is not cached, and cannot be downloaded ({cause}). "
            f"Set {parameter} to a local directory with the model, or set {_ALTERNATIVES[parameter]}"
        ) from error
