"""Training of any number of networks, as a workload of blocks."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from deepjury.devices import resolve_compute_dtype
from deepjury.execution.capacity import check_memory, get_max_block_size, get_worker_thread_count
from deepjury.execution.executor import Executor, Workload
from deepjury.execution.timing import estimate_finalization_seconds
from deepjury.nn.custom import CustomEncoder
from deepjury.nn.stacked_model import StackedModel, slice_state_dict
from deepjury.training.block import allocate_snapshots, train_block
from deepjury.training.job import TrainingJob
from deepjury.training.spec import NetworkSpec


def train_networks(
    job: TrainingJob,
    member_specs: Sequence[NetworkSpec],
    executor: Executor,
    title: str,
    min_member_count: int | None = None,
) -> list[StackedModel]:
    """Return the trained networks at each snapshot epoch.

    Under a time limit, the members after the first `min_member_count` may be dropped.
    """
    device, backend, per_member = executor.device, executor.backend, job.config.networks_per_member
    specs = [spec for member_spec in member_specs for spec in member_spec.expand_dichotomies(job.config)]
    max_threads = get_worker_thread_count(job, device, len(specs))
    worker_count = backend.get_worker_count(max_threads)
    block_size = get_max_block_size(job, device, min(worker_count, torch.get_num_threads()))
    block_size = min(block_size, math.ceil(len(specs) / worker_count))
    shares_memory = backend.is_local and device.type == "cpu"
    check_memory(job, len(specs), block_size * (worker_count if shares_memory else 1), device)
    workload = Workload(
        title,
        train_block,
        job,
        specs,
        checkpoint_key=executor.checkpoint_directory and _make_checkpoint_key(job, device),
        max_block_size=block_size,
        max_threads=max_threads,
        min_item_count=min_member_count and min_member_count * per_member,
        items_per_member=per_member,
        reserved_seconds_per_item=estimate_finalization_seconds(job, device) if executor.time_limit else 0.0,
    )
    # Results are copied here as they complete. Concatenating them at the end would double the peak memory.
    snapshots, missing = allocate_snapshots(job, len(specs)), set(range(len(specs) + 1))
    for index, result in executor.run_workload(workload):
        missing.remove(index)
        for name, destination in snapshots.items():
            destination[:, index] = result[name]
    if (trained_count := min(missing) // per_member * per_member) < len(specs):
        snapshots = {name: value[:, :trained_count].clone() for name, value in snapshots.items()}
    config = job.network_config
    return [
        StackedModel(config.select_snapshot(index), slice_state_dict(snapshots, index), job.factory)
        for index in range(len(config.snapshot_epochs))
    ]


def _make_checkpoint_key(job: TrainingJob, device: torch.device) -> tuple[object, ...]:
    module = job.factory and CustomEncoder(1, job.config.input_shape, job.factory).compute_fingerprint()
    encoder = job.encoder and [value.numpy() for _, value in sorted(job.encoder.weights.items())]
    config = repr(replace(job.config, n_members=1))  # a larger ensemble starts with the members of a smaller one
    data = [part and vars(replace(part)) for part in (job.data, job.validation_data)]  # without cached values
    return (config, data, job.splits, module, encoder, str(resolve_compute_dtype(job.config.recipe.precision, device)))
