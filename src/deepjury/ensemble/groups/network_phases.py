"""The phases before a network group's members train: the shared encoder, the guide and the emphasis search."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from torch import Tensor

from deepjury.diversity.decoding import VoteAggregator, compute_class_scores
from deepjury.diversity.emphasis import EMPHASIS_CANDIDATES
from deepjury.ensemble.calibration import LossTable
from deepjury.ensemble.groups.base import MAX_PREDICTIONS_PER_ROW, FitContext, Guidance
from deepjury.ensemble.out_of_fold import OutOfFoldScores, collect_out_of_fold_scores
from deepjury.execution.capacity import check_memory
from deepjury.execution.cpu_load import avoid_busy_cores
from deepjury.execution.executor import Executor
from deepjury.execution.networks import train_networks
from deepjury.nn.network import Network
from deepjury.nn.stacked_model import StackedModel, normalize_inputs
from deepjury.rng import derive_seed
from deepjury.splitting import EMPTY_FOLD, make_stratified_folds
from deepjury.training.job import TrainingJob
from deepjury.training.spec import NetworkSpec

EmphasisLosses = dict[tuple[float, float], float]


def prepare_job(
    job: TrainingJob, context: FitContext, encoder: StackedModel | None
) -> tuple[TrainingJob, EmphasisLosses | None]:
    """Run the phases that `job.config` needs. Return the members' job, and the result of any emphasis search."""
    config, inputs, guidance, executor = job.config, job.data.inputs, context.guidance, context.executor
    holdout = EMPTY_FOLD
    if job.validation_data is None and (guidance.should_search or config.recipe.patience):
        holdout = job.splits.holdout
        if not len(holdout.validation_indices):
            raise ValueError("there are too few rows to hold some out for validation; pass X_val and y_val")
        job = replace(job, validation_data=job.data.select_rows(holdout.validation_indices))
    if config.share_encoder:
        job = _attach_encoder(job, encoder, executor, holdout is not EMPTY_FOLD)
    elif config.recipe.patience:
        job = replace(job, data=job.data.exclude_rows(holdout.excluded_indices))
    if not (guidance.should_search or config.emphasis):
        return job, None

    trial_config = replace(config, epoch_candidates=())
    trial = replace(job, config=trial_config, data=job.data.exclude_rows(holdout.excluded_indices))
    guide_probabilities, losses = predict_with_guide(trial, inputs, guidance, executor), None
    if guidance.should_search:
        losses = _search_emphasis(
            replace(trial, data=replace(trial.data, guide_probabilities=guide_probabilities)), executor
        )
        config = replace(config, emphasis=min(losses, key=losses.__getitem__))
    return replace(job, config=config, data=replace(job.data, guide_probabilities=guide_probabilities)), losses


def to_member_outputs(model: StackedModel, x: Tensor, members: range) -> Tensor:
    """Return (member, row, output) logits. With `split_code`, a member's networks are concatenated."""
    count = model.config.networks_per_member
    logits = model.compute_logits(x, range(members.start * count, members.stop * count))
    return logits.unflatten(0, (-1, count)).transpose(1, 2).flatten(2)


@avoid_busy_cores()
def predict_members_out_of_fold(model: StackedModel, job: TrainingJob, device: torch.device) -> OutOfFoldScores | None:
    """Return the out-of-fold scores of the members that `job` trained."""
    data, splits, member_count = job.data, job.splits, len(model) // job.config.networks_per_member
    indices = (splits.get_validation_indices(index, data.labelled_indices) for index in range(member_count))
    max_count: float = MAX_PREDICTIONS_PER_ROW * len(data.labelled_indices)
    if job.encoder:
        # Only the holdout rows are new to the encoder. Label switching makes one head's logits too noisy to
        # calibrate on, and heads are cheap, so all of them predict.
        holdout_indices, max_count = splits.holdout.validation_indices, np.inf
        indices = (np.intersect1d(row_indices, holdout_indices) for row_indices in indices)
        if job.encodes_every_epoch and len(holdout_indices):
            features = np.zeros((len(data.labels), job.encoder.feature_count), np.float32)
            features[holdout_indices] = job.encoder.encode_inputs(data.inputs[holdout_indices], device)
            data = replace(data, inputs=features)

    def predict_member(index: int, row_indices: np.ndarray) -> Tensor:
        batches = model.iterate_batches(data.get_inputs(row_indices, splits.get_fold_index(index)), device)
        return torch.cat([to_member_outputs(model, x, range(index, index + 1))[0] for x in batches]).cpu()

    return collect_out_of_fold_scores(predict_member, indices, _get_code(job), max_count)


def predict_with_guide(job: TrainingJob, inputs: np.ndarray, guidance: Guidance, executor: Executor) -> np.ndarray:
    """Return the guide's (row, class) probabilities. `inputs` are the job's rows before any shared encoder."""
    if (fold_count := guidance.fold_count) is None:
        return _fit_and_predict_guide(job, inputs, slice(None), guidance.guide, executor.limit_time(1 / 3))
    data, seed = job.data, derive_seed(job.config.seed, "guide-folds")
    probabilities = np.zeros((len(inputs), job.config.n_classes), np.float32)
    config = replace(job.config, n_members=-(-job.config.n_members // fold_count))  # the same total cost
    folds = make_stratified_folds(np.flatnonzero(data.labels >= 0), data.labels, job.splits.groups, fold_count, seed)
    for index, row_indices in enumerate(folds):
        fold_job = replace(job, config=config, data=data.exclude_rows(row_indices))
        fold_executor = executor.limit_time(1 / (3 * fold_count - index))
        probabilities[row_indices] = _fit_and_predict_guide(
            fold_job, inputs, row_indices, guidance.guide, fold_executor
        )
    return probabilities


def _attach_encoder(
    job: TrainingJob, encoder: StackedModel | None, executor: Executor, validates_on_holdout: bool
) -> TrainingJob:
    """Return the job of the heads, after training their encoder if `encoder` is None."""
    config, data, splits = job.config, job.data, job.splits
    if encoder is None:
        head_config = config.get_head_config(Network.build_on_meta_device(config, 1, job.factory).feature_count)
        check_memory(TrainingJob(head_config, data), config.n_members * config.networks_per_member, 1, executor.device)
        uses_holdout = splits.has_validation_folds or config.bootstrap or validates_on_holdout
        encoder_job = replace(
            job,
            config=config.get_encoder_config(),
            data=data.exclude_rows(splits.holdout.excluded_indices) if uses_holdout else data,
            splits=replace(splits, folds=(EMPTY_FOLD,), bootstrap=None),
        )
        [encoder] = train_networks(encoder_job, [NetworkSpec(0)], executor.limit_time(1 / 2), "Encoder")
    if config.distortion is None:
        data = replace(data, inputs=encoder.encode_inputs(data.inputs, executor.device))
    if splits.has_validation_folds:  # every second head is validated on the encoder's holdout fold
        splits = replace(splits, folds=(EMPTY_FOLD, splits.holdout, EMPTY_FOLD))
    return replace(job, data=data, splits=splits, encoder=encoder, factory=None)


def _fit_and_predict_guide(
    job: TrainingJob, inputs: np.ndarray, row_indices: np.ndarray | slice, guide: Any, executor: Executor
) -> np.ndarray:
    """`guide` is a scikit-learn classifier, or None for the job's own configuration."""
    config, data = job.config, job.data
    if guide is None:
        [model] = train_networks(job, [NetworkSpec(index) for index in range(config.n_members)], executor, "Guide", 1)
        scores = predict_members_out_of_fold(model, job, executor.device)
        temperature = LossTable(scores, data.labels, data.weights).select_best().temperature if scores else 1.0
        aggregator = VoteAggregator(_get_code(job), temperature=temperature)
        outputs = _iterate_outputs(model, job, inputs[row_indices], executor.device)
        return torch.cat([aggregator.compute_probabilities(values) for values in outputs]).numpy()
    features, estimator = normalize_inputs(torch.tensor(inputs), config).flatten(1).numpy(), clone(guide)
    unseeded = [
        name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None
    ]
    estimator.set_params(**dict.fromkeys(unseeded, config.seed % 2**32))
    estimator.fit(features[data.labelled_indices], data.labels[data.labelled_indices])
    probabilities = np.zeros((len(features[row_indices]), config.n_classes), np.float32)
    probabilities[:, estimator.classes_] = estimator.predict_proba(features[row_indices])
    return probabilities


def _search_emphasis(job: TrainingJob, executor: Executor) -> EmphasisLosses:
    """Return the calibrated validation log loss of each (alpha, beta).

    The candidates train as one stack, all with member index 0. So they have the same rows, initial weights
    and noise, and differ only in their emphasis.
    """
    validation = job.validation_data
    assert validation is not None
    specs = [NetworkSpec(0, emphasis=candidate) for candidate in EMPHASIS_CANDIDATES]
    [model] = train_networks(job, specs, executor.limit_time(1 / 2), "Emphasis")
    outputs = _iterate_outputs(model, job, validation.inputs, executor.device)
    scores = torch.cat([compute_class_scores(values, _get_code(job), "loss") for values in outputs], 1)
    table = LossTable(
        OutOfFoldScores(torch.arange(scores.shape[1]), {"loss": scores}), validation.labels, validation.weights
    )
    return dict(zip(EMPHASIS_CANDIDATES, table.compute_calibrated_losses().tolist(), strict=True))


def _iterate_outputs(
    model: StackedModel, job: TrainingJob, inputs: np.ndarray, device: torch.device
) -> Iterator[Tensor]:
    """Yield the (member, row, output) logits of all members for batches of unencoded `inputs`."""
    members = range(len(model) // job.config.networks_per_member)
    for x in (job.encoder or model).iterate_batches(inputs, device):
        yield to_member_outputs(model, job.encoder.compute_features(x) if job.encoder else x, members).cpu()


def _get_code(job: TrainingJob) -> Tensor | None:
    return None if job.config.code is None else torch.tensor(job.config.code_matrix)
