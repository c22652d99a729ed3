"""The objectives of the training loop. Each maps a batch to one loss per member."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from deepjury.config.network import NetworkConfig
from deepjury.devices import CPU, get_core_count, get_free_memory, use_compute_dtype
from deepjury.nn.decoders import LadderDecoder, TiedDecoder
from deepjury.nn.layers import LinearEnsemble
from deepjury.nn.network import Network
from deepjury.training.dataset import DeviceDataset
from deepjury.training.job import TrainingJob
from deepjury.training.noise import PrecomputedNoise
from deepjury.training.spec import NetworkSpec
from deepjury.training.targets import Targets

PSEUDO_LABEL_SHARPENING = 2
MAX_CACHE_BYTES = 2**28  # for the inputs of one pre-trained layer, in one block


class Objective(nn.Module, ABC):
    """Owns the network and any decoder, so its state dict is all the model state of a checkpoint."""

    def __init__(self, config: NetworkConfig, network: Network, decoder: nn.Module | None) -> None:
        super().__init__()
        self.config, self.network, self.decoder = config, network, decoder

    def get_trainable_parameters(self) -> dict[str, Tensor]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    @contextmanager
    def cache_inputs(self, dataset: DeviceDataset, dtype: torch.dtype) -> Iterator[None]:
        """Hold what is constant during the stage, computed in `dtype`."""
        yield

    @abstractmethod
    def forward(self, x: Tensor, row_indices: Tensor, noise: PrecomputedNoise) -> Tensor:
        """Return (member,) losses for (member, row, ...) noise-free inputs and their (member, row) indices."""


class Pretraining(Objective):
    """One layer learns to reconstruct its clean input from a corrupted copy. The layers below are frozen."""

    def __init__(self, config: NetworkConfig, network: Network, depth: int) -> None:
        layer = network.layers[depth]
        decoder = TiedDecoder(layer) if isinstance(layer, LinearEnsemble) else layer.build_decoder_layer(False)
        super().__init__(config, network, decoder)
        self.depth = depth
        self.has_unit_range = network.layers[depth - 1].activation == "sigmoid" if depth else bool(config.input_range)
        self.cached_inputs: Tensor | None = None

    @contextmanager
    def cache_inputs(self, dataset: DeviceDataset, dtype: torch.dtype) -> Iterator[None]:
        """Run the frozen layers once for each row, unless distortion or batch normalisation varies their outputs."""
        layer, row_count = self.network.layers[self.depth], len(dataset.job.data.labels)
        shape = (layer.member_count, row_count, *layer.input_shape)
        is_constant = not (self.config.distortion or self.config.recipe.normalize)
        if self.depth and is_constant and dataset.device == CPU and _fits_in_cache(dtype.itemsize * math.prod(shape)):
            self.cached_inputs = torch.empty(shape, dtype=dtype)
            with torch.no_grad(), use_compute_dtype(dtype, CPU):
                for indices in torch.arange(row_count).split(dataset.job.batch_size):
                    x = dataset.get_clean_batch(indices.expand(layer.member_count, -1))
                    self.cached_inputs[:, indices] = self.network.compute_features(x, self.depth).to(dtype)
        try:
            yield
        finally:
            self.cached_inputs = None

    def get_trainable_parameters(self) -> dict[str, Tensor]:
        prefixes = (f"network.encoder.{self.depth}.", "decoder.")
        return {name: value for name, value in super().get_trainable_parameters().items() if name.startswith(prefixes)}

    def forward(self, x: Tensor, row_indices: Tensor, noise: PrecomputedNoise) -> Tensor:
        assert self.decoder is not None
        if self.cached_inputs is None:
            with torch.no_grad():
                clean = self.network.compute_features(x, self.depth)
        else:
            clean = self.cached_inputs[torch.arange(len(x))[:, None], row_indices]
        layer = self.network.layers[self.depth]
        corrupted = noise.corrupt_inputs(clean, self.config.noise.kind, self.config.noise.pretraining)
        reconstruction = self.decoder(layer.apply_activation(layer(corrupted))).flatten(2).float()
        clean = clean.flatten(2).float()
        if self.has_unit_range:
            return binary_cross_entropy_with_logits(reconstruction, clean, reduction="none").sum(2).mean(1)
        # The factor 1/8 matches the maximum curvature of the cross-entropy, so the same learning rates are stable.
        return (reconstruction - clean).square().sum(2).mean(1) / 8


class Classification(Objective):
    """The classification loss and, with joint denoising, the reconstruction loss of the clean input.

    Only the first `job.batch_size` rows of a batch have labels. With `noise.consistency`, the noisy
    predictions of the other rows are trained towards their sharpened clean predictions.
    """

    def __init__(self, job: TrainingJob, specs: Sequence[NetworkSpec], network: Network, device: torch.device) -> None:
        config, hyperparameters = job.network_config, job.get_hyperparameters(specs)
        super().__init__(config, network, LadderDecoder(network.layers) if config.denoising == "joint" else None)
        self.targets, self.labelled_count = Targets(config, job.data, specs, device), job.batch_size
        # The job's configuration decides whether noise is read at all, so that no read depends on the block.
        self.input_noise = config.noise.inputs and tuple(values.input_noise for values in hyperparameters)
        self.dropout = config.noise.dropout and tuple(values.dropout for values in hyperparameters)

    def forward(self, x: Tensor, row_indices: Tensor, noise: PrecomputedNoise) -> Tensor:
        settings, perturbed, pseudo_label_logits = self.config.noise, x, None
        uses_pseudo_labels = settings.consistency and self.labelled_count < x.shape[1]
        if settings.adversarial or uses_pseudo_labels:
            clean = x.detach().requires_grad_(bool(settings.adversarial))
            logits = self.network(clean)
            if uses_pseudo_labels:
                pseudo_label_logits = PSEUDO_LABEL_SHARPENING * logits[:, self.labelled_count :].detach()
            if settings.adversarial:
                losses = self._compute_loss(logits, row_indices, pseudo_label_logits)
                perturbed = x + settings.adversarial * compute_adversarial_direction(losses, clean)

        hidden = noise.corrupt_inputs(perturbed, settings.kind, self.input_noise)
        laterals = [hidden]
        for layer in self.network.layers:
            laterals.append(noise.corrupt_inputs(layer(hidden), "gaussian", settings.hidden))
            hidden = noise.apply_dropout(layer.apply_activation(laterals[-1]), self.dropout)
        losses = self._compute_loss(self.network.head(hidden), row_indices, pseudo_label_logits)
        if self.decoder is None:
            return losses
        reconstruction = self.decoder(hidden, laterals[:-1])
        return losses + settings.reconstruction * (reconstruction.flatten(1) - x.flatten(1)).square().mean(1)

    def _compute_loss(self, logits: Tensor, row_indices: Tensor, pseudo_label_logits: Tensor | None) -> Tensor:
        count = self.labelled_count
        if count == row_indices.shape[1]:
            return self.targets.compute_loss(logits, row_indices)
        losses = self.targets.compute_loss(logits[:, :count], row_indices[:, :count])
        if pseudo_label_logits is None:
            return losses
        # An unlabelled row never has more weight than a labelled row.
        weight = self.config.noise.consistency * min(1, pseudo_label_logits.shape[1] / count)
        return losses + weight * self.targets.compute_consistency_loss(logits[:, count:], pseudo_label_logits)


class Distillation(Objective):
    """The cross-entropy with a teacher's probabilities: `job.teacher` for each batch, or `data.soft_labels`."""

    def __init__(self, job: TrainingJob, network: Network, device: torch.device) -> None:
        super().__init__(job.config, network, None)
        self.teacher = job.teacher
        self.soft_labels = torch.tensor([] if job.teacher else job.data.soft_labels, device=device)

    def forward(self, x: Tensor, row_indices: Tensor, noise: PrecomputedNoise) -> Tensor:
        if self.teacher:
            x = mix_inputs(self.config, x, noise)
            probabilities = self.teacher(x.flatten(0, 1)).unflatten(0, x.shape[:2])
        else:
            probabilities = self.soft_labels[row_indices]
        return -(probabilities * self.network(x).float().log_softmax(2)).sum(2).mean(1)


def mix_inputs(config: NetworkConfig, x: Tensor, noise: PrecomputedNoise) -> Tensor:
    """Apply mixup and input noise to (member, row, ...) inputs.

    On its training rows a teacher predicts little more than their labels; its decision boundaries lie between.
    """
    weights = noise.sample_values("uniform", (*x.shape[:2], *[1] * (x.ndim - 2)), dtype=x.dtype).square() / 2
    return noise.corrupt_inputs(x.lerp(x.roll(1, 1), weights), config.noise.kind, config.noise.inputs)


def compute_adversarial_direction(losses: Tensor, x: Tensor) -> Tensor:
    """Return the gradient of `losses` for each row of `x`, scaled to a root mean square of 1."""
    gradient = torch.autograd.grad(losses.sum(), x)[0].flatten(2)
    rms = torch.linalg.vector_norm(gradient, dim=2, keepdim=True) / gradient.shape[2] ** 0.5
    return gradient.div_(rms.clamp_min_(1e-20)).view(x.shape)


def _fits_in_cache(byte_count: int) -> bool:
    return byte_count <= min(MAX_CACHE_BYTES, get_free_memory(CPU) // (2 * get_core_count()))  # each core may hold one
