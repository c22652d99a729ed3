"""The choice, for images, between a pretrained backbone and networks that train from scratch."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from deepjury.config.defaults import NETWORK_PARAMETERS, has_network_parameters, is_auto
from deepjury.io.images import limit_default_shape, may_be_photographs
from deepjury.preprocessing.image_cells import ImageCell, is_image_list, parse_image_column, stack_images
from deepjury.preprocessing.inputs import Data
from deepjury.preprocessing.labels import as_labels
from deepjury.preprocessing.photos import PhotoSchema, measure_image_shape
from deepjury.preprocessing.pixels import resolve_image_shape
from deepjury.rng import make_rng

#: These describe how a network trains on pixels. The other network parameters apply to any features.
SCRATCH_PARAMETERS = (
    *("encoder", "hidden_layer_sizes", "denoising", "distortion", "share_encoder"),
    *("recipe", "noise", "epochs", "batch_size", "learning_rate", "network_groups"),
)
MAX_AMBIGUOUS_SIDE, COLOUR_SAMPLE_SIZE = 64, 32
FIRST_TRIAL_ROWS, SECOND_TRIAL_ROWS, MIN_TRIAL_ROWS_PER_CLASS = 300, 1500, 5
MAX_DECISIVE_ERROR_RATIO = 0.15  # of the error of always predicting the most frequent class

ErrorEstimator = Callable[[Mapping[str, Any], Data, pd.Series], float]
"""Takes estimator parameters, rows and labels, and returns the out-of-fold error."""


def requests_backbone(parameters: Mapping[str, Any]) -> bool:
    encoder = parameters["encoder"]
    return encoder == "pretrained" or (is_auto(encoder) and not is_auto(parameters["backbone"]))


def requests_scratch_training(parameters: Mapping[str, Any]) -> bool:
    """The result applies unless `requests_backbone` is true."""
    settings = NETWORK_PARAMETERS | {name: parameters[name] for name in SCRATCH_PARAMETERS}
    return parameters["image_shape"] is not None or has_network_parameters(settings)


def resolve_image_input(
    parameters: Mapping[str, Any], X: Data, y: Any, estimate_error: ErrorEstimator
) -> tuple[Data, PhotoSchema | None]:
    """Return `X` and its schema for a backbone, or else None and any list of images as an array of pixels."""
    is_list, image_shape = is_image_list(X), parameters["image_shape"]
    has_images = is_list or X.ndim > 2
    if requests_backbone(parameters):
        return X, PhotoSchema.from_images(X, image_shape) if has_images or image_shape is not None else None
    if has_images and not requests_scratch_training(parameters) and _prefers_backbone(parameters, X, y, estimate_error):
        return X, PhotoSchema.from_images(X, None)
    if not is_list:
        return X, None
    assert isinstance(X, pd.DataFrame)
    shape = limit_default_shape(measure_image_shape(X))
    if image_shape is not None:
        shape = (*resolve_image_shape(image_shape)[: np.size(image_shape)], shape[2])[:3]  # type: ignore[assignment]
    return stack_images(X.iloc[:, 0], shape), None


def get_head_parameters(parameters: Mapping[str, Any], has_content: bool, has_images: bool) -> Mapping[str, Any]:
    """Return the parameters of the members, whose inputs are a backbone's features if there is one."""
    is_pretrained = parameters["encoder"] == "pretrained"
    if is_pretrained and not has_content:
        raise ValueError("encoder='pretrained' needs images or text; for flat rows of pixels, set image_shape")
    if not has_images and not is_auto(parameters["backbone"]):
        warnings.warn("backbone has no effect, because no images are encoded by a pretrained model", stacklevel=2)
    overrides: dict[str, Any] = {"encoder": "auto"} if is_pretrained else {}
    if has_images and parameters["network_groups"] is not None:
        warnings.warn("network_groups has no effect, because a frozen backbone embeds the images", stacklevel=2)
        overrides["network_groups"] = None
    if has_images and not is_auto(parameters["distortion"]):
        if parameters["distortion"] is not None:
            warnings.warn("distortion has no effect, because a frozen backbone embeds each image once", stacklevel=2)
        overrides["distortion"] = "auto"
    return {**parameters, **overrides}


def _prefers_backbone(parameters: Mapping[str, Any], X: Data, y: Any, estimate_error: ErrorEstimator) -> bool:
    """Large colour images get the backbone. Small or grey ones may be symbols or textures, so they are tried."""
    height, width, channel_count = measure_image_shape(X)
    if X.ndim > 4 or not may_be_photographs((height, width, channel_count)):
        return False
    has_colour = channel_count == 3 and _has_colour(X)
    if not (has_colour or may_be_photographs((height, width, 1))):
        return False
    if (has_colour and max(height, width) > MAX_AMBIGUOUS_SIDE) or parameters["time_limit"]:
        return True
    labels = as_labels(y, len(X)).reset_index(drop=True).dropna()
    labels = labels.iloc[make_rng(0, "encoder-trial").permutation(len(labels))]

    def run_trial(encoder: str, row_count: int) -> float:
        is_required = labels.groupby(labels).cumcount() < MIN_TRIAL_ROWS_PER_CLASS
        sample = labels[is_required | (np.arange(len(labels)) < row_count)]
        return estimate_error({"encoder": encoder}, X.take(sample.index, axis=0), sample)

    baseline_error = 1 - labels.value_counts(normalize=True).max()
    if run_trial("pretrained", FIRST_TRIAL_ROWS) <= MAX_DECISIVE_ERROR_RATIO * baseline_error:
        return True
    return run_trial("pretrained", SECOND_TRIAL_ROWS) <= run_trial("conv", SECOND_TRIAL_ROWS)


def _has_colour(X: Data) -> bool:
    sample = X.take(np.arange(0, len(X), math.ceil(len(X) / COLOUR_SAMPLE_SIZE)), axis=0)
    if isinstance(sample, np.ndarray):
        return bool((sample != sample[..., :1]).any())
    cells: list[ImageCell] = list(parse_image_column(sample.iloc[:, 0]))
    return any(np.ptp(cell.load_pixels(COLOUR_SAMPLE_SIZE), axis=2).any() for cell in cells)
