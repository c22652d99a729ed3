"""Embedding of the training rows, with a progress bar and checkpoints."""

import joblib
import numpy as np
import torch

from deepjury.execution.checkpoints import Checkpoints
from deepjury.execution.executor import Executor
from deepjury.io.limits import check_free_memory
from deepjury.preprocessing.base import LabelledRows
from deepjury.preprocessing.pretrained.embedding import EmbeddingPreprocessor
from deepjury.progress import open_progress_bar


def embed_training_rows(preprocessor: EmbeddingPreprocessor, data: LabelledRows, executor: Executor) -> np.ndarray:
    """Return the standardized (row, feature) view. The first call also fits the standardization."""
    rows, chunk_size = data.rows, preprocessor.chunk_size
    check_free_memory(4 * len(rows) * preprocessor.shape[0], "the embeddings")
    embeddings = np.empty((len(rows), *preprocessor.shape), np.float32)
    starts, checkpoints = range(0, len(rows), chunk_size), None
    pending_starts = dict.fromkeys(starts)
    if executor.checkpoint_directory:
        digest = joblib.hash((preprocessor.view, preprocessor.model_dump_json(), rows.compute_hashes()))
        checkpoints = Checkpoints(executor.checkpoint_directory, str(digest))
        for index, result in checkpoints.read_results(starts):
            embeddings[starts[index] : starts[index] + chunk_size] = result["embeddings"].numpy()
            del pending_starts[starts[index]]
    with open_progress_bar(preprocessor.view.replace("_", " ").capitalize(), executor.verbose) as report_progress:
        for index, start in enumerate(pending_starts):
            chunk = preprocessor.embed_rows(rows[start : start + chunk_size], executor.device, "auto")
            embeddings[start : start + chunk_size] = chunk
            if checkpoints:
                checkpoints.write_results([start], [{"embeddings": torch.from_numpy(chunk)}])
            report_progress((index + 1) / len(pending_starts))
    preprocessor.fit_standardization(embeddings if data.fit_mask.all() else embeddings[data.fit_mask])
    return preprocessor.standardize_embeddings(torch.from_numpy(embeddings)).numpy()
