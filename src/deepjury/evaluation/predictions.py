"""A fitted classifier's predictions for labelled rows, which all scores and plots derive from."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from deepjury.ensemble.decision import DecisionRule
from deepjury.io.dataset import Dataset
from deepjury.preprocessing.labels import MISSING, as_labels, encode_labels
from deepjury.preprocessing.schema import Schema

MIN_PROBABILITY = 1e-15


class FittedClassifier(Protocol):
    """The part of `JuryClassifier` that this package uses."""

    classes_: np.ndarray
    features_: Schema

    def predict_proba(self, X: Any) -> np.ndarray: ...

    def get_decision_rule(self) -> DecisionRule: ...


@dataclass(frozen=True, eq=False)
class Predictions:
    probabilities: np.ndarray
    """(row, class)"""
    labels: np.ndarray
    """(row,) class indices, or `UNKNOWN` for a label that is not a class of the model."""
    classes: np.ndarray
    rule: DecisionRule
    is_labelled: np.ndarray
    """A mask of the input rows. The other fields cover only the rows that it selects."""

    @cached_property
    def predicted_indices(self) -> np.ndarray:
        return self.rule.select_indices(self.probabilities)

    @property
    def class_names(self) -> list[str]:
        return [str(label) for label in self.classes.tolist()]

    def compute_confidence(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's highest probability, and whether that class is correct. A threshold affects neither."""
        indices = DecisionRule().select_indices(self.probabilities)
        return self.probabilities[np.arange(len(indices)), indices], indices == self.labels

    def select_confident_errors(self, max_count: int) -> np.ndarray:
        """Return the indices of misclassified rows, with the highest probability of the prediction first."""
        confidence = self.probabilities[np.arange(len(self.labels)), self.predicted_indices]
        indices = np.flatnonzero((self.predicted_indices != self.labels) & (self.labels >= 0))
        return indices[np.argsort(-confidence[indices])][:max_count]


def collect_predictions(classifier: FittedClassifier, chunks: Iterable[Dataset]) -> Predictions:
    """Predict the rows of `chunks`, and keep those that have a label."""
    rule, classes = classifier.get_decision_rule(), classifier.classes_
    probability_chunks, label_chunks = [], [np.zeros(0, np.int64)]
    for chunk in chunks:
        probabilities = classifier.predict_proba(chunk.X)
        label_chunks.append(encode_labels(as_labels(chunk.y, len(probabilities)), classes))
        probability_chunks.append(probabilities[label_chunks[-1] != MISSING])
    labels = np.concatenate(label_chunks)
    check_any_label_known(labels, classes)
    is_labelled = labels != MISSING
    return Predictions(np.concatenate(probability_chunks), labels[is_labelled], classes, rule, is_labelled)


def check_any_label_known(labels: np.ndarray, classes: np.ndarray) -> None:
    if not (labels >= 0).any():
        names = ", ".join(map(repr, classes[:8].tolist()))
        raise ValueError(f"no label in the data is one of the model's classes ({names})")


def compute_row_log_losses(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return (row,) log losses for (row, class) `probabilities` and (row,) class indices."""
    return -np.log(probabilities[np.arange(len(labels)), labels].clip(MIN_PROBABILITY), dtype=np.float64)
