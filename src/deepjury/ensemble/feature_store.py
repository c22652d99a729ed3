"""The views of the rows of one fit, each fitted and computed once, when a group first needs it."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from deepjury.ensemble.embedding import embed_training_rows
from deepjury.execution.executor import Executor
from deepjury.preprocessing.base import LabelledRows, Preprocessor
from deepjury.preprocessing.pretrained.embedding import EmbeddingPreprocessor
from deepjury.preprocessing.registry import NETWORK_VIEWS, PREPROCESSOR_TYPES
from deepjury.preprocessing.rows import Matrix, ParsedRows, concatenate
from deepjury.splitting import Splits
from deepjury.training.data import TrainingData


class FeatureStore:
    def __init__(self, data: LabelledRows, preprocessors: dict[str, Preprocessor] | None = None) -> None:
        self.data, self.preprocessors = data, dict(preprocessors or {})
        self._matrices: dict[str, Matrix] = {}

    def get_preprocessor(self, view: str) -> Preprocessor:
        if view not in self.preprocessors:
            self.preprocessors[view] = PREPROCESSOR_TYPES[view].fit(self.data)
        return self.preprocessors[view]

    def select_views(self, *views: str) -> tuple[str, ...]:
        """Return those of `views` that have features for this data."""
        return tuple(view for view in views if math.prod(self.get_preprocessor(view).shape))

    @cached_property
    def network_views(self) -> tuple[str, ...]:
        """The dense, label-independent views that together cover all columns."""
        if not self.data.rows.has_content:
            return (NETWORK_VIEWS[self.data.schema.kind],)
        has_ngrams = self.data.rows.texts is not None and "text_embedding" not in self.embedding_views
        return self.select_views("scaled", *self.embedding_views, *["projected_ngrams"] * has_ngrams)

    @cached_property
    def embedding_views(self) -> tuple[str, ...]:
        """The views of pretrained backbones. Text has none if embedding it would not fit in the time limit."""
        rows, options, views = self.data.rows, self.data.content, []
        if options is None:
            return tuple(view for view in ("image_embedding", "text_embedding") if view in self.preprocessors)
        if rows.images is not None:
            views.append("image_embedding")
        if rows.texts is not None and options.text_backbone:
            views.append("text_embedding")
            max_seconds = options.max_embedding_seconds
            if max_seconds and self.estimate_embedding_seconds(views, options.device) > max_seconds:
                views.pop()
        return tuple(views)

    def describe_backbones(self) -> list[str]:
        return [p.describe() for p in self._get_pending_embeddings(self.embedding_views)]

    def estimate_embedding_seconds(self, views: Sequence[str], device: torch.device) -> float:
        return sum(p.estimate_seconds(self.data.rows, device) for p in self._get_pending_embeddings(views))

    def compute_embeddings(self, views: Sequence[str], executor: Executor) -> None:
        for preprocessor in self._get_pending_embeddings(views):
            self._matrices[preprocessor.view] = embed_training_rows(preprocessor, self.data, executor)

    def fill_placeholder_embeddings(self, views: Sequence[str]) -> None:
        """Substitute random values for the embeddings, which is enough to time the groups."""
        for preprocessor in self._get_pending_embeddings(views):
            values = np.random.default_rng(0).standard_normal((len(self.data.rows), *preprocessor.shape), np.float32)
            preprocessor.fit_standardization(values)
            self._matrices[preprocessor.view] = values

    def _get_pending_embeddings(self, views: Sequence[str]) -> list[EmbeddingPreprocessor]:
        preprocessors = [self.get_preprocessor(view) for view in views if view not in self._matrices]
        return [preprocessor for preprocessor in preprocessors if isinstance(preprocessor, EmbeddingPreprocessor)]

    def get_input_shape(self, views: Sequence[str]) -> tuple[int, ...]:
        shapes = [self.get_preprocessor(view).shape for view in views]
        return shapes[0] if len(shapes) == 1 else (sum(shape[0] for shape in shapes),)

    def get_training_data(self, views: Sequence[str], splits: Splits) -> TrainingData:
        """Return the concatenated views. Those that read labels must be last in `views`."""
        shared: list[Matrix] = []
        per_fold: list[Matrix] = []
        for view in views:
            preprocessor = self.get_preprocessor(view)
            if view not in self._matrices and preprocessor.reads_labels:
                self._matrices[view] = preprocessor.transform_folds(self.data, splits)
            elif view not in self._matrices:
                self._matrices[view] = preprocessor.transform(self.data.rows)
            (per_fold if preprocessor.reads_labels else shared).append(self._matrices[view])
        fold_inputs = concatenate(per_fold, 2) if per_fold else None
        return TrainingData(concatenate(shared, 1), self.data.labels, self.data.weights, fold_inputs)

    def get_validation_data(self, views: Sequence[str], rows: ParsedRows, labels: np.ndarray) -> TrainingData:
        inputs = concatenate([self.get_preprocessor(view).transform(rows) for view in views], 1)
        return TrainingData(inputs, labels, np.ones(len(labels), np.float32))
