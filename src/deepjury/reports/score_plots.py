"""Plots of a classifier's probabilities and decisions."""

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_curve

from deepjury.evaluation.predictions import Predictions
from deepjury.evaluation.scores import Evaluation
from deepjury.reports.page import Page, add_legend, format_label

MAX_CURVES = 10
RELIABILITY_BIN_COUNT = 10
_AXIS_LIMITS = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}


def add_confusion_matrix(page: Page, predictions: Predictions, class_indices: np.ndarray, caption_suffix: str) -> None:
    class_count, names = len(class_indices), predictions.class_names
    counts = confusion_matrix(predictions.labels, predictions.predicted_indices, labels=range(len(names)))
    counts, tick_labels = counts[np.ix_(class_indices, class_indices)], [format_label(names[i]) for i in class_indices]
    with page.add_plot(f"Confusion matrix{caption_suffix}", "Predicted", "True") as axes:
        axes.imshow(np.log1p(counts), cmap="Blues", alpha=0.6, aspect="auto")
        has_many_labels = class_count * max(map(len, tick_labels)) > 60
        axes.set_xticks(range(class_count), tick_labels, rotation=90 if has_many_labels else 0)
        axes.set_yticks(range(class_count), tick_labels)
        for row, column in np.argwhere(counts):
            axes.text(column, row, counts[row, column], ha="center", va="center", size=min(9, 130 / class_count))


def add_reliability_diagram(page: Page, predictions: Predictions) -> None:
    confidence, is_correct = predictions.compute_confidence()
    bin_indices = (confidence * RELIABILITY_BIN_COUNT).astype(int).clip(max=RELIABILITY_BIN_COUNT - 1)
    bins = pd.DataFrame({"confidence": confidence, "accuracy": is_correct}).groupby(bin_indices)
    with page.add_plot("Reliability (marker area is proportional to the row count)", "Confidence", "Accuracy") as axes:
        axes.plot([0, 1], [0, 1], ":", color="grey")
        areas = 6 + 400 * bins.size() / len(confidence)
        axes.scatter(bins["confidence"].mean(), bins["accuracy"].mean(), s=areas, alpha=0.7)


def add_ranking_curves(page: Page, predictions: Predictions, evaluation: Evaluation) -> None:
    """Add the ROC and precision-recall curves of the positive class or, without one, of the worst classes."""
    class_scores, positive_index = list(evaluation.per_class.values()), predictions.rule.positive_index
    candidates = range(len(class_scores)) if positive_index is None else [positive_index]
    aucs = {index: auc for index in candidates if (auc := class_scores[index].roc_auc) is not None}
    if not (class_indices := sorted(sorted(aucs, key=aucs.__getitem__)[:MAX_CURVES])):
        return
    suffix = ", with the decision rule as a dot"
    suffix += f" (the {len(class_indices)} classes with the lowest ROC AUC)" * (len(class_indices) < len(aucs))
    legend_labels = [format_label(predictions.class_names[index]) for index in class_indices]

    with page.add_plot(f"ROC curve{suffix}", "False positive rate", "True positive rate (recall)") as axes:
        axes.plot([0, 1], [0, 1], ":", color="grey")
        lines = []
        for index in class_indices:
            is_member = predictions.labels == index
            lines += axes.plot(*roc_curve(is_member, predictions.probabilities[:, index])[:2])
            false_positive_rate = (predictions.predicted_indices[~is_member] == index).mean()
            axes.plot([false_positive_rate], np.array([class_scores[index].recall]), "o", color=lines[-1].get_color())
        axes.set(**_AXIS_LIMITS)
        add_legend(axes, lines, legend_labels)
    with page.add_plot(f"Precision-recall curve{suffix}", "Recall", "Precision") as axes:
        lines = []
        for index in class_indices:
            is_member, scores = predictions.labels == index, class_scores[index]
            precision, recall, _ = precision_recall_curve(
                is_member, predictions.probabilities[:, index], drop_intermediate=True
            )
            lines += axes.plot(recall, precision, drawstyle="steps-post")
            axes.plot(*np.array([scores.recall, scores.precision], float), "o", color=lines[-1].get_color())
            if positive_index is not None:  # the precision of a random ranking
                axes.axhline(is_member.mean(), linestyle=":", color="grey")
        axes.set(**_AXIS_LIMITS)
        add_legend(axes, lines, legend_labels)
