"""The base of the views that a frozen backbone computes."""

import time
from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from deepjury.devices import CPU, resolve_compute_dtype, retain_heap_pages, use_compute_dtype
from deepjury.preprocessing.base import Preprocessor
from deepjury.preprocessing.pretrained.backbone import Backbone, compute_files_digest
from deepjury.preprocessing.pretrained.cache import EMBEDDING_CACHE
from deepjury.preprocessing.pretrained.files import BackboneParameter, read_backbone_files
from deepjury.preprocessing.rows import Matrix, ParsedRows

FILE_PREFIX = "files."
MAX_STATISTICS_ROWS, VARIANCE_FLOOR = 2048, 0.01


class EmbeddingPreprocessor(Preprocessor):
    """Its tensors are the backbone's original files and, after `fit_standardization`, `mean` and `scale`."""

    chunk_size: ClassVar[int]
    """The rows between two checkpoints and progress updates."""
    timing_sample_size: ClassVar[int]

    backbone_name: str
    digest: str
    column_count: int
    width: int = 0
    """The features of one cell."""

    @staticmethod
    def read_backbone_fields(source: str, parameter: BackboneParameter) -> dict[str, Any]:
        files = read_backbone_files(source, parameter)
        tensors = {FILE_PREFIX + name: content for name, content in files.items()}
        return {"backbone_name": source, "digest": compute_files_digest(files), "tensors": tensors}

    @property
    def backbone(self) -> Backbone:
        files = {name.removeprefix(FILE_PREFIX): v for name, v in self.tensors.items() if name.startswith(FILE_PREFIX)}
        return Backbone(self.digest, self.backbone_name, files)

    @property
    def shape(self) -> tuple[int]:
        return (self.column_count * self.width,)

    def describe(self) -> str:
        return f"{self.view.replace('_', ' ')}: {self.backbone_name}"

    @abstractmethod
    def get_cells(self, rows: ParsedRows) -> np.ndarray:
        """Return the (row, column) hashable inputs of the backbone. Equal cells are embedded once."""

    @abstractmethod
    def embed_batches(self, cells: Sequence[Any], device: torch.device) -> Iterator[tuple[Sequence[int], Tensor]]:
        """Yield the indices in `cells` and the (cell, width) embeddings of each batch."""

    def get_cache_key(self, cell: Any) -> Hashable:
        return cell

    def fit_width(self, example_cell: Any) -> None:
        """Set `width` from one forward pass, which also shows whether the backbone suits this kind of input."""
        self.backbone.load_module()
        try:
            [(_, embeddings)] = self.embed_batches([example_cell], CPU)
        except (TypeError, ValueError, AttributeError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise ValueError(f"the backbone {self.backbone_name!r} cannot compute a {self.view}: {cause}") from error
        self.width = embeddings.shape[1]

    def embed_rows(self, rows: ParsedRows, device: torch.device, precision: str = "float32") -> np.ndarray:
        """Return (row, feature) embeddings, not standardized."""
        cells, dtype = self.get_cells(rows).ravel(), resolve_compute_dtype(precision, device)
        settings = self.model_dump_json(exclude={"backbone_name", "column_count"}), device.type, dtype
        embeddings, pending = np.empty((len(cells), self.width), np.float32), dict[Hashable, list[int]]()
        for index, cell in enumerate(cells):
            if (cached := EMBEDDING_CACHE.get_embedding(key := (settings, self.get_cache_key(cell)))) is None:
                pending.setdefault(key, []).append(index)
            else:
                embeddings[index] = cached
        keys = list(pending)
        retain_heap_pages()
        with use_compute_dtype(dtype, device):
            for indices, batch in self.embed_batches([cells[pending[key][0]] for key in keys], device):
                for index, embedding in zip(indices, batch.float().cpu().numpy(), strict=True):
                    embeddings[pending[keys[index]]] = embedding
                    EMBEDDING_CACHE.add_embedding(keys[index], embedding)
        return embeddings.reshape(len(rows), -1)

    def estimate_seconds(self, rows: ParsedRows, device: torch.device) -> float:
        """Return the time of embedding `rows` for training, extrapolated from a sample."""
        cells, dtype = self.get_cells(rows).ravel(), resolve_compute_dtype("auto", device)
        sample = list(cells[:: -(-len(cells) // self.timing_sample_size)])
        with use_compute_dtype(dtype, device):
            list(self.embed_batches(sample[:1], device))  # loads the module, and casts its weights
            start_time = time.monotonic()
            for _, batch in self.embed_batches(sample, device):
                batch.cpu()
        return (time.monotonic() - start_time) * len(cells) / len(sample)

    def fit_standardization(self, embeddings: np.ndarray) -> None:
        """Layers differ widely in variance, so each feature is scaled, unless it is almost constant."""
        if "mean" in self.tensors:  # a warm start shares the preprocessor of the fitted model
            return
        variances = embeddings[:: -(-len(embeddings) // MAX_STATISTICS_ROWS)].var(0)
        scale = 1 / np.sqrt(variances + VARIANCE_FLOOR * variances.mean() + 1e-8)
        self.tensors |= {"mean": torch.from_numpy(embeddings.mean(0)), "scale": torch.from_numpy(scale)}

    def standardize_embeddings(self, embeddings: Tensor) -> Tensor:
        return embeddings.sub_(self.tensors["mean"]).mul_(self.tensors["scale"])

    def transform(self, rows: ParsedRows) -> Matrix:
        return self.transform_on_device(rows, CPU)

    def transform_on_device(self, rows: ParsedRows, device: torch.device) -> Matrix:
        return self.standardize_embeddings(torch.from_numpy(self.embed_rows(rows, device))).numpy()
