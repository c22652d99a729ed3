"""Decision rules and thresholds."""

from functools import partial

import numpy as np
import pytest
from helpers import make_small_classifier
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score, matthews_corrcoef

from deepjury import load
from deepjury.ensemble.decision import DecisionRule, fit_decision_rule

METRICS = {
    "accuracy": accuracy_score,
    "balanced_accuracy": balanced_accuracy_score,
    "f1": f1_score,
    "mcc": matthews_corrcoef,
}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("positive_index", [0, 1])
def test_the_threshold_is_the_best_by_scikit_learns_metric(metric, positive_index):
    rng = np.random.default_rng(positive_index)
    scores, weights = rng.beta(1, 2, 200).round(1).clip(0.05, 0.95), rng.uniform(0.5, 2, 200)
    is_positive = rng.random(200) < scores
    probabilities = np.column_stack([scores, 1 - scores])[:, :: 1 - 2 * positive_index].astype(np.float32)
    rule = fit_decision_rule(
        metric, positive_index, probabilities, np.where(is_positive, positive_index, 1 - positive_index), weights
    )
    compute_score = partial(METRICS[metric], is_positive, sample_weight=weights)
    best_score = max(compute_score(scores >= threshold) for threshold in np.unique(scores))
    assert compute_score(rule.select_indices(probabilities) == positive_index) == pytest.approx(best_score)


def test_below_the_threshold_the_best_other_class_is_selected():
    probabilities = np.array([[0.5, 0.25, 0.25], [0.3, 0.2, 0.5], [0.1, 0.8, 0.1], [0.3, 0.6, 0.1]])
    assert DecisionRule(1, 0.25).select_indices(probabilities).tolist() == [1, 2, 1, 1]
    assert DecisionRule(1, 0.7).select_indices(probabilities).tolist() == [0, 2, 1, 0]


def test_multiclass_balanced_accuracy_divides_by_the_class_frequencies():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([4, 1, 0.5], 2000)
    labels = (np.log(probabilities) + rng.gumbel(size=(2000, 3))).argmax(1)
    actual = fit_decision_rule("balanced_accuracy", None, probabilities, labels, np.ones(2000)).select_indices(
        probabilities
    )
    assert (actual == (probabilities / np.bincount(labels)).argmax(1)).mean() > 0.99
    assert balanced_accuracy_score(labels, actual) > balanced_accuracy_score(labels, probabilities.argmax(1)) + 0.05


def test_the_fitted_threshold_applies_to_predict_verdicts_and_a_loaded_model(tmp_path):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(800) < 0.1, "fraud", "valid")
    X = rng.normal(size=(800, 2)) + (y == "fraud")[:, None]
    classifier = make_small_classifier(n_members=4, cv=3, epochs=3, decision_metric="balanced_accuracy").fit(X, y)
    assert classifier.positive_class_ == "fraud" and 0.03 < classifier.threshold_ < 0.25
    classifier.save(tmp_path / "model.jury")
    probabilities = classifier.predict_proba(X)[:, 0]
    for labels in (
        classifier.predict(X),
        classifier.verdicts(X)["prediction"],
        load(tmp_path / "model.jury").predict(X),
    ):
        assert np.array_equal(labels == "fraud", probabilities >= classifier.threshold_)
    with pytest.raises(ValueError, match="needs voting='soft'"):
        classifier.set_params(voting="hard").predict(X)
    classifier.set_params(voting="soft").set_threshold(0.4, "valid")
    assert np.array_equal(classifier.predict(X) == "valid", probabilities <= 0.6)
    classifier.threshold_ = None
    assert np.array_equal(classifier.predict(X) == "fraud", probabilities > 0.5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"decision_metric": "f1"}, "needs positive_class"),
        ({"decision_metric": "f1", "positive_class": 9}, "not one of the classes"),
        ({"decision_metric": "accuracy", "voting": "hard"}, "needs voting='soft'"),
        ({"decision_metric": "accuracy", "n_members": 1}, "needs out-of-fold rows"),
    ],
)
def test_an_impossible_decision_rule_is_rejected(blobs, parameters, message):
    with pytest.raises(ValueError, match=message):
        make_small_classifier(epochs=1, **parameters).fit(*blobs)


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_multiclass_decisions_do_not_depend_on_class_weights(metric):
    rng, class_weights = np.random.default_rng(0), np.array([1, 4, 8])
    probabilities = rng.dirichlet([4, 1, 0.5], 2000)
    labels, weights = (np.log(probabilities) + rng.gumbel(size=(2000, 3))).argmax(1), np.ones(2000)
    weighted = probabilities * class_weights / (probabilities @ class_weights)[:, None]
    expected = fit_decision_rule(metric, None, probabilities, labels, weights).select_indices(probabilities)
    actual = fit_decision_rule(metric, None, weighted, labels, weights, class_weights[labels]).select_indices(weighted)
    assert (actual == expected).mean() > 0.99


def test_a_negative_float_label_is_not_the_positive_class():
    y = np.where(np.arange(60) % 5, 1.0, -1.0)
    assert make_small_classifier(epochs=1).fit(np.random.default_rng(0).normal(size=(60, 2)), y).positive_class_ == 1


def test_a_positive_class_within_one_group_cannot_set_a_threshold():
    X, groups = np.random.default_rng(0).normal(size=(100, 2)), np.arange(100) // 10
    classifier = make_small_classifier(epochs=1, cv=2, decision_metric="f1")
    with pytest.warns(UserWarning, match="10 rows of class True"), pytest.raises(ValueError, match="positive class"):
        classifier.fit(X, groups == 0, groups=groups)


def test_a_warm_start_keeps_a_manual_threshold(blobs):
    classifier = make_small_classifier(epochs=1, warm_start=True).fit(*blobs).set_threshold(0.9, 2)
    classifier.set_params(n_members=4).fit(*blobs)
    assert (classifier.threshold_, classifier.positive_class_) == (0.9, 2)
