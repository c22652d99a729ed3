"""The estimator configurations that a study trains."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from deepjury.config.defaults import NETWORK_PARAMETERS
from deepjury.config.options import VOTING_PARAMETERS
from deepjury.estimators.classifier import JuryClassifier
from deepjury.estimators.fit_inputs import FitArguments
from deepjury.estimators.fit_procedure import FitProcedure
from deepjury.studies.data import StudyData
from deepjury.studies.protocol import Design, Protocol

DEFAULT_ENSEMBLE_NAME = "default ensemble"
#: The parameters that the default ensemble does not inherit from the designs.
_DESIGN_PARAMETERS = (*NETWORK_PARAMETERS, "guide", "guide_folds", *VOTING_PARAMETERS)
#: The parameters of which a study accepts only some values: those values, and the reason.
_RESTRICTED_PARAMETERS: dict[str, tuple[tuple[Any, ...], str]] = {
    "time_limit": ((None,), "every pool needs all its members"),
    "checkpoint_dir": ((None,), "it resumes from its output directory"),
    "class_weight": ((None, "balanced"), "it renumbers the classes"),
    "cv": ((None,), "all designs share the splits; pass cv to the study"),
    **dict.fromkeys(("decision_metric", "positive_class"), ((None,), "it scores error or log loss, with no threshold")),
}


@dataclass(frozen=True, eq=False)
class Trial:
    """One design with one setting of its grid. It trains one pool on each split."""

    design: Design
    setting: dict[str, Any]
    parameters: dict[str, Any]
    sizes: list[int]
    """The ensemble sizes to score. The default ensemble has none."""

    @property
    def is_default_ensemble(self) -> bool:
        return not self.sizes

    @property
    def is_scored_whole(self) -> bool:
        """Whether the prediction is not a function of the members' class probabilities."""
        return self.is_default_ensemble or self.parameters.get("vote_on") == "dichotomies"


def plan_trials(protocol: Protocol, overrides: Mapping[str, Any], data: StudyData) -> list[Trial]:
    """Return the trials of every design in order, followed by any trial of the default ensemble."""
    trials = [
        Trial(design, setting, protocol.build_parameters(design, setting, overrides), protocol.get_sizes(design))
        for design in protocol.design
        for setting in design.expand_grid()
    ]
    for trial in trials:
        _check_parameters(trial)
    if protocol.default_ensemble and all(design.name != DEFAULT_ENSEMBLE_NAME for design in protocol.design):
        base = protocol.build_base_parameters(overrides)
        parameters = {name: value for name, value in base.items() if name not in _DESIGN_PARAMETERS}
        if _has_shared_fold_groups(parameters, data):  # networks alone would be just another design
            trials.append(Trial(Design(name=DEFAULT_ENSEMBLE_NAME), {}, parameters, []))
    return trials


def _has_shared_fold_groups(parameters: Mapping[str, Any], data: StudyData) -> bool:
    arguments = FitArguments(*data.select_rows(data.row_indices))
    plan = FitProcedure(JuryClassifier(**parameters).get_params(deep=False), arguments, None).trainer.plan
    return len(plan.configs) > 1 and not plan.split_settings.has_full_member


def _check_parameters(trial: Trial) -> None:
    prefix = f"design {trial.design.name!r}"
    if unknown_names := trial.parameters.keys() - JuryClassifier().get_params().keys():
        raise ValueError(f"{prefix}: there is no parameter {min(unknown_names)!r}")
    for name, (allowed_values, reason) in _RESTRICTED_PARAMETERS.items():
        if (value := trial.parameters.get(name, allowed_values[0])) not in allowed_values:
            raise ValueError(f"{prefix}: a study cannot take {name}={value!r}, because {reason}")
