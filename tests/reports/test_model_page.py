"""The HTML report of a model."""

import html

import numpy as np
import pandas as pd
from helpers import make_small_classifier
from report_helpers import MARKUP_TEXT, extract_plot_texts

from deepjury import JuryClassifier
from deepjury.evaluation.predictions import collect_predictions
from deepjury.evaluation.scores import score_predictions
from deepjury.io.dataset import Dataset
from deepjury.reports.model_page import render_model_page


def render_page(classifier, X, y):
    """Return the page, and the text of each plot by the first word of its caption."""
    predictions = collect_predictions(classifier, [dataset := Dataset(X, y)])
    page = render_model_page(classifier, dataset, predictions, score_predictions(predictions), MARKUP_TEXT)
    assert "<script" not in page and "&lt;script&gt;" in page
    return page, {caption.split()[0]: text for caption, text in extract_plot_texts(page).items()}


def test_a_model_of_several_groups_shows_its_leaderboard_curves_and_importance(blobs):
    X = pd.DataFrame(blobs[0]).rename(columns={0: MARKUP_TEXT, 1: "control\x01"})[:120]
    y = np.where(blobs[1][:120] == 0, MARKUP_TEXT, "other")
    classifier = JuryClassifier(compute_budget="fast", cv=2, random_state=0).fit(X, y)
    page, plots = render_page(classifier, X, y)
    assert len(classifier.plan_.groups) > 1
    assert all(f"<td>{html.escape(name)}</td>" in page for name in classifier.leaderboard_.index)
    assert list(plots) == ["Confusion", "Reliability", "ROC", "Precision-recall", "Permutation"]
    assert all(MARKUP_TEXT in text for name, text in plots.items() if name != "Reliability")

    page, plots = render_page(classifier, X[y == "other"], y[y == "other"])
    assert "ROC" not in plots and "ROC AUC undefined" in page


def test_an_image_model_shows_errors_filters_and_distortions(digits):
    X, y = digits[0][:100], np.array([MARKUP_TEXT, "b", "c", "d"], object)[digits[1][:100]]
    classifier = make_small_classifier(epochs=1).fit(X, y)
    y[:5], y[5], y[6] = "b", None, "unknown"
    plots = render_page(classifier, X, y)[1]
    assert list(plots)[2:] == ["ROC", "Precision-recall", "Error", "The", "First-layer", "Distortion"]
    assert "b → " in plots["The"]
