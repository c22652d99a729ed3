"""Train many diverse deep classifiers as one computation, and let them vote."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deepjury.config.schema import Distortion as Distortion
    from deepjury.config.schema import Heads as Heads
    from deepjury.config.schema import Noise as Noise
    from deepjury.config.schema import Recipe as Recipe
    from deepjury.diversity.codes import make_code as make_code
    from deepjury.estimators.classifier import JuryClassifier as JuryClassifier
    from deepjury.estimators.classifier import load as load
    from deepjury.estimators.denoising_encoder import DenoisingEncoder as DenoisingEncoder
    from deepjury.io.named_datasets import load_named as load_named
    from deepjury.splitting import TimeOrderedSplit as TimeOrderedSplit
    from deepjury.studies.run import study as study
    from deepjury.training.trainer import DivergenceError as DivergenceError

# Names are imported on first use, so that the command line starts without loading PyTorch.
_MODULES = {
    "DenoisingEncoder": "estimators.denoising_encoder",
    "Distortion": "config.schema",
    "DivergenceError": "training.trainer",
    "Heads": "config.schema",
    "JuryClassifier": "estimators.classifier",
    "Noise": "config.schema",
    "Recipe": "config.schema",
    "TimeOrderedSplit": "splitting",
    "load": "estimators.classifier",
    "load_named": "io.named_datasets",
    "make_code": "diversity.codes",
    "study": "studies.run",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'deepjury' has no attribute {name!r}")
    return getattr(import_module(f"deepjury.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
