"""The scores of a fitted classifier on labelled rows. A score that the rows leave undefined is None."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, precision_recall_fscore_support, roc_auc_score

from deepjury.evaluation.predictions import FittedClassifier, Predictions, collect_predictions, compute_row_log_losses
from deepjury.io.dataset import Dataset
from deepjury.metrics import compute_wilson_interval

CONFIDENCE_BIN_COUNT = 15
MAX_LISTED_CLASSES = 30


@dataclass(frozen=True)
class ClassScores:
    """The scores of one class against all others."""

    support: int
    """The number of rows that have this label."""
    errors: int
    """The number of those rows that are predicted as another class."""
    precision: float | None
    recall: float | None
    roc_auc: float | None
    average_precision: float | None


@dataclass(frozen=True)
class Evaluation:
    """The field names are the keys of `evaluate --json`."""

    error: float
    n: int
    errors: int
    interval: tuple[float, float]
    """The 95% Wilson interval of the error."""
    log_loss: float
    calibration_error: float
    """The mean absolute difference between confidence and accuracy, over equal bins of confidence."""
    unknown_labels: int
    """The number of rows whose label is not a class of the model. They count as errors, and have no log loss."""
    unlabelled: int
    roc_auc: float | None
    """That of `positive_class` or, without one, the mean over the classes for which it is defined."""
    average_precision: float | None
    """Averaged like `roc_auc`."""
    balanced_accuracy: float
    """The mean recall of the model's classes that occur in the rows."""
    baseline_error: float
    """The error of always predicting the class that is most frequent in these rows."""
    positive_class: str | None
    threshold: float | None
    per_class: dict[str, ClassScores]

    def describe(self) -> list[str]:
        """Return the overall scores as lines of text, starting with the error."""
        low, high = self.interval
        scope = "mean over the classes" if self.positive_class is None else f"class {self.positive_class}"
        lines = [
            f"Error {self.error:.2%} ({self.errors:,} of {self.n:,}; 95% interval {low:.2%} to {high:.2%})",
            f"Log loss {self.log_loss:.4f}, calibration error {self.calibration_error:.2%}",
            f"Majority-class error {self.baseline_error:.2%}, balanced accuracy {self.balanced_accuracy:.2%}",
            f"ROC AUC {_format_score(self.roc_auc, '.4f')}, "
            f"average precision {_format_score(self.average_precision, '.4f')} ({scope})",
        ]
        if self.threshold is not None:
            lines.append(f"Class {self.positive_class} is predicted from a probability of {self.threshold:.4g}")
        return lines

    def select_listed_classes(self) -> tuple[np.ndarray, str]:
        """Return the indices of the classes that tables show, and a caption suffix if some are omitted."""
        error_counts = np.array([scores.errors for scores in self.per_class.values()])
        indices = np.sort(np.argsort(-error_counts, kind="stable")[:MAX_LISTED_CLASSES])
        return indices, f" (the {len(indices)} classes with most errors)" * (len(indices) < len(error_counts))

    def format_class_table(self) -> pd.DataFrame:
        """Return the scores of the listed classes as text."""
        rows = [
            {
                "Class": name,
                "Rows": f"{scores.support:,}",
                "Errors": f"{scores.errors:,}",
                "Precision": _format_score(scores.precision, ".2%"),
                "Recall": _format_score(scores.recall, ".2%"),
                "ROC AUC": _format_score(scores.roc_auc, ".4f"),
                "Average precision": _format_score(scores.average_precision, ".4f"),
            }
            for name, scores in self.per_class.items()
        ]
        return pd.DataFrame(rows).iloc[self.select_listed_classes()[0]]


def evaluate(classifier: FittedClassifier, chunks: Iterable[Dataset]) -> Evaluation:
    """Score `classifier`, with its decision rule, on the labelled rows of `chunks`."""
    return score_predictions(collect_predictions(classifier, chunks))


def score_predictions(predictions: Predictions) -> Evaluation:
    labels, rule, is_known = predictions.labels, predictions.rule, predictions.labels >= 0
    row_count, error_count = len(labels), int((predictions.predicted_indices != labels).sum())
    confidence, is_correct = predictions.compute_confidence()
    bin_indices = (confidence * CONFIDENCE_BIN_COUNT).astype(int).clip(max=CONFIDENCE_BIN_COUNT - 1)
    class_scores = _score_classes(predictions)
    averaged_scores = class_scores if rule.positive_index is None else [class_scores[rule.positive_index]]
    return Evaluation(
        error=error_count / row_count,
        n=row_count,
        errors=error_count,
        interval=compute_wilson_interval(error_count, row_count),
        log_loss=float(compute_row_log_losses(predictions.probabilities, labels.clip(0))[is_known].mean()),
        calibration_error=float(np.abs(np.bincount(bin_indices, is_correct - confidence)).sum() / row_count),
        unknown_labels=int((~is_known).sum()),
        unlabelled=int((~predictions.is_labelled).sum()),
        roc_auc=_average_defined(scores.roc_auc for scores in averaged_scores),
        average_precision=_average_defined(scores.average_precision for scores in averaged_scores),
        balanced_accuracy=_average_defined(scores.recall for scores in class_scores) or 0.0,
        baseline_error=1 - max(scores.support for scores in class_scores) / row_count,
        positive_class=None if rule.positive_index is None else predictions.class_names[rule.positive_index],
        threshold=rule.threshold,
        per_class=dict(zip(predictions.class_names, class_scores, strict=True)),
    )


def _score_classes(predictions: Predictions) -> list[ClassScores]:
    labels, predicted_indices = predictions.labels, predictions.predicted_indices
    precisions, recalls, _, supports = precision_recall_fscore_support(
        labels, predicted_indices, labels=np.arange(len(predictions.classes)), zero_division=np.nan
    )
    class_scores = []
    for index, probabilities in enumerate(predictions.probabilities.T):
        is_member = labels == index
        has_both_outcomes = 0 < supports[index] < len(labels)
        class_scores.append(
            ClassScores(
                support=int(supports[index]),
                errors=int((predicted_indices[is_member] != index).sum()),
                precision=None if np.isnan(precisions[index]) else float(precisions[index]),
                recall=None if np.isnan(recalls[index]) else float(recalls[index]),
                roc_auc=float(roc_auc_score(is_member, probabilities)) if has_both_outcomes else None,
                average_precision=(
                    float(average_precision_score(is_member, probabilities)) if has_both_outcomes else None
                ),
            )
        )
    return class_scores


def _average_defined(scores: Iterable[float | None]) -> float | None:
    defined_scores = [score for score in scores if score is not None]
    return float(np.mean(defined_scores)) if defined_scores else None


def _format_score(score: float | None, format_spec: str) -> str:
    return "undefined" if score is None else format(score, format_spec)
