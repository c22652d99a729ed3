"""Training of one network on an ensemble's probabilities."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from torch import Tensor

from deepjury.config.network import NetworkConfig
from deepjury.config.options import VotingOptions
from deepjury.config.schema import shorten_validation_errors
from deepjury.diversity.decoding import VoteAggregator
from deepjury.ensemble.combiner import Combiner
from deepjury.ensemble.ensemble import Ensemble, MemberOutputs
from deepjury.ensemble.feature_store import FeatureStore
from deepjury.ensemble.groups.network import NetworkGroup, NetworkGroupConfig
from deepjury.execution.executor import Executor
from deepjury.execution.networks import train_networks
from deepjury.nn.stacked_model import add_prefix
from deepjury.preprocessing.base import LabelledRows
from deepjury.preprocessing.inputs import as_data
from deepjury.preprocessing.rows import ParsedRows
from deepjury.rng import make_rng
from deepjury.training.data import TrainingData
from deepjury.training.job import TrainingJob
from deepjury.training.spec import NetworkSpec

EPOCH_MULTIPLIER = 3  # a student sees new mixtures of rows throughout, and does not overfit
MAX_AUGMENTED_COPIES, MAX_AUGMENTED_ROWS = 20, 200_000
MAX_SWAP_RATE = 0.4


def distill_ensemble(
    teacher: Ensemble, options: VotingOptions, rows: ParsedRows, overrides: dict[str, Any], executor: Executor
) -> Ensemble:
    """Train one network to predict the probabilities of `teacher` on and around `rows`."""
    labels, weights = np.zeros(len(rows), np.int64), np.ones(len(rows), np.float32)
    data = LabelledRows(teacher.schema, rows, labels, weights, teacher.network_config.n_classes, weights > 0)
    features = FeatureStore(data, teacher.preprocessors)
    networks = [group for group in teacher.groups if isinstance(group, NetworkGroup)]
    views = networks[0].config.views if networks else features.network_views
    config = _get_student_config(teacher.network_config, {"input_shape": features.get_input_shape(views)} | overrides)
    factory, predict_batch, soft_labels = teacher.groups[0].encoder_factory, None, None
    training_config = config
    if len(teacher.groups) == len(networks) and all(group.config.views == views for group in networks):
        # The teacher takes the student's inputs, so it labels every batch, with its mixup and distortion.
        codes = [None if group.code is None else group.code.to(executor.device) for group in networks]
        aggregators = teacher.combiner.build_aggregators(codes, options)
        predict_batch = partial(_predict_batch, networks, aggregators, teacher.combiner)
    else:
        copy_count = int(np.clip(MAX_AUGMENTED_ROWS // len(rows), 1, min(MAX_AUGMENTED_COPIES, config.epochs)))
        copy_count = copy_count if rows.numbers.shape[1] + rows.codes.shape[1] else 1  # texts and images are not mixed
        rows = augment_rows(rows, copy_count, make_rng(config.seed, "distillation"))
        soft_labels = teacher.map_outputs(MemberOutputs.compute_probabilities, rows, executor.device, options).numpy()
        training_config = replace(config, epochs=-(-config.epochs // copy_count), denoising=None)
    inputs = features.get_validation_data(views, rows, np.zeros(len(rows), np.int64))
    training_data = TrainingData(as_data(inputs.inputs), inputs.labels, inputs.weights, soft_labels=soft_labels)
    job = TrainingJob(training_config, training_data, factory=factory, teacher=predict_batch)
    [model] = train_networks(job, [NetworkSpec(0)], executor, "Student")
    student = NetworkGroup(
        NetworkGroupConfig.from_network(config, views), add_prefix(model.weights, "members"), factory
    )
    preprocessors = {view: features.get_preprocessor(view) for view in views}
    return Ensemble(teacher.schema, preprocessors, [student], config, decision_rule=teacher.decision_rule)


def augment_rows(rows: ParsedRows, copy_count: int, rng: np.random.Generator) -> ParsedRows:
    """Return `rows` and `copy_count - 1` copies, in which each row is mixed with another.

    Numbers move towards the other row's, and some cells are replaced by its cells. Sparse rows are not mixed.
    """
    if scipy.sparse.issparse(rows.numbers):
        return rows[np.tile(np.arange(len(rows)), copy_count)]
    first = rows[np.tile(np.arange(len(rows)), copy_count - 1)]
    second = rows[rng.integers(len(rows), size=len(first))]
    swap_rates, mixing_weights = (MAX_SWAP_RATE * rng.random((len(first), 1)), rng.random((len(first), 1)) ** 2 / 2)
    with np.errstate(invalid="ignore"):
        mixed = first.numbers + mixing_weights * np.nan_to_num(second.numbers - first.numbers, posinf=0, neginf=0)
    numbers = np.where(rng.random(mixed.shape) < swap_rates, second.numbers, mixed)
    codes = np.where(rng.random(first.codes.shape) < swap_rates, second.codes, first.codes)
    return rows.append_rows(replace(first, numbers=numbers, codes=codes))


def _predict_batch(
    groups: list[NetworkGroup], aggregators: list[VoteAggregator], combiner: Combiner, x: Tensor
) -> Tensor:
    outputs = [group.compute_normalized_outputs(x, range(len(group))).float() for group in groups]
    return combiner.combine_outputs(aggregators, outputs)


def _get_student_config(config: NetworkConfig, overrides: dict[str, Any]) -> NetworkConfig:
    """Return one of the teacher's networks with a softmax output, and with little regularisation."""
    layer_count = np.size(overrides.get("hidden_layer_sizes", config.hidden_layer_sizes))
    recipe = replace(
        config.recipe,
        pool_after=config.recipe.pool_after and tuple(n for n in config.recipe.pool_after if n <= layer_count),
        kernel_sizes=config.recipe.kernel_sizes[:layer_count],
        pretrain_epochs=config.recipe.pretrain_epochs or config.epochs,
        folds=None,
        patience=None,
        weight_decay=min(config.recipe.weight_decay, 0.05),
    )
    fields: dict[str, Any] = {
        "code": None,
        "distortion": config.distortion and replace(config.distortion, views=False),
        "epochs": EPOCH_MULTIPLIER * (config.schedule_epochs or config.epochs),
        "schedule_epochs": None,
        "denoising": None if config.denoising == "joint" else config.denoising,
        "recipe": recipe,
    }
    with shorten_validation_errors():
        return replace(config.get_encoder_config(), **fields | overrides)
