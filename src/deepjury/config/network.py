"""The configuration of a group of networks, with every `"auto"` resolved for one data set."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from deepjury.config.schema import (
    STRICT,
    Distortion,
    Fraction,
    Heads,
    Noise,
    PositiveFloat,
    PositiveInt,
    Recipe,
    UnitInterval,
)
from deepjury.diversity.codes import check_code
from deepjury.io.limits import MAX_CLASSES


class Hyperparameters(NamedTuple):
    """The settings that change no tensor shape, and so can differ between the networks of one stack."""

    learning_rate: float
    weight_decay: float
    dropout: float
    input_noise: float
    label_smoothing: float


@dataclass(frozen=True, config=STRICT, kw_only=True)
class NetworkConfig:
    """Everything that determines the weights of a group of networks, apart from the data and its splits."""

    input_shape: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=3)]
    """(feature,) or (height, width, channel)."""
    input_range: tuple[float, float] | None = None
    """The input values that are mapped to 0 and 1. None if the inputs are unbounded and are not rescaled."""
    n_classes: Annotated[int, Field(ge=1, le=MAX_CLASSES)]
    seed: Annotated[int, Field(ge=0)]
    n_members: Annotated[int, Field(ge=1, le=100_000)]
    encoder: Literal["dense", "conv", "custom"]
    hidden_layer_sizes: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=64)]
    epochs: PositiveInt
    epoch_candidates: tuple[PositiveInt, ...] = ()
    """Earlier epochs whose weights are compared with the final weights, out of fold, within the same run."""
    schedule_epochs: PositiveInt | None = None
    """The length of the learning rate schedule, if an epoch candidate was selected; by default `epochs`."""
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    denoising: Literal["layerwise", "joint"] | None = None
    recipe: Recipe = Recipe()
    noise: Noise = Noise()
    distortion: Distortion | None = None
    code: tuple[tuple[int, ...], ...] | None = None
    split_code: bool = False
    bootstrap: Annotated[float, Field(gt=0, le=10)] | None = None
    switch_rate: Fraction = 0.0
    emphasis: tuple[UnitInterval, UnitInterval] | None = None
    share_encoder: Heads | None = None

    def __post_init__(self) -> None:
        if len(self.input_shape) != 3 and (self.distortion or self.encoder == "conv"):
            raise ValueError(
                f"{'distortion' if self.distortion else 'the conv encoder'} needs images, and these rows are "
                "flat: pass an array of shape (n, height, width), or set image_shape"
            )
        layer_count = len(self.hidden_layer_sizes)
        if (
            self.encoder == "conv"
            and max((len(self.recipe.kernel_sizes), *(self.recipe.pool_after or ()))) > layer_count
        ):
            raise ValueError(
                f"recipe.pool_after and recipe.kernel_sizes can refer to the {layer_count} layers of "
                f"hidden_layer_sizes; got {self.recipe.pool_after} and {self.recipe.kernel_sizes}"
            )
        if self.share_encoder and self.distortion and self.distortion.views:
            raise ValueError("distortion.views needs members whose inputs are images; disable share_encoder")
        if self.code is not None:
            check_code(self.code, self.n_classes)
        elif self.split_code:
            raise ValueError("split_code gives each dichotomy its own network, so it needs a code")
        max_switch_rate = 1 - 1 / self.outcome_count
        if self.switch_rate and self.switch_rate >= max_switch_rate:
            raise ValueError(
                f"switch_rate must stay below {max_switch_rate:.3g} for {self.outcome_count} outcomes, or the "
                f"true label is no longer the most frequent; got {self.switch_rate}"
            )

    @cached_property
    def code_matrix(self) -> np.ndarray | None:
        return None if self.code is None else np.array(self.code, np.float32)

    @property
    def outcome_count(self) -> int:
        """The number of values that a learner's target can take."""
        return self.n_classes if self.code is None else 2

    @property
    def member_outputs(self) -> int:
        return self.n_classes if self.code is None else len(self.code[0])

    @property
    def networks_per_member(self) -> int:
        return self.member_outputs if self.split_code else 1

    @property
    def input_size(self) -> int:
        return math.prod(self.input_shape)

    @property
    def snapshot_epochs(self) -> tuple[int, ...]:
        """The epochs after which training stores the weights."""
        return (*self.epoch_candidates, self.epochs)

    @property
    def hyperparameters(self) -> Hyperparameters:
        recipe, noise = self.recipe, self.noise
        return Hyperparameters(
            self.learning_rate, recipe.weight_decay, noise.dropout, noise.inputs, recipe.label_smoothing
        )

    def replace_hyperparameters(self, values: Hyperparameters) -> Self:
        return replace(
            self,
            learning_rate=values.learning_rate,
            recipe=replace(self.recipe, weight_decay=values.weight_decay, label_smoothing=values.label_smoothing),
            noise=replace(self.noise, dropout=values.dropout, inputs=values.input_noise),
        )

    def select_snapshot(self, index: int) -> Self:
        """Return the configuration that reproduces the weights of `snapshot_epochs[index]` alone."""
        if not self.epoch_candidates:
            return self
        recipe = self.recipe
        if self.denoising == "layerwise":
            recipe = replace(recipe, pretrain_epochs=recipe.pretrain_epochs or self.epochs)
        epochs = self.snapshot_epochs[index]
        return replace(self, epochs=epochs, epoch_candidates=(), schedule_epochs=self.epochs, recipe=recipe)

    def describe_network(self) -> str:
        layers = "" if self.encoder == "custom" else f" {'-'.join(map(str, self.hidden_layer_sizes))}"
        denoising = f", {self.denoising} denoising" if self.denoising else ""
        return f"{self.encoder}{layers}{denoising}, {'up to ' * bool(self.epoch_candidates)}{self.epochs} epochs"

    def get_encoder_config(self) -> Self:
        """Return the configuration of a shared encoder: one network, without any diversity method."""
        return replace(
            self, n_members=1, split_code=False, bootstrap=None, switch_rate=0.0, emphasis=None, share_encoder=None
        )

    def get_head_config(self, feature_count: int) -> Self:
        """Return the configuration of the heads on a shared encoder with `feature_count` outputs."""
        assert self.share_encoder is not None
        return replace(
            self,
            input_shape=(feature_count,),
            input_range=None,
            encoder="dense",
            hidden_layer_sizes=(self.share_encoder.units,),
            epochs=self.share_encoder.epochs or self.epochs,
            learning_rate=self.share_encoder.learning_rate,
            batch_size=min(self.batch_size * 2, 256),
            denoising=None,
            recipe=Recipe(folds=self.recipe.folds, precision=self.recipe.precision),
            noise=Noise(),
            distortion=None,
            share_encoder=None,
        )
