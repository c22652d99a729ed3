"""Scoring ensembles from stored probabilities, and selecting between them."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from deepjury.studies.findings import Candidate, DesignComparison
from deepjury.studies.pools import Pool
from deepjury.studies.protocol import Design
from deepjury.studies.scoring import Losses, PoolScorer, SizeResult
from deepjury.studies.splits import Split
from deepjury.studies.trials import Trial


def score_members(positive_probabilities, labels, sizes, score_name="error", voting="soft", draw_count=5):
    """Score a binary pool from (member, row) probabilities of class 1, with the same rows in every part."""
    probabilities = np.stack([1 - positive_probabilities, positive_probabilities], 2).astype(np.float32)
    pool, split = Pool(probabilities, probabilities, 6.0, len(probabilities)), Split(*[np.arange(len(labels))] * 3)
    trial = Trial(Design(name="design"), {}, {"voting": voting}, sizes)
    return PoolScorer(labels, score_name, draw_count, 0).score_pool(trial, pool, split)


def test_ensembles_are_scored_from_stored_probabilities():
    """Each member misclassifies one row. The first is so confident that it decides a soft vote."""
    probabilities, labels = np.array([[0.0, 0.7, 0.7], [0.7, 0.4, 0.7], [0.7, 0.7, 0.4]]), np.ones(3, int)
    soft, hard = (score_members(probabilities, labels, [1, 3], voting=voting) for voting in ("soft", "hard"))
    assert soft[0].losses["error"].test_rows == pytest.approx([1 / 3] * 3) and soft[0].seconds == 2
    assert soft[1].losses["error"].test_rows.tolist() == [1, 0, 0] and not hard[1].losses["error"].test_rows.any()


def test_the_seed_variance_estimates_that_of_ensembles_with_new_seeds():
    rng, labels = np.random.default_rng(0), np.ones(200, int)
    row_logits = rng.normal(0.5, 1, 200)

    def generate_members(count):
        return expit(row_logits + rng.normal(size=(count, 1)) + rng.normal(size=(count, 200)))

    members = generate_members(40)
    single, full = (result.losses["error"] for result in score_members(members, labels, [1, 40], draw_count=200))
    assert single.seed_variance == pytest.approx((members < 0.5).mean(1).var(ddof=1))
    expected = np.std([(generate_members(40).mean(0) < 0.5).mean() for _ in range(200)])
    assert np.sqrt(full.seed_variance) == pytest.approx(expected, rel=0.35)


def test_log_loss_is_calibrated_except_for_the_default_ensemble():
    rng = np.random.default_rng(0)
    logits = rng.normal(-3, 2, 2000)
    labels, underconfident = (rng.random(2000) < expit(logits)).astype(int), expit(logits / 3)[None]
    for sizes, expected in (([1], expit(logits)), ([], underconfident[0])):
        [result] = score_members(underconfident, labels, sizes, "log_loss")
        assert result.losses["log_loss"].test_rows.mean() == pytest.approx(log_loss(labels, expected), rel=0.02)


def make_candidate(setting, validation_errors, row_errors):
    results = [
        SizeResult(2, {"error": Losses(validation_error, np.atleast_1d(errors), 0.02)}, 1, {})
        for validation_error, errors in zip(validation_errors, row_errors, strict=True)
    ]
    return Candidate(Trial(Design(name="design"), {"key": setting}, {}, [2]), results)


def test_calibration_recovers_from_probabilities_that_underflow():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (1, 2000))
    labels = (rng.random(2000) < expit(logits[0])).astype(int)
    [result] = score_members(expit(40 * logits), labels, [1], "log_loss")
    assert result.losses["log_loss"].test_rows.mean() < 1.15 * log_loss(labels, expit(logits[0]))


def test_each_split_selects_by_its_own_validation_rows_and_never_by_test_rows():
    candidates = [make_candidate("a", (0.1, 0.3), (0.8, 0.0)), make_candidate("b", (0.2, 0.1), (0.0, 0.6))]
    finding, row_errors = DesignComparison("error", np.arange(2)).select_finding("design", "design", candidates)
    assert row_errors.tolist() == [0.8, 0.6] and finding.setting == {"key": "b"}
    assert (finding.omniscient, finding.error_seed_sd) == pytest.approx((0.3, 0.1))


def test_the_interval_counts_groups_instead_of_repeated_rows():
    row_errors, groups = (np.arange(50) < 10).astype(float), np.tile(np.arange(50), 4)
    intervals = [
        DesignComparison("error", indices)
        .select_finding("design", "design", [make_candidate("a", [0.1], [row_errors[indices]])])[0]
        .interval
        for indices in (np.arange(50), groups)
    ]
    assert intervals[1] == pytest.approx(intervals[0])
