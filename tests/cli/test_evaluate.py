"""The commands `evaluate` and `importance`."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers import make_small_classifier, run_cli

from deepjury import load


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """The paths of a model with a tuned threshold, and of an imbalanced table."""
    directory, rng = tmp_path_factory.mktemp("evaluate"), np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 2)).round(3), columns=["noise", "=signal"])
    y = pd.Series(np.where(2 * X["=signal"] + rng.logistic(size=400) > 3, "yes", "no"), name="churn")
    X.assign(churn=y).to_csv(directory / "table.csv", index=False)
    make_small_classifier(decision_metric="balanced_accuracy").fit(X, y).save(directory / "model.jury")
    return directory / "model.jury", directory / "table.csv"


@pytest.mark.parametrize(
    ("options", "positive_class", "threshold"),
    [
        ([], "yes", None),
        (["--threshold", 0.7], "yes", 0.7),
        (["--threshold", 0.6, "--positive-class", "no"], "no", 0.6),
    ],
)
def test_evaluate_applies_the_stored_or_the_given_threshold(paths, options, positive_class, threshold):
    classifier, table = load(paths[0]), pd.read_csv(paths[1])
    threshold = threshold or classifier.threshold_
    is_predicted = classifier.predict_proba(table)[:, int(positive_class == "yes")] >= threshold
    result = json.loads(run_cli("evaluate", *paths, "--json", *options).out)
    assert (result["positive_class"], result["threshold"]) == (positive_class, threshold)
    assert result["errors"] == (is_predicted != (table["churn"] == positive_class)).sum()
    assert result["per_class"][positive_class]["recall"] == is_predicted[table["churn"] == positive_class].mean()


def test_the_text_and_the_report_show_the_scores_of_the_json(paths, tmp_path):
    result = json.loads(run_cli("evaluate", *paths, "--json").out)
    text = run_cli("evaluate", *paths, "--report", tmp_path / "report.html").out
    for expected in (
        f"ROC AUC {result['roc_auc']:.4f}, average precision {result['average_precision']:.4f}",
        f"error {result['baseline_error']:.2%}, balanced accuracy {result['balanced_accuracy']:.2%}",
        f"{result['per_class']['yes']['precision']:.2%}",
    ):
        assert expected in text and expected in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_threshold_is_rejected_with_hard_voting(paths):
    result = run_cli("evaluate", *paths, "--voting", "hard")
    assert result.status == 2 and "needs voting='soft'" in result.err


def test_importance_writes_the_table_of_the_estimator_and_escapes_formulas(paths):
    table = pd.read_csv(paths[1])
    expected = load(paths[0]).compute_feature_importance(table, table["churn"], max_rows=100, random_state=3)
    output = pd.read_csv(io.StringIO(run_cli("importance", *paths, "--max-rows", 100, "--seed", 3).out))
    assert output.pop("column").tolist() == ["'=signal", "noise"]
    np.testing.assert_allclose(output, expected, atol=1e-5)
