"""A frozen transformers model, built from the files that a preprocessor stores."""

import contextlib
import hashlib
import json
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from deepjury.devices import CPU, seed_global_rng
from deepjury.preprocessing.pretrained.files import CONFIG_FILE, WEIGHTS_FILE

#: With these a configuration could select other weight files, or code and kernels from the hub.
_UNSAFE_CONFIG_KEYS = ("auto_map", "implementation", "quantization", "transformers_weights")
_LOAD_LOCK = threading.Lock()


@dataclass(frozen=True)
class Backbone:
    """Backbones with the same digest share one loaded module, which is therefore never pickled or copied."""

    digest: str
    name: str = field(compare=False)
    files: dict[str, Tensor] = field(compare=False, repr=False)

    def read_text(self, file_name: str) -> str:
        return self.files[file_name].numpy().tobytes().decode()

    def read_json(self, file_name: str) -> dict[str, Any]:
        """Return the content of a file, or an empty dict if there is no such file."""
        return json.loads(self.read_text(file_name)) if file_name in self.files else {}

    def load_module(self, device: torch.device = CPU) -> Any:
        with _LOAD_LOCK:
            return _load_module(self, device)


def compute_files_digest(files: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(files):
        digest.update(files[name].numpy().data)
    return digest.hexdigest()


@lru_cache(maxsize=4)
def _load_module(backbone: Backbone, device: torch.device) -> nn.Module:
    """transformers renames tensors between releases, so the original files go through `from_pretrained`."""
    from safetensors import SafetensorError
    from transformers import AutoModel

    try:
        config = _remove_unsafe_keys(backbone.read_json(CONFIG_FILE))
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            Path(directory, CONFIG_FILE).write_text(json.dumps(config))
            backbone.files[WEIGHTS_FILE].numpy().tofile(Path(directory, WEIGHTS_FILE))
            with _silence_transformers(), seed_global_rng(0, CPU):
                module, report = AutoModel.from_pretrained(
                    directory,
                    dtype=torch.float32,
                    use_safetensors=True,
                    trust_remote_code=False,
                    local_files_only=True,
                    output_loading_info=True,
                )
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"the backbone {backbone.name!r} cannot be loaded (custom code is never run): {cause}"
        ) from error
    if missing_names := sorted(name for name in report["missing_keys"] if not name.startswith("pooler")):
        raise ValueError(f"the backbone {backbone.name!r} has no weights for {missing_names[0]}")
    return module.eval().requires_grad_(False).to(device)


def _remove_unsafe_keys(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _remove_unsafe_keys(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not any(part in key for part in _UNSAFE_CONFIG_KEYS)
    }


@contextlib.contextmanager
def _silence_transformers() -> Iterator[None]:
    """Loading would print a progress bar, and a report of the checkpoint's unused classification head."""
    from transformers.utils import logging

    verbosity, had_progress_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bar:
            logging.enable_progress_bar()
