"""The inputs of a job, kept on the device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from deepjury.nn.stacked_model import normalize_inputs
from deepjury.rng import make_rng
from deepjury.training.augmentation import Distorter
from deepjury.training.job import TrainingJob
from deepjury.training.noise import MAX_NOISE_OFFSET, PrecomputedNoise
from deepjury.training.spec import NetworkSpec


class DeviceDataset:
    """Holds the rows in their stored dtype, and converts them to network inputs one batch at a time."""

    def __init__(
        self, job: TrainingJob, specs: Sequence[NetworkSpec], noise: PrecomputedNoise, device: torch.device
    ) -> None:
        self.job, self.noise, self.device = job, noise, device
        self._inputs = _to_device(job.data.inputs, device)
        self._fold_inputs = None if job.data.fold_inputs is None else _to_device(job.data.fold_inputs, device)
        self._fold_indices = torch.tensor([[job.splits.get_fold_index(s.member_index)] for s in specs], device=device)
        self._distorter = None
        if job.config.distortion:
            height, width, _ = job.config.input_shape
            self._distorter = Distorter(job.config.distortion, height, width, device)

    def set_progress(self, progress: float) -> None:
        if self._distorter:
            self._distorter.set_progress(progress)

    def start_epoch(self, epoch: int, progress: float) -> None:
        """With a shared encoder, distort and encode every row once for all the heads of the block."""
        encoder = self.job.encoder
        if encoder and self._distorter:
            self._distorter.set_progress(progress)
            rng, features = make_rng(self.job.config.seed, "views", epoch), []
            for x in encoder.iterate_batches(self.job.data.inputs, self.device):
                self.noise.set_offsets(torch.tensor(rng.integers(MAX_NOISE_OFFSET, size=1), device=self.device))
                features.append(encoder.compute_features(self._distorter(x[None], self.noise)[0]))
            # Once it holds features, the tensor keeps its address, which a CUDA graph has recorded.
            is_encoded = self._inputs.shape[1:] == features[0].shape[1:]
            self._inputs = torch.cat(features, out=self._inputs if is_encoded else None)

    def get_clean_batch(self, row_indices: Tensor) -> Tensor:
        """Return (member, row, ...) inputs for (member, row) indices."""
        inputs = normalize_inputs(self._inputs.index_select(0, row_indices.flatten()), self.job.network_config)
        inputs = inputs.unflatten(0, row_indices.shape)
        if self._fold_inputs is None:
            return inputs
        return torch.cat([inputs, self._fold_inputs[self._fold_indices, row_indices]], 2)

    def get_augmented_batch(self, row_indices: Tensor) -> Tensor:
        x = self.get_clean_batch(row_indices)
        return self._distorter(x, self.noise) if self._distorter and not self.job.encoder else x


def _to_device(values: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(np.require(values, requirements=["C", "W"])).to(device)
