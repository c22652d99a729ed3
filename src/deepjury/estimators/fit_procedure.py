"""The steps of `JuryClassifier.fit`: parse the inputs, plan the groups, train them, and score the result."""

import math
import sys
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np

from deepjury.config.content import ContentOptions
from deepjury.config.defaults import NETWORK_PARAMETERS, has_network_parameters, is_auto
from deepjury.config.options import FitOptions, VotingOptions
from deepjury.config.unused_parameters import warn_about_unused_parameters
from deepjury.devices import resolve_device
from deepjury.ensemble.cross_fitting import CombinationTarget
from deepjury.ensemble.ensemble import MemberOutputs
from deepjury.ensemble.feature_store import FeatureStore
from deepjury.ensemble.fitting import EnsembleTrainer
from deepjury.ensemble.groups.base import Guidance
from deepjury.ensemble.planning import plan_fit
from deepjury.estimators.fit_inputs import FitArguments, parse_fit_inputs
from deepjury.estimators.image_encoder import get_head_parameters, resolve_image_input
from deepjury.estimators.warm_start import check_same_data, extend_ensemble, plan_warm_start
from deepjury.execution.backends import select_backend
from deepjury.execution.checkpoints import lock_checkpoint_directory
from deepjury.execution.executor import Executor
from deepjury.preprocessing.content_columns import convert_image_paths
from deepjury.preprocessing.inputs import Data, as_data
from deepjury.rng import resolve_seed
from deepjury.serialization.model_file import Model

TIME_LIMIT_TOLERANCE = 1.1


@dataclass(frozen=True)
class FitDiagnostics:
    """The results of a fit that a model file does not keep."""

    out_of_fold_probabilities: np.ndarray | None = None
    labels: np.ndarray | None = None
    class_weights: np.ndarray | None = None
    validation_error: float | None = None
    emphasis_losses: dict[tuple[float, float], float] | None = None


class FitProcedure:
    """The constructor validates everything and plans the fit, without training."""

    def __init__(self, parameters: Mapping[str, Any], arguments: FitArguments, previous: Model | None) -> None:
        self._start_time, self._parameters, self._previous = time.monotonic(), parameters, previous
        self._options = options = FitOptions.from_parameters(parameters)
        self._voting, self._device = (VotingOptions.from_parameters(parameters), resolve_device(parameters["device"]))
        if previous:
            schema, seed = previous.ensemble.schema, previous.ensemble.network_config.seed
            inputs = parse_fit_inputs(arguments, parameters["class_weight"], None, True, schema, previous.classes)
        else:
            is_resumable = parameters["random_state"] is None and options.checkpoint_dir is not None
            seed = 0 if is_resumable else resolve_seed(parameters["random_state"])
            keep_sparse = not has_network_parameters(parameters) and parameters["image_shape"] is None
            content = ContentOptions.from_parameters(parameters, self._device)
            X = convert_image_paths(as_data(arguments.X, keep_sparse), content)
            X, photo_schema = resolve_image_input(parameters, X, arguments.y, self._estimate_trial_error)
            arguments, class_weight = replace(arguments, X=X), parameters["class_weight"]
            inputs = parse_fit_inputs(
                arguments, class_weight, parameters["image_shape"], keep_sparse, photo_schema, content=content
            )
            rows = inputs.data.rows
            parameters = get_head_parameters(parameters, rows.has_content, rows.images is not None)
        self._inputs, self._profile = inputs, inputs.compute_profile()
        features = FeatureStore(inputs.data, previous.ensemble.preprocessors if previous else None)
        resolver = inputs.build_split_resolver(options.cv, seed)
        if previous:
            plan = plan_warm_start(previous, parameters, features, resolver)
            check_same_data(previous, inputs, plan.splits, self._device)
        else:
            plan = plan_fit(parameters, options, self._profile, features, resolver)
            warn_about_unused_parameters({**parameters, **vars(arguments)}, plan.network_config, self._profile)
        inputs.warn_about_unvalidated_classes(plan.splits)
        positive_index = inputs.resolve_positive_index(parameters["positive_class"], options.decision_metric)
        target = CombinationTarget(
            inputs.data.labels, inputs.data.weights, inputs.sample_weights, options.decision_metric, positive_index
        )
        should_search = is_auto(parameters["emphasis"]) and plan.network_config.emphasis is None
        factory = parameters["encoder"] if callable(parameters["encoder"]) else None
        guidance = Guidance(options.guide, options.guide_folds, should_search)
        self.trainer = EnsembleTrainer(plan, features, target, inputs.validation, factory, guidance)

    def estimate_seconds(self) -> float:
        return min(self.trainer.estimate_seconds(Executor(self._device)), self._options.time_limit or math.inf)

    def fit_model(self) -> tuple[Model, FitDiagnostics]:
        inputs, options, plan = self._inputs, self._options, self.trainer.plan
        self._log_lines(
            self._profile.describe(),
            *(f"  {line}" for line in (*inputs.data.schema.describe(), *self.trainer.features.describe_backbones())),
            *plan.describe(),
        )
        backend = select_backend(options.n_jobs, self._device, options.time_limit)
        deadline = self._start_time + (options.time_limit or math.inf)
        digests = self._previous.digests if self._previous else inputs.compute_digests(plan.splits)
        settings = [repr(value) for name, value in self._parameters.items() if name != "verbose"]
        fit_digest = str(joblib.hash((digests, settings)))
        with lock_checkpoint_directory(options.checkpoint_dir, fit_digest) as directory:
            executor = Executor(
                self._device, backend, directory, deadline, options.time_limit, bool(self._parameters["verbose"])
            )
            result = (
                extend_ensemble(self._previous, self._parameters, self.trainer, executor)
                if self._previous
                else self.trainer.fit_ensemble(executor)
            )
        self._log_lines(*result.summary.describe())
        planned_count = sum(config.n_members for config in plan.configs if not config.prerequisite)
        if options.time_limit and (count := sum(group.members for group in result.summary.groups)) < planned_count:
            self._log_lines(f"time_limit={options.time_limit:g} allowed {count} of the {planned_count} planned members")

        ensemble, validation_error = result.ensemble, None
        if inputs.validation:
            rows, labels = inputs.validation
            probabilities = ensemble.map_outputs(MemberOutputs.compute_probabilities, rows, self._device, self._voting)
            validation_error = float((ensemble.decision_rule.select_classes(probabilities).numpy() != labels).mean())
        name = getattr(inputs.arguments.y, "name", None)
        model = Model(
            ensemble,
            inputs.classes,
            dict(self._parameters),
            result.summary,
            digests,
            name if isinstance(name, str) else None,
        )
        out_of_fold = result.out_of_fold_probabilities
        diagnostics = FitDiagnostics(
            None if out_of_fold is None else out_of_fold[: inputs.row_count],
            inputs.data.labels[: inputs.row_count],
            inputs.class_weights,
            validation_error,
            result.emphasis_losses,
        )
        if (
            options.time_limit
            and (seconds := time.monotonic() - self._start_time) > TIME_LIMIT_TOLERANCE * options.time_limit
        ):
            warnings.warn(
                f"time_limit={options.time_limit:g} is too short for this job; it took {seconds:.1f} s", stacklevel=3
            )
        return model, diagnostics

    def _estimate_trial_error(self, overrides: Mapping[str, Any], X: Data, y: Any) -> float:
        """Return the out-of-fold error of the default ensemble with `overrides` on a sample of the rows."""
        self._log_lines(f"Trying encoder={overrides['encoder']!r} on {len(X):,} images")
        cleared_parameters = dict.fromkeys(
            ("checkpoint_dir", "class_weight", "decision_metric", "positive_class", "n_jobs")
        )
        parameters = {
            **self._parameters,
            **NETWORK_PARAMETERS,
            **cleared_parameters,
            "cv": 3,
            "random_state": 0,
            "verbose": False,
        }
        with warnings.catch_warnings(action="ignore"):
            model, _ = FitProcedure({**parameters, **overrides}, FitArguments(X, y), None).fit_model()
        return model.summary.estimate.error if model.summary.estimate else 0.0

    def _log_lines(self, *lines: str) -> None:
        if self._parameters["verbose"]:
            print(*lines, sep="\n", file=sys.stderr)
