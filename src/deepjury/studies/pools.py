"""Training and caching of pools: the members of one trial on one split."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import safetensors.numpy

from deepjury.config.options import VOTING_PARAMETERS
from deepjury.config.schema import Recipe, to_json
from deepjury.estimators.classifier import JuryClassifier
from deepjury.execution.checkpoints import delete_checkpoints
from deepjury.io.files import write_atomically
from deepjury.studies.data import StudyData
from deepjury.studies.splits import Split
from deepjury.studies.trials import Trial

_UNUSED_PARAMETER_TEXT = " has no effect"
_ESTIMATE_WARNING_PATTERN = ".*the error estimate omits"  # a study has its own validation rows


@dataclass(frozen=True)
class Pool:
    """(member, row, class) probabilities, from which ensembles of any size are scored.

    A trial that is scored as a whole stores only its combined probabilities, as if it were one member.
    """

    validation_probabilities: np.ndarray
    test_probabilities: np.ndarray
    seconds: float
    member_count: int


class PoolStore:
    """Trains pools, and caches them in `output_directory` under a digest of their rows and parameters."""

    def __init__(self, data: StudyData, output_directory: Path | None) -> None:
        self._data, self._output_directory, X = data, output_directory, data.X
        content = (
            (list(X.columns), str(X.dtypes.tolist()), pd.util.hash_pandas_object(X, index=False).to_numpy())
            if isinstance(X, pd.DataFrame)
            else X
        )
        times = data.time_order and np.asarray(data.time_order.times)
        self._digest = joblib.hash((version("deepjury"), content, data.labels, data.user_groups, times))
        self._checkpoint_directory = output_directory and output_directory / "checkpoints"
        self._checkpoint_key: str | None = None

    def estimate_seconds(self, trials: Sequence[Trial], splits: Sequence[Split]) -> list[float]:
        """Validate each trial's parameters, and return the expected time of the members that it does not reuse."""
        estimates, trial_warnings, member_key = [], {}, ""
        for trial in trials:
            pending = [split for split in splits if not ((path := self._get_path(trial, split)) and path.exists())]
            seconds = 0.0
            if pending:
                with warnings.catch_warnings(record=True) as records:
                    warnings.simplefilter("always")
                    warnings.filterwarnings("ignore", _ESTIMATE_WARNING_PATTERN)
                    estimator = self._create_estimator(trial, pending[0])
                    seconds = estimator.estimate_seconds(*self._data.select_rows(pending[0].training_indices))
                trial_warnings[trial] = [str(record.message) for record in records]
                previous_key, member_key = member_key, _make_member_key(trial)
                if self._checkpoint_directory and member_key == previous_key:
                    seconds = 0.0
            estimates.append(len(pending) * seconds)
        _warn_about_unused_parameters(trials, trial_warnings)
        return estimates

    def load_or_train(self, trial: Trial, split: Split) -> Pool:
        path = self._get_path(trial, split)
        if path and path.exists():
            try:
                arrays = safetensors.numpy.load(path.read_bytes())
                return Pool(**{name: array if array.ndim else array.item() for name, array in arrays.items()})  # type: ignore[arg-type]
            except safetensors.SafetensorError:
                path.unlink()
        self._delete_unrelated_checkpoints(trial)
        pool = self._train_pool(trial, split)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as temporary_path:
                arrays = {name: np.asarray(value) for name, value in vars(pool).items()}
                temporary_path.write_bytes(safetensors.numpy.save(arrays))
        return pool

    def delete_checkpoints(self) -> None:
        if self._checkpoint_directory:
            delete_checkpoints(self._checkpoint_directory)

    def _delete_unrelated_checkpoints(self, trial: Trial) -> None:
        """Consecutive trials reuse a shared encoder, or all members if they differ only in their voting."""
        key = "shared encoder" if trial.parameters.get("share_encoder") else _make_member_key(trial)
        if self._checkpoint_key not in (None, key):
            self.delete_checkpoints()
        self._checkpoint_key = key

    def _train_pool(self, trial: Trial, split: Split) -> Pool:
        data, training_indices = self._data, split.training_indices
        is_known_class = np.isin(data.labels[split.validation_indices], data.labels[training_indices])
        fit_params = {"groups": None if data.user_groups is None else data.user_groups[training_indices]}
        if is_known_class.any():
            fit_params["X_val"], fit_params["y_val"] = data.select_rows(split.validation_indices[is_known_class])
        estimator = self._create_estimator(trial, split).set_params(checkpoint_dir=self._checkpoint_directory)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", f".*{_UNUSED_PARAMETER_TEXT}")  # `estimate_seconds` reports these
            warnings.filterwarnings("ignore", _ESTIMATE_WARNING_PATTERN)
            estimator.fit(*data.select_rows(training_indices), **fit_params)
        seconds = float(estimator.leaderboard_["seconds"].sum())  # this includes work from checkpoints

        def predict_rows(row_indices: np.ndarray) -> np.ndarray:
            X = data.select_rows(row_indices)[0]
            values = estimator.predict_proba(X)[None] if trial.is_scored_whole else estimator.predict_members(X)
            probabilities = np.zeros((len(values), len(X), data.class_count), np.float32)
            probabilities[..., estimator.classes_] = values  # the training rows may lack a rare class
            return probabilities

        member_count = estimator.plan_.n_members
        return Pool(predict_rows(split.validation_indices), predict_rows(split.test_indices), seconds, member_count)

    def _create_estimator(self, trial: Trial, split: Split) -> JuryClassifier:
        """With a time order, members that have folds get time-ordered ones."""
        estimator = JuryClassifier(**trial.parameters)
        if self._data.time_order is None:
            return estimator
        splitter, recipe = self._data.time_order.select_rows(split.training_indices), estimator.recipe
        recipe = asdict(recipe) if isinstance(recipe, Recipe) else recipe
        if isinstance(recipe, Mapping) and "folds" in recipe:
            if recipe["folds"] is None:
                return estimator
            splitter.n_splits, estimator.recipe = recipe["folds"], {**recipe, "folds": None}
        return estimator.set_params(cv=splitter)

    def _get_path(self, trial: Trial, split: Split) -> Path | None:
        unhashed_names = ("verbose", "n_jobs") if trial.is_scored_whole else ("verbose", "n_jobs", "voting")
        parameters = {name: value for name, value in trial.parameters.items() if name not in unhashed_names}
        if self._output_directory is None or callable(parameters.get("encoder")):  # a digest cannot cover code
            return None
        guide, window_count = parameters.pop("guide", None), getattr(self._data.time_order, "n_splits", None)
        digest = joblib.hash((self._digest, to_json(parameters), guide, window_count, split))
        return self._output_directory / "pools" / f"{digest}.pool"


def _make_member_key(trial: Trial) -> str:
    """Trials with equal keys train the same members."""
    return repr(sorted(item for item in trial.parameters.items() if item[0] not in VOTING_PARAMETERS))


def _warn_about_unused_parameters(trials: Sequence[Trial], trial_warnings: Mapping[Trial, list[str]]) -> None:
    """Warn once about a parameter value that has no effect in any of the trials that share it."""
    messages: dict[str, None] = {}
    for trial, trial_messages in trial_warnings.items():
        for message in trial_messages:
            path, separator, _ = message.partition(_UNUSED_PARAMETER_TEXT)
            if not separator or (value := _get_parameter(trial, path)) is None:  # or the study itself has set it
                continue
            sharing_trials = [other for other in trials if repr(_get_parameter(other, path)) == repr(value)]
            if all(message in trial_warnings.get(other, ()) for other in sharing_trials):
                messages[message] = None
    for message in messages:
        warnings.warn(message, stacklevel=4)


def _get_parameter(trial: Trial, path: str) -> Any:
    """Return a parameter, or a field such as `recipe.gates`. It is None if the trial does not set it."""
    name, _, field = path.partition(".")
    value = trial.parameters.get(name)
    if not field:
        return value
    return value.get(field) if isinstance(value, Mapping) else getattr(value, field, None)
