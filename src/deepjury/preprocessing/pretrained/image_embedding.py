"""The embeddings of photographs."""

import inspect
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from deepjury.devices import CPU, use_compute_dtype
from deepjury.preprocessing.base import LabelledRows
from deepjury.preprocessing.image_cells import ImageCell
from deepjury.preprocessing.pretrained.crops import compute_mirrored_centre, compute_padded_frame
from deepjury.preprocessing.pretrained.embedding import EmbeddingPreprocessor
from deepjury.preprocessing.pretrained.files import IMAGE_CONFIG_FILE
from deepjury.preprocessing.rows import ParsedRows

DEFAULT_SIZE, IMAGENET_MEAN, IMAGENET_STD = 224, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH_SIZES = {"cpu": 4, "cuda": 64}
#: Under a time limit, these fractions of the backbone's resolution are tried in turn.
SIZE_FRACTIONS, MIN_REDUCED_SIZE = (1, 0.75, 0.5, 0.25), 56
LAYER_FRACTIONS = (0.5, 0.75, 1)


class ImageEmbeddingPreprocessor(EmbeddingPreprocessor):
    """Pooled features of several layers for the whole image, optionally averaged with those of its mirrored centre."""

    view = "image_embedding"
    chunk_size = 64
    timing_sample_size = 4

    size: int
    uses_mirrored_centre: bool
    pixel_mean: tuple[float, float, float] = IMAGENET_MEAN
    pixel_std: tuple[float, float, float] = IMAGENET_STD

    @classmethod
    def fit(cls, data: LabelledRows) -> Self:
        assert data.rows.images is not None and data.content
        options, fields = data.content, cls.read_backbone_fields(data.content.backbone, "backbone")
        self = cls(**fields, column_count=data.rows.images.shape[1], size=DEFAULT_SIZE, uses_mirrored_centre=False)
        config = self.backbone.read_json(IMAGE_CONFIG_FILE)
        self.size = _get_input_size(config, self.backbone.load_module().config)
        self.pixel_mean = tuple(config.get("image_mean") or IMAGENET_MEAN)  # type: ignore[assignment]
        self.pixel_std = tuple(config.get("image_std") or IMAGENET_STD)  # type: ignore[assignment]
        self.fit_width(ImageCell.from_array(np.zeros((8, 8, 3), np.uint8)))
        cost_ratio = 0.0
        if options.max_embedding_seconds is not None:
            cost_ratio = self.estimate_seconds(data.rows, options.device) / options.max_embedding_seconds
        self.uses_mirrored_centre = options.compute_budget == "best" and 2 * cost_ratio <= 1
        fraction = next((value for value in SIZE_FRACTIONS if cost_ratio * value**2 <= 1), SIZE_FRACTIONS[-1])
        self.size = max(round(fraction * self.size), min(self.size, MIN_REDUCED_SIZE))
        return self

    def get_cells(self, rows: ParsedRows) -> np.ndarray:
        assert rows.images is not None
        return rows.images

    def get_cache_key(self, cell: ImageCell) -> Hashable:
        return cell.digest, cell.value_range

    def embed_batches(self, cells: Sequence[ImageCell], device: torch.device) -> Iterator[tuple[Sequence[int], Tensor]]:
        """Only one batch of images is decoded at a time."""

        def load_crops(cell: ImageCell) -> Tensor:
            with use_compute_dtype(torch.float32, CPU):
                return self.compute_crops(torch.from_numpy(cell.load_pixels(self.size))[None])

        with ThreadPoolExecutor(thread_count := torch.get_num_threads()) as pool:
            batch_size = max(BATCH_SIZES[device.type], thread_count)
            for start in range(0, len(cells), batch_size):
                crops = torch.cat(list(pool.map(load_crops, cells[start : start + batch_size])))
                yield range(start, start + len(crops)), self.embed_crops(crops.to(device))

    def compute_crops(self, pixels: Tensor) -> Tensor:
        """Return (row, crop, 3, size, size) inputs for (row, height, width, 1 or 3) `pixels` from 0 to 1."""
        images = ((pixels - torch.tensor(self.pixel_mean)) / torch.tensor(self.pixel_std)).permute(0, 3, 1, 2)
        crops = [compute_padded_frame, compute_mirrored_centre][: 1 + self.uses_mirrored_centre]
        return torch.stack([compute_crop(images, self.size) for compute_crop in crops], 1)

    def embed_crops(self, crops: Tensor) -> Tensor:
        module = self.backbone.load_module(crops.device)
        module = getattr(module, "vision_model", module)  # the image tower of a model such as CLIP
        is_resizable = "interpolate_pos_encoding" in inspect.signature(module.forward).parameters
        arguments = {"interpolate_pos_encoding": True} if is_resizable else {}
        output = module(pixel_values=crops.flatten(0, 1), output_hidden_states=True, **arguments)
        features = torch.cat([functional.normalize(values.float()) for values in _pool_layers(output)], 1)
        return features.unflatten(0, (-1, crops.shape[1])).mean(1)

    def compute_view(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return self.standardize_embeddings(self.embed_crops(self.compute_crops(numbers)))


def _pool_layers(output: Any) -> list[Tensor]:
    """Return (image, feature) blocks: of a transformer the class token and the mean patch, else the mean map."""
    layers = [*output.hidden_states[:-1], output.last_hidden_state]
    selected = [layers[int(fraction * (len(layers) - 1))] for fraction in LAYER_FRACTIONS]
    if selected[0].ndim == 4:
        return [layer.mean((2, 3)) for layer in selected]
    return [pooled for layer in selected for pooled in (layer[:, 0], layer[:, 1:].mean(1))]


def _get_input_size(image_config: dict[str, Any], model_config: Any) -> int:
    """Return the side of the square images on which the backbone is evaluated."""
    size = image_config.get("crop_size") or image_config.get("size")
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge")
    return int(np.min(size or min(np.min(getattr(model_config, "image_size", DEFAULT_SIZE)), DEFAULT_SIZE)))
