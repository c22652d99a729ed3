"""The fitted attributes and the prediction methods of `JuryClassifier`."""

import math
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import have_equal_weights, make_default_classifier, make_overlapping_classes, make_small_classifier
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn.metrics import log_loss

from deepjury import JuryClassifier
from deepjury.evaluation.scores import evaluate
from deepjury.execution import timing
from deepjury.io.dataset import Dataset
from deepjury.metrics import compute_wilson_interval


def test_verdicts_agree_with_the_members_probabilities():
    X, y = make_overlapping_classes(300, 0)
    classifier = make_small_classifier().fit(X, y)
    members, verdicts = classifier.predict_members(X), classifier.verdicts(X, proba=True)
    np.testing.assert_allclose(members.mean(0), classifier.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(verdicts[["p(0)", "p(1)", "p(2)"]], members.mean(0), atol=1e-6)
    np.testing.assert_allclose(verdicts["confidence"], members.mean(0).max(1), atol=1e-6)
    np.testing.assert_allclose(verdicts["disagreement"], (members.argmax(2) != classifier.predict(X)).mean(0))
    assert (verdicts["prediction"] == classifier.predict(X)).all() and verdicts["disagreement"].max() > 0


def test_evaluation_matches_scikit_learn_and_scipy():
    X, y = make_overlapping_classes(300, 0)
    classifier = make_small_classifier().fit(X, y)
    result = evaluate(classifier, [Dataset(X[:100], y[:100]), Dataset(X[100:], y[100:])])
    assert (result.n, result.error) == (300, pytest.approx(1 - classifier.score(X, y)))
    assert result.log_loss == pytest.approx(log_loss(y, classifier.predict_proba(X)), rel=1e-5)
    for errors in (0, 7, 50):
        assert compute_wilson_interval(errors, 50) == pytest.approx(
            binomtest(errors, 50).proportion_ci(method="wilson"), abs=1e-6
        )


def test_the_default_learns_a_table_and_reports_its_plan(blobs):
    classifier = JuryClassifier(random_state=0).fit(blobs[0][:100], blobs[1][:100])
    assert classifier.score(blobs[0][100:], blobs[1][100:]) > 0.95
    assert (
        classifier.plan_.encoder == "dense"
        and len(classifier.predict_members(blobs[0])) == classifier.plan_.n_members > 1
    )


def test_the_same_seed_gives_the_same_weights_and_no_global_state_changes(blobs):
    def get_global_state():
        return torch.get_rng_state().tolist(), pickle.dumps(np.random.get_state()), random.getstate()  # noqa: NPY002

    before = get_global_state()
    first, repeated, other, unseeded = (
        make_small_classifier(random_state=seed).fit(*blobs) for seed in (1, 1, 2, None)
    )
    assert (
        have_equal_weights(first, repeated)
        and not have_equal_weights(first, other)
        and not have_equal_weights(first, unseeded)
    )
    assert get_global_state() == before


def test_fit_works_inside_no_grad(blobs):
    with torch.no_grad():
        assert make_small_classifier().fit(*blobs).score(*blobs) > 0.95


def test_a_model_fitted_on_a_gpu_predicts_without_one(blobs, monkeypatch):
    classifier = make_small_classifier().fit(*blobs).set_params(device="cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert pickle.loads(pickle.dumps(classifier)).score(*blobs) > 0.95


def test_the_leaderboard_describes_every_group(mixed_table, multi_group_classifier):
    leaderboard, groups = multi_group_classifier.leaderboard_, multi_group_classifier.plan_.groups
    names = [group.name for group in groups]
    assert sorted(leaderboard.index) == sorted(names) and leaderboard["log_loss"].is_monotonic_increasing
    assert tuple(leaderboard.loc[names, "weight"]) == multi_group_classifier.ensemble_.combiner.weights
    assert leaderboard["members"].sum() == len(multi_group_classifier.predict_members(mixed_table[0]))
    assert (leaderboard["error"] < multi_group_classifier.error_estimate_.baseline_error).all()


def test_probabilities_are_the_weighted_pool_of_the_group_means(mixed_table, multi_group_classifier):
    classifier, X = multi_group_classifier, mixed_table[0]
    members = np.split(
        classifier.predict_members(X), np.cumsum([group.n_members for group in classifier.plan_.groups])[:-1]
    )
    log_means = np.log([group.mean(0).clip(1e-6) for group in members])
    expected = softmax(np.tensordot(classifier.ensemble_.combiner.weights, log_means, 1), 1)
    np.testing.assert_allclose(classifier.predict_proba(X), expected, atol=1e-5)


def test_hard_voting_is_the_vote_count_with_the_soft_vote_as_tie_break():
    X, y = make_overlapping_classes(300, 0)
    classifier = make_small_classifier(voting="hard").fit(X, y)
    members = classifier.predict_members(X)
    expected = (np.eye(3)[members.argmax(2)].sum(0) + members.mean(0)) / 4
    np.testing.assert_allclose(classifier.predict_proba(X), expected, atol=1e-6)


def test_verbose_prints_the_leaderboard_and_the_estimate(blobs, capsys):
    classifier = make_small_classifier(verbose=True).fit(*blobs)
    captured = capsys.readouterr()
    assert captured.out == "" and "log_loss" in captured.err and classifier.error_estimate_.describe() in captured.err


def test_concurrent_predictions_of_every_group_are_correct(mixed_table, multi_group_classifier):
    classifier, tables = pickle.loads(pickle.dumps(multi_group_classifier)), [mixed_table[0][i:] for i in range(12)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(classifier.predict_proba, tables))
    for table, actual in zip(tables, results, strict=True):
        assert np.array_equal(actual, multi_group_classifier.predict_proba(table))


def test_estimate_seconds_covers_every_kind_of_group_without_fitting(mixed_table, monkeypatch):
    monkeypatch.setattr(timing, "PROBE_SECONDS", 0)
    classifier = make_default_classifier()
    assert 0 < classifier.estimate_seconds(*mixed_table) < math.inf and not hasattr(classifier, "classes_")
