"""The public settings classes, and the constrained types of their fields.

Wherever `JuryClassifier` takes one of these classes it also takes a dict. A dict overrides only the fields
that it names; the others keep the values that `"auto"` selects for the data.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import ConfigDict, Field, ValidationError
from pydantic.dataclasses import dataclass

STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)

PositiveInt = Annotated[int, Field(ge=1, le=2**31)]
PositiveFloat = Annotated[float, Field(gt=0)]
NonNegativeFloat = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
UnitInterval = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, config=STRICT)
class Recipe:
    """The architecture details and the optimizer of each network."""

    activation: Literal["relu", "gelu", "silu", "sigmoid"] = "relu"
    """The activation function of the hidden layers."""
    normalize: bool = False
    """Apply batch normalisation to every hidden layer, with separate statistics for each member."""
    gates: bool = False
    """Learn a positive scale for each input of a dense encoder, which can suppress uninformative columns."""
    global_pool: bool | Literal["average"] = False
    """Reduce each channel of a conv encoder's last layer to its maximum or, with `"average"`, to its mean."""
    optimizer: Literal["adamw", "sgd", "muon"] = "adamw"
    """The optimizer. Muon updates the hidden layers' matrices, and AdamW the other parameters."""
    momentum: Fraction = 0.9
    """The momentum of SGD and Muon, and β₁ of AdamW."""
    schedule: Literal["decay", "linear", "constant"] = "decay"
    """After a warm-up, the learning rate falls to 0 over the last 50% (`"decay"`) or 90% (`"linear"`)."""
    weight_decay: NonNegativeFloat = 0.0
    """The weight decay of matrices and kernels. Biases have none."""
    label_smoothing: Fraction = 0.0
    """The fraction of each target that is spread over all outcomes."""
    pretrain_epochs: PositiveInt | None = None
    """The epochs for each layer in layer-wise denoising; by default `epochs`."""
    pretrain_rates: tuple[PositiveFloat, ...] = ()
    """The learning rates of the first layers in layer-wise denoising; the others use `learning_rate`."""
    folds: Annotated[int, Field(ge=2)] | None = None
    """Each member but the first is validated on one of this many folds. Not used with `bootstrap`."""
    patience: PositiveInt | None = None
    """Keep each member's best epoch on the validation rows, and stop after this many epochs without one."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The precision of matrix products in training, and in prediction on a GPU. `"auto"` is the faster one."""
    weight_averaging: bool = False
    """Predict with a moving average of the weights over the latest training steps."""
    pool_after: tuple[PositiveInt, ...] | None = None
    """The conv layers, from 1, that end in 2 × 2 max pooling; by default the first and each that adds channels."""
    kernel_sizes: tuple[Literal[1, 3, 5, 7, 9], ...] = ()
    """The kernel sides of the first conv layers; the others have 3."""


@dataclass(frozen=True, config=STRICT)
class Noise:
    """The corruption of a batch during training."""

    kind: Literal["gaussian", "masking", "salt-and-pepper"] = "gaussian"
    """The kind of `inputs` and `pretraining` noise. Its level is a standard deviation or a fraction."""
    inputs: NonNegativeFloat = 0.0
    """The noise level of the inputs while the classifier trains."""
    pretraining: NonNegativeFloat = 0.1
    """The noise level of each layer's input during layer-wise denoising."""
    hidden: NonNegativeFloat = 0.0
    """The standard deviation of Gaussian noise on every hidden unit, before its activation."""
    dropout: Fraction = 0.0
    """The dropout rate after every hidden activation."""
    adversarial: NonNegativeFloat = 0.0
    """The root mean square of a perturbation of each input row along the gradient of its loss."""
    consistency: NonNegativeFloat = 0.0
    """In joint denoising, the weight of the loss between an unlabelled row's noisy and clean predictions."""
    reconstruction: PositiveFloat = 1.0
    """The weight of the mean squared reconstruction error in joint denoising."""

    def __post_init__(self) -> None:
        if self.kind != "gaussian" and max(self.inputs, self.pretraining) >= 1:
            raise ValueError(f"the level of {self.kind} noise is a fraction, and must be below 1")


@dataclass(frozen=True, config=STRICT)
class Distortion:
    """Random warps of images. Lengths scale with the shorter side; shifts alone are by whole pixels."""

    alpha: NonNegativeFloat = 36.0
    """The strength of the elastic field, in the usual units for a side of 28 pixels; 0 disables it."""
    sigma: PositiveFloat = 5.0
    """The smoothness of the elastic field, in pixels at a side of 28."""
    rotation: Annotated[float, Field(ge=0, le=180)] = 10.0
    """The maximum rotation, in degrees."""
    scale: Fraction = 0.1
    """The maximum relative change of size along each axis."""
    shift: Fraction = 0.05
    """The maximum shift, as a fraction of the shorter side."""
    mirror: bool = False
    """Flip half of the images horizontally."""
    fade: UnitInterval = 0.0
    """The final fraction of training, over which the warps decay to a fifth of their strength."""
    views: bool | Literal["mirror"] = False
    """Average the logits of the image and its four diagonal one-pixel shifts or, with `"mirror"`, its flipped copy."""

    def __post_init__(self) -> None:
        if self.views == "mirror" and not self.mirror:
            raise ValueError("distortion.views='mirror' predicts from flipped images, so it needs distortion.mirror")


@dataclass(frozen=True, config=STRICT)
class Heads:
    """The members on top of a shared encoder: one hidden ReLU layer each, trained with AdamW."""

    units: PositiveInt = 64
    """The width of the hidden layer."""
    epochs: PositiveInt | None = 10
    """The training epochs of the heads; with None, as many as the encoder's."""
    learning_rate: PositiveFloat = 2e-3
    """The peak learning rate of the heads."""


def format_validation_error(error: ValidationError) -> str:
    """Return the first error of a failed validation as one line."""
    first, *others = error.errors()
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    name = ".".join(part for part in first["loc"] if isinstance(part, str))
    if first["type"] == "unexpected_keyword_argument":
        return f"there is no setting {name!r}"
    message = first["msg"][0].lower() + first["msg"][1:]
    if first["type"].startswith("bool") and name.endswith(".bool"):
        # Pydantic reports each alternative of `bool | Literal[...]` separately.
        name, message = name.removesuffix(".bool"), f"input should be a boolean or {others[0]['ctx']['expected']}"
    return f"{name}: {message}; got {first['input']!r:.80}"


@contextmanager
def shorten_validation_errors(prefix: str = "") -> Iterator[None]:
    """Re-raise pydantic's multi-line `ValidationError` as a one-line `ValueError`."""
    try:
        yield
    except ValidationError as error:
        raise ValueError(prefix + format_validation_error(error)) from None


def to_json(value: Any) -> Any:
    """Convert a parameter value to JSON types. A function cannot be stored, and becomes "custom"."""

    def convert_value(item: Any) -> Any:
        if is_dataclass(item) and not isinstance(item, type):
            return asdict(item)
        if isinstance(item, Mapping):
            return dict(item)
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        return "custom" if callable(item) else np.asarray(item).tolist()

    return json.loads(json.dumps(value, default=convert_value))
