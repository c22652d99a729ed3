"""Training of one block of networks through all its stages."""

import copy
import time
from collections.abc import Sequence

import numpy as np
import torch

from deepjury.devices import CPU, resolve_compute_dtype, retain_heap_pages
from deepjury.nn.network import Network, reset_parameters
from deepjury.nn.stacked_model import StateDict, add_prefix, allocate_state_dict, slice_state_dict
from deepjury.progress import scale_progress
from deepjury.training.averaging import WeightAverage
from deepjury.training.context import TaskContext
from deepjury.training.dataset import DeviceDataset
from deepjury.training.early_stopping import EarlyStopping
from deepjury.training.job import TrainingJob
from deepjury.training.noise import PrecomputedNoise
from deepjury.training.objectives import Classification, Distillation, Objective, Pretraining, mix_inputs
from deepjury.training.optimizer import Optimizer
from deepjury.training.sampler import BatchSampler, sample_indices
from deepjury.training.spec import NetworkSpec
from deepjury.training.trainer import Stage, train_stage

PRETRAINING_STEP_COST = 0.7  # relative to a step through the whole network


def build_network(job: TrainingJob, specs: Sequence[NetworkSpec], device: torch.device = CPU) -> Network:
    """Initial weights are sampled on the CPU, so that they are the same on every device."""
    with CPU if job.factory else device:
        network = Network(job.network_config, len(specs), job.factory)
    thread_count = 1 if device == CPU else min(len(specs), torch.get_num_threads())
    reset_parameters(network, [spec.make_rng(job.config.seed, "weights") for spec in specs], thread_count)
    return network.to(device)


def allocate_snapshots(job: TrainingJob, network_count: int, device: torch.device | None = None) -> StateDict:
    """Return uninitialised (snapshot, network, ...) weights."""
    shape = (len(job.network_config.snapshot_epochs), network_count)
    weights = allocate_state_dict(job.network_config, shape[0] * shape[1], job.factory, device)
    return {name: value.unflatten(0, shape) for name, value in weights.items()}


def get_statistics_row_count(job: TrainingJob, max_width: int) -> int:
    """Return the number of clean rows from which the final batch normalisation statistics are computed."""
    if not job.network_config.recipe.normalize:
        return 1
    return min(max(2, job.epoch_size + len(job.data.unlabelled_indices)), max(256, 2**22 // max_width))


@torch.enable_grad()
def train_block(job: TrainingJob, specs: Sequence[NetworkSpec], context: TaskContext) -> list[StateDict]:
    """Return each network's (snapshot, ...) weights on the CPU, with one entry for each snapshot epoch."""
    deadline, device, config = context.time_budget.compute_deadline(), context.device, job.network_config
    retain_heap_pages()
    dtype = resolve_compute_dtype(config.recipe.precision, device)
    network = build_network(job, specs, device)
    dataset = DeviceDataset(job, specs, PrecomputedNoise(config.seed, device, dtype), device)
    stages = _build_stages(job, specs, network, device)
    weight_decays = [values.weight_decay for values in job.get_hyperparameters(specs)]
    stage_costs = np.array([stage.epochs * stage.sampler.steps_per_epoch for stage in stages], float)
    stage_costs[:-1] *= PRETRAINING_STEP_COST
    stage_costs /= stage_costs.sum()
    snapshots = allocate_snapshots(job, len(specs), device)
    saved_state = context.state_store.load_state()
    first_stage, first_epoch = map(int, saved_state.pop("position", (0, 0)))

    for index, stage in list(enumerate(stages))[first_stage:]:
        is_last = stage is stages[-1]
        optimizer = Optimizer(
            stage.objective.get_trainable_parameters(), config.recipe, stage.learning_rates, weight_decays, dtype
        )
        state = add_prefix(stage.objective.state_dict(), "model") | add_prefix(optimizer.state_dict(), "optimizer")
        average = early_stopping = None
        if is_last and config.recipe.weight_averaging:
            average = WeightAverage(dict(network.named_parameters()))
            state |= add_prefix(average.values, "average")
        if is_last and config.recipe.patience:
            early_stopping = EarlyStopping(job, specs, slice_state_dict(snapshots, -1), device)
            state |= add_prefix(early_stopping.state_dict(), "early_stopping")
        if is_last and (early_stopping or config.epoch_candidates):
            state |= add_prefix(snapshots, "snapshots")
        for name in list(saved_state):
            state[name].copy_(saved_state.pop(name))

        seconds = max(1e-3, deadline - time.monotonic()) * stage_costs[index] / stage_costs[index:].sum()
        report = scale_progress(context.report_progress, stage_costs[:index].sum(), stage_costs[index])
        previous_epoch = first_epoch if index == first_stage else 0
        for epoch in train_stage(stage, dataset, optimizer, average, dtype, previous_epoch, seconds, report):
            snapshot_indices = [
                i for i, end in enumerate(config.snapshot_epochs) if is_last and previous_epoch < end <= epoch
            ]
            if early_stopping:
                if not early_stopping.update_best_weights(_finalize_network(network, average, dataset, specs)):
                    break
            elif snapshot_indices:
                for name, value in _finalize_network(network, average, dataset, specs).state_dict().items():
                    snapshots[name][snapshot_indices[0] : snapshot_indices[-1] + 1] = value
            if epoch < stage.epochs:
                context.state_store.save_state(state | {"position": torch.tensor([index, epoch])})
            previous_epoch = epoch

    snapshots = {name: value.cpu() for name, value in snapshots.items()}
    return [{name: value[:, index] for name, value in snapshots.items()} for index in range(len(specs))]


def _build_stages(
    job: TrainingJob, specs: Sequence[NetworkSpec], network: Network, device: torch.device
) -> list[Stage]:
    config, stages = job.network_config, []
    learning_rates = [values.learning_rate for values in job.get_hyperparameters(specs)]
    for depth in range(len(network.layers) if config.denoising == "layerwise" else 0):
        sampler = BatchSampler(job, specs, depth + 1, unlabelled="mixed")
        epochs = config.recipe.pretrain_epochs or config.epochs
        layer_rates = list(config.recipe.pretrain_rates[depth : depth + 1]) * len(specs) or learning_rates
        stages.append(Stage(Pretraining(config, network, depth), sampler, epochs, epochs, layer_rates))
    if len(job.data.labelled_indices):  # a DenoisingEncoder has no labels
        objective: Objective
        if job.teacher or job.data.soft_labels is not None:
            objective = Distillation(job, network, device)
        else:
            objective = Classification(job, specs, network, device)
        sampler = BatchSampler(job, specs, 0, unlabelled="appended" if config.denoising == "joint" else None)
        stages.append(Stage(objective, sampler, config.epochs, config.schedule_epochs or config.epochs, learning_rates))
    for index, stage in enumerate(stages):
        if (decoder := stage.objective.decoder) is not None:
            reset_parameters(decoder, [spec.make_rng(config.seed, "decoder", index) for spec in specs])
        stage.objective.to(device)
    return stages


def _finalize_network(
    network: Network, average: WeightAverage | None, dataset: DeviceDataset, specs: Sequence[NetworkSpec]
) -> Network:
    """Return a copy of `network` for inference: with averaged weights, and folded normalisation and gates."""
    job, network = dataset.job, copy.deepcopy(network)
    if average:
        network.load_state_dict(average.values, strict=False)
    row_count = get_statistics_row_count(job, max(network.layer_widths))
    row_indices = [
        sample_indices(
            np.concatenate([job.get_training_indices(spec), job.data.unlabelled_indices]),
            row_count,
            spec.make_rng(job.config.seed, "settle"),
        )
        if row_count > 1
        else [0]
        for spec in specs
    ]
    x = dataset.get_clean_batch(torch.from_numpy(np.stack(row_indices)).to(dataset.device))
    if job.teacher:  # a student matches its teacher only under the statistics of the inputs that it trained on
        noise = PrecomputedNoise(job.config.seed, dataset.device, x.dtype)
        noise.set_offsets(torch.zeros(len(specs), dtype=torch.int64, device=dataset.device))
        x = mix_inputs(job.config, x, noise)
    network.fold_batch_norm(x)
    return network
