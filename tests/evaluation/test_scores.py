"""The scores of `evaluate`, against scikit-learn and hand-computed values."""

import json
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import metrics

from deepjury.ensemble.decision import DecisionRule
from deepjury.evaluation.scores import evaluate
from deepjury.io.dataset import Dataset


def evaluate_probabilities(probabilities, y, rule=None):
    """Score a stub classifier whose inputs are its probabilities, in two chunks."""
    probabilities, y = np.array(probabilities), np.array(y, object)
    classifier = SimpleNamespace(
        classes_=np.array(list("abc")[: probabilities.shape[1]]),
        predict_proba=lambda X: X,
        get_decision_rule=lambda: rule or DecisionRule(),
    )
    return evaluate(classifier, [Dataset(probabilities[:1], y[:1]), Dataset(probabilities[1:], y[1:])])


def sample_rows(concentrations):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(concentrations, 400)
    return probabilities, np.array([rng.choice(list("abc")[: len(row)], p=row) for row in probabilities])


def test_multiclass_scores_match_scikit_learn():
    probabilities, y = sample_rows([2, 1, 0.5])
    result, predicted = evaluate_probabilities(probabilities, y), np.array(list("abc"))[probabilities.argmax(1)]
    assert result.error == pytest.approx(1 - metrics.accuracy_score(y, predicted))
    assert result.log_loss == pytest.approx(metrics.log_loss(y, probabilities))
    assert result.roc_auc == pytest.approx(metrics.roc_auc_score(y, probabilities, multi_class="ovr"))
    assert result.average_precision == pytest.approx(metrics.average_precision_score(y, probabilities))
    assert result.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(y, predicted))
    assert result.baseline_error == pytest.approx((y != "a").mean())
    report = metrics.classification_report(y, predicted, output_dict=True)
    for name, scores in result.per_class.items():
        expected = [report[name][key] for key in ("precision", "recall", "support")]
        assert [scores.precision, scores.recall, scores.support] == pytest.approx(expected)


def test_a_threshold_changes_only_the_scores_of_decisions():
    probabilities, y = sample_rows([0.3, 3])
    default, tuned = (evaluate_probabilities(probabilities, y, DecisionRule(0, value)) for value in (None, 0.1))
    predicted = np.where(probabilities[:, 0] >= 0.1, "a", "b")
    assert (tuned.positive_class, tuned.threshold, tuned.errors) == ("a", 0.1, (predicted != y).sum())
    assert tuned.per_class["a"].recall == pytest.approx(metrics.recall_score(y, predicted, pos_label="a"))
    assert tuned.average_precision == pytest.approx(metrics.average_precision_score(y == "a", probabilities[:, 0]))
    for name in ("log_loss", "calibration_error", "roc_auc", "average_precision", "baseline_error"):
        assert getattr(tuned, name) == getattr(default, name)


@pytest.mark.filterwarnings("error")
def test_undefined_scores_are_none():
    result = evaluate_probabilities([[0.9, 0.1], [0.8, 0.2]], ["a", "a"], DecisionRule(1))
    content = json.loads(json.dumps(asdict(result), allow_nan=False))
    assert (content["roc_auc"], content["average_precision"], content["balanced_accuracy"]) == (None, None, 1)
    assert (content["per_class"]["b"]["precision"], content["per_class"]["b"]["recall"]) == (None, None)
    assert "ROC AUC undefined" in result.describe()[3]


def test_unknown_labels_are_errors_and_missing_labels_are_skipped():
    result = evaluate_probabilities([[0.9, 0.1], [0.2, 0.8], [0.3, 0.7], [0.5, 0.5]], ["a", "b", "z", None])
    assert (result.n, result.errors, result.unknown_labels, result.unlabelled) == (3, 1, 1, 1)
    assert result.log_loss == pytest.approx(-np.log([0.9, 0.8]).mean())
    assert result.calibration_error == pytest.approx((0.1 + 0.2 + 0.7) / 3)
    assert result.per_class["b"].precision == 0.5
    with pytest.raises(ValueError, match="no label in the data"):
        evaluate_probabilities([[0.9, 0.1], [0.2, 0.8]], ["z", None])
