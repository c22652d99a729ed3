"""The training loop."""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial

import torch

from deepjury.devices import move_to_device, seed_global_rng
from deepjury.progress import ProgressCallback
from deepjury.training.averaging import WeightAverage
from deepjury.training.cuda_graph import CUDAGraphStep, should_use_cuda_graph
from deepjury.training.dataset import DeviceDataset
from deepjury.training.objectives import Objective
from deepjury.training.optimizer import Optimizer
from deepjury.training.sampler import BatchSampler
from deepjury.training.schedule import ProgressTracker
from deepjury.training.step import run_step

DIVERGENCE_FACTOR = 1000  # the maximum ratio of an epoch's mean loss to the loss of the first step
FLUSH_INTERVAL, SYNCHRONIZE_INTERVAL = 128, 32  # steps


class DivergenceError(ValueError):
    """A member's loss diverged. The fit stops, so that the member cannot corrupt the predictions."""


@dataclass(frozen=True)
class Stage:
    """One run of the training loop: the pre-training of a layer, or the training of the classifier."""

    objective: Objective
    sampler: BatchSampler
    epochs: int
    schedule_epochs: int
    learning_rates: list[float]
    """The peak learning rate of each member."""


def train_stage(
    stage: Stage,
    dataset: DeviceDataset,
    optimizer: Optimizer,
    average: WeightAverage | None,
    dtype: torch.dtype,
    first_epoch: int,
    seconds: float,
    report_progress: ProgressCallback,
) -> Iterator[int]:
    """Train a block for at most `seconds`. After each epoch, yield the completed epochs of the schedule."""
    device, steps_per_epoch = dataset.device, stage.sampler.steps_per_epoch
    step_count, progress = first_epoch * steps_per_epoch, 0.0
    tracker = ProgressTracker(step_count, stage.epochs * steps_per_epoch, seconds)
    eager_step = partial(run_step, stage.objective, optimizer, dataset, dtype)
    use_graph = should_use_cuda_graph(stage.objective.config, device, tracker.step_count - step_count)
    loss_threshold, batches = torch.zeros(0), stage.sampler.sample_epoch(first_epoch)
    with (
        # A time limit may allow less than the one pass over the rows that fills the cache.
        nullcontext() if tracker.is_timed else stage.objective.cache_inputs(dataset, dtype),
        closing(CUDAGraphStep(eager_step, device)) if use_graph else nullcontext(eager_step) as step,
    ):
        for epoch in range(first_epoch, stage.epochs):
            dataset.start_epoch(epoch, max(progress, (epoch + 0.5) / stage.schedule_epochs))
            total_loss = torch.zeros(len(stage.learning_rates), device=device)
            device_batches = [move_to_device(part, device) for part in batches]
            with seed_global_rng(stage.sampler.get_module_seed(epoch), device):
                for row_indices, noise_offsets in zip(*device_batches, strict=True):
                    progress = tracker.advance_step() / (stage.schedule_epochs * steps_per_epoch)
                    dataset.set_progress(progress)
                    optimizer.set_progress(progress)
                    total_loss += step(row_indices, noise_offsets)
                    step_count += 1
                    if not len(loss_threshold):
                        loss_threshold = DIVERGENCE_FACTOR * (total_loss + 1)
                    if average:
                        average.update_average(step_count)
                    if step_count % FLUSH_INTERVAL == 0:
                        optimizer.flush_subnormals()
                    if use_graph and tracker.is_timed and step_count % SYNCHRONIZE_INTERVAL == 0:
                        torch.cuda.synchronize(device)  # replayed steps queue far ahead of the clock
                    report_progress(min(1.0, tracker.position / tracker.step_count))
                    if tracker.is_finished:
                        break
            if not tracker.is_finished:  # before the synchronisation below, while a GPU is still busy
                batches = stage.sampler.sample_epoch(epoch + 1)
            mean_loss = total_loss / (step_count - epoch * steps_per_epoch)
            if not (mean_loss < loss_threshold).all():  # also false for NaN
                raise DivergenceError(
                    f"training diverged in epoch {epoch + 1} (loss {float(mean_loss.max()):.3g}); "
                    f"lower learning_rate, which is {max(stage.learning_rates):g}"
                )
            yield min(stage.epochs, int(tracker.position // steps_per_epoch))
            if tracker.is_finished:
                return
