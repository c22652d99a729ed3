"""The report of one model on labelled rows."""

import numpy as np
import pandas as pd
import torch

from deepjury.diversity.decoding import aggregate_votes
from deepjury.estimators.classifier import JuryClassifier
from deepjury.evaluation.predictions import Predictions
from deepjury.evaluation.scores import Evaluation
from deepjury.io.dataset import Dataset
from deepjury.preprocessing.inputs import Data, as_data
from deepjury.preprocessing.schema import TableSchema
from deepjury.reports import score_plots
from deepjury.reports.image_plots import add_image_plots
from deepjury.reports.page import Page, format_label
from deepjury.reports.text_table import add_text_table

MAX_IMPORTANCE_BARS = 20
MAX_MEMBER_PROBABILITIES = 2**27


def render_model_page(
    classifier: JuryClassifier, dataset: Dataset, predictions: Predictions, evaluation: Evaluation, title: str
) -> str:
    """Return the HTML report for the `predictions` of `classifier` on `dataset`."""
    headline, *details = evaluation.describe()
    page = Page(title, headline, f"{'. '.join(details)}.")
    listed_indices, caption_suffix = evaluation.select_listed_classes()
    page.tables[f"Scores per class{caption_suffix}"] = evaluation.format_class_table()
    page.tables["Leaderboard: member groups, scored out of fold in training"] = _format_leaderboard(classifier)

    score_plots.add_confusion_matrix(page, predictions, listed_indices, caption_suffix)
    score_plots.add_reliability_diagram(page, predictions)
    score_plots.add_ranking_curves(page, predictions, evaluation)
    X = as_data(dataset.X)
    if isinstance(classifier.features_, TableSchema) and evaluation.n - evaluation.unknown_labels > 1:
        _add_importance_plot(page, classifier.compute_feature_importance(X, dataset.y))
    X = X.take(np.flatnonzero(predictions.is_labelled), axis=0)
    # Several groups are weighted by the combiner, so a prefix of their members is not a smaller ensemble.
    if len(classifier.plan_.groups) == 1 and classifier.plan_.n_members > 1:
        _add_member_curve(page, classifier, X, predictions)
    add_image_plots(page, classifier, X, predictions)
    add_text_table(page, classifier.features_, X, predictions)
    return page.render_html()


def _format_leaderboard(classifier: JuryClassifier) -> pd.DataFrame:
    leaderboard = classifier.leaderboard_.reset_index()
    formats = {"error": "{:.2%}", "log_loss": "{:.4f}", "weight": "{:.2f}", "seconds": "{:.1f}"}
    for name, template in formats.items():
        leaderboard[name] = ["" if pd.isna(value) else template.format(value) for value in leaderboard[name]]
    return leaderboard.rename(columns=lambda name: name.replace("_", " ").capitalize())


def _add_importance_plot(page: Page, importance: pd.DataFrame) -> None:
    top = importance.head(MAX_IMPORTANCE_BARS)
    suffix = f" (the top {len(top)} of {len(importance):,} columns)" * (len(top) < len(importance))
    with page.add_plot(
        f"Permutation importance, with 95% intervals{suffix}", "Increase in log loss when the column is shuffled"
    ) as axes:
        axes.barh(range(len(top)), top["importance"], xerr=(top["high"] - top["low"]) / 2, error_kw={"lw": 0.8})
        axes.set_yticks(range(len(top)), map(format_label, top.index))
        axes.invert_yaxis()


def _add_member_curve(page: Page, classifier: JuryClassifier, X: Data, predictions: Predictions) -> None:
    stride = 1 + predictions.probabilities.size * classifier.plan_.n_members // MAX_MEMBER_PROBABILITIES
    row_indices = np.arange(0, len(X), stride)
    probabilities = torch.from_numpy(classifier.predict_members(X.take(row_indices, axis=0)))
    sizes = np.unique(np.geomspace(1, len(probabilities), 20).round().astype(int))
    votes = torch.stack([aggregate_votes(probabilities[:size], classifier.voting) for size in sizes])  # type: ignore[arg-type]
    is_error = predictions.rule.select_classes(votes).numpy() != predictions.labels[row_indices]
    with page.add_plot("Error against members, in the order of training", "Members", "Error, %") as axes:
        axes.plot(sizes, 100 * is_error.mean(1), "o-")
        axes.locator_params("x", integer=True)
