"""The image grids in the report of an image model."""

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor

from deepjury.config.network import NetworkConfig
from deepjury.devices import CPU
from deepjury.ensemble.groups.network import NetworkGroup
from deepjury.estimators.classifier import JuryClassifier
from deepjury.evaluation.predictions import Predictions
from deepjury.preprocessing.inputs import Data
from deepjury.preprocessing.pixels import PixelSchema
from deepjury.preprocessing.pretrained.crops import compute_padded_frame
from deepjury.preprocessing.schema import Schema, TableSchema
from deepjury.reports.page import Page, format_label
from deepjury.training.augmentation import Distorter
from deepjury.training.noise import PrecomputedNoise

GRID_ROWS, GRID_COLUMNS = 4, 8
THUMBNAIL_SIZE = 96


def add_image_plots(page: Page, classifier: JuryClassifier, X: Data, predictions: Predictions) -> None:
    """Add the misclassified images and, for the first network group on pixels, its filters and distortions."""
    schema, labels, predicted_indices = classifier.features_, predictions.labels, predictions.predicted_indices
    has_image_column = isinstance(schema, TableSchema) and any(column.kind == "image" for column in schema.columns)
    if len(schema.shape) != 3 and not has_image_column:
        return
    error_indices = predictions.select_confident_errors(GRID_ROWS * GRID_COLUMNS)
    if len(error_indices):
        names = [format_label(name, 6) for name in predictions.class_names]
        captions = [f"{names[labels[index]]} → {names[predicted_indices[index]]}" for index in error_indices]
        with page.add_plot("The most confident errors (true → predicted)") as axes:
            _draw_grid(axes, _select_images(schema, X, error_indices), captions)
    for group in classifier.ensemble_.groups if isinstance(schema, PixelSchema) else ():
        if isinstance(group, NetworkGroup) and group.config.network.input_shape == schema.shape:
            _add_filters(page, group)
            _add_distortions(page, group.config.network, _select_images(schema, X, np.arange(min(GRID_ROWS, len(X)))))
            break


def _add_filters(page: Page, group: NetworkGroup) -> None:
    if (config := group.config.network).encoder == "custom":
        return
    weights = (group.encoder or group.members).weights["encoder.0.weight"][0].movedim(-1, 0)
    filters = weights.reshape(-1, *config.input_shape) if config.encoder == "dense" else weights
    with page.add_plot("First-layer filters of the first network") as axes:
        _draw_grid(axes, 0.5 + filters / (2 * filters.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-12)))


def _add_distortions(page: Page, config: NetworkConfig, originals: Tensor) -> None:
    if not config.distortion:
        return
    noise = PrecomputedNoise(config.seed, CPU, torch.float32)
    noise.set_offsets(torch.zeros(1, dtype=torch.int64))
    distorter = Distorter(config.distortion, config.input_shape[0], config.input_shape[1], CPU)
    samples = distorter(originals.repeat_interleave(GRID_COLUMNS, 0)[None], noise)[0]
    samples[::GRID_COLUMNS] = originals
    with page.add_plot("Distortion samples, with the original on the left") as axes:
        _draw_grid(axes, samples)


def _select_images(schema: Schema, X: Data, row_indices: np.ndarray) -> Tensor:
    """Return (image, height, width, channel) values, with the training range scaled to [0, 1]."""
    if not isinstance(schema, PixelSchema):
        cells = np.asarray(schema.parse_rows(X.take(row_indices, axis=0)).images)[:, 0]
        images = (torch.from_numpy(cell.load_pixels(THUMBNAIL_SIZE)).expand(-1, -1, 3).movedim(2, 0) for cell in cells)
        return torch.stack([1 - compute_padded_frame(1 - image, THUMBNAIL_SIZE) for image in images]).movedim(1, 3)
    low, high = schema.range
    return (torch.tensor(schema.parse_rows(X.take(row_indices, axis=0)).numbers).float() - low) / (high - low)


def _draw_grid(axes: Axes, images: Tensor, captions: list[str] | None = None) -> None:
    """Draw (image, height, width, channel) values in [0, 1]."""
    for index, image in enumerate(images[: GRID_ROWS * GRID_COLUMNS].clamp(0, 1)):
        row, left = divmod(index, GRID_COLUMNS)
        pixels, top = image if image.shape[2] == 3 else image[..., 0], 1.3 * row
        extent = (left, left + 0.92, top + 0.92, top)
        axes.imshow(pixels.numpy(), cmap="gray", vmin=0, vmax=1, interpolation="none", extent=extent)
        if captions:
            axes.text(left + 0.46, top + 0.97, captions[index], ha="center", va="top", size=6)
    axes.set(xlim=(0, GRID_COLUMNS), ylim=(1.3 * GRID_ROWS, 0))
    axes.set_axis_off()
