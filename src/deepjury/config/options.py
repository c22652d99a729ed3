"""Validation of the estimator parameters that are not part of a `NetworkConfig`."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field
from pydantic.dataclasses import dataclass

from deepjury.config.schema import STRICT, PositiveFloat, shorten_validation_errors
from deepjury.diversity.decoding import Decoding, VoteLevel, Voting

ComputeBudget = Literal["fast", "default", "best"]
DecisionMetric = Literal["accuracy", "balanced_accuracy", "f1", "mcc"]


@dataclass(frozen=True, config=STRICT)
class Options:
    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        with shorten_validation_errors():
            return cls(**{field.name: parameters[field.name] for field in fields(cls)})


@dataclass(frozen=True, config=STRICT)
class VotingOptions(Options):
    """The parameters that can change after fitting."""

    voting: Voting = "soft"
    decoding: Decoding = "loss"
    vote_on: VoteLevel = "classes"


VOTING_PARAMETERS = tuple(field.name for field in fields(VotingOptions))


@dataclass(frozen=True, config=STRICT)
class FitOptions(Options):
    compute_budget: ComputeBudget
    cv: Any
    decision_metric: DecisionMetric | None
    voting: Voting
    guide: Any
    guide_folds: Annotated[int, Field(ge=2)] | None
    time_limit: PositiveFloat | None
    checkpoint_dir: Path | None
    warm_start: bool
    n_jobs: int | None

    def __post_init__(self) -> None:
        if self.n_jobs == 0:
            raise ValueError("n_jobs must be None, a number of workers, or -1 for all cores; got 0")
        if self.guide is not None and not hasattr(self.guide, "predict_proba"):
            raise ValueError(f"guide must be a classifier with predict_proba; got {self.guide!r:.80}")
        check_cv_parameter(self.cv)
        if self.decision_metric and self.voting == "hard":
            raise ValueError("decision_metric selects a threshold on probabilities, so it needs voting='soft'")


def check_cv_parameter(cv: Any) -> None:
    is_splitter = not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))
    if not (cv is None or is_splitter or (isinstance(cv, numbers.Integral) and int(cv) >= 2)):
        raise ValueError(f"cv must be None, a fold count from 2, or a splitter; got {cv!r:.80}")
