"""Estimates of training time, from timing a few steps."""

import contextlib
import math
import time
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from deepjury.execution.capacity import check_memory, get_max_block_size, get_worker_thread_count
from deepjury.execution.threads import run_in_threads
from deepjury.nn.stacked_model import StackedModel, allocate_state_dict
from deepjury.progress import ProgressCallback, ignore_progress
from deepjury.training.block import get_statistics_row_count, train_block
from deepjury.training.context import TaskContext
from deepjury.training.job import TrainingJob
from deepjury.training.spec import NetworkSpec

PROBE_SECONDS = 0.3


def build_zero_model(job: TrainingJob) -> StackedModel:
    """Return one network of the job with all weights 0."""
    weights = allocate_state_dict(job.network_config, 1, job.factory)
    return StackedModel(job.network_config, {name: value.zero_() for name, value in weights.items()}, job.factory)


def measure_row_seconds(model: StackedModel, device: torch.device) -> float:
    """Return the inference time of one network for one row."""
    x = torch.zeros(min(128, max(2, model.get_batch_size(device))), *model.config.input_shape, device=device)
    model.compute_logits(x, range(1))
    start_time = time.monotonic()
    model.compute_logits(x, range(1)).cpu()
    return (time.monotonic() - start_time) / len(x)


def estimate_finalization_seconds(job: TrainingJob, device: torch.device) -> float:
    """Return a network's time outside the training loop: batch normalisation and out-of-fold inference."""
    model = build_zero_model(job)
    row_count = len(job.splits.get_validation_indices(1, job.data.labelled_indices))
    row_count += get_statistics_row_count(job, model.max_width)
    return row_count * len(job.network_config.snapshot_epochs) * measure_row_seconds(model, device)


def estimate_training_seconds(job: TrainingJob, member_count: int, device: torch.device) -> float:
    """Return the time that `member_count` members take in one process."""
    config, network_count = job.network_config, member_count * job.config.networks_per_member
    thread_count = get_worker_thread_count(job, device, network_count)
    block_size = min(math.ceil(network_count / thread_count), get_max_block_size(job, device, thread_count))
    check_memory(job, network_count, block_size * thread_count, device)
    # Only the last stage is timed. The pre-training of three layers costs about twice as much per epoch.
    is_layerwise = config.denoising == "layerwise"
    probe_config = replace(job.config, denoising=None) if is_layerwise else job.config
    probe_config = replace(probe_config, recipe=replace(probe_config.recipe, patience=None))
    specs = [spec for index in range(block_size) for spec in NetworkSpec(index).expand_dichotomies(config)]
    probe = partial(_measure_step_seconds, replace(job, config=probe_config), specs[:block_size], device)
    step_seconds = max(run_in_threads([probe] * thread_count, thread_count, ignore_progress))
    epochs = config.epochs + 2 * (config.recipe.pretrain_epochs or config.epochs) * is_layerwise
    step_count = epochs * math.ceil(job.epoch_size / job.batch_size)
    return network_count / (block_size * thread_count) * step_count * step_seconds


def _measure_step_seconds(
    job: TrainingJob, specs: list[NetworkSpec], device: torch.device, report_progress: ProgressCallback
) -> float:
    timestamps = [time.monotonic()]

    def record_step(fraction: float) -> None:
        report_progress(fraction)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        timestamps.append(time.monotonic())
        if len(timestamps) > 4 and timestamps[-1] - timestamps[1] > PROBE_SECONDS:
            raise TimeoutError

    with contextlib.suppress(TimeoutError):
        train_block(job, specs, TaskContext(device, report_progress=record_step))
    return float(np.median(np.diff(timestamps)))
