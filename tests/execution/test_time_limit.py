"""`time_limit`, on a simulated clock."""

import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import have_equal_weights, keep_all_groups, make_default_classifier, make_small_classifier

from deepjury.ensemble.fitting import EnsembleTrainer
from deepjury.training.optimizer import Optimizer, compute_schedule_factor


@pytest.fixture
def clock(monkeypatch):
    """A clock on which a network's training step takes one second, and nothing else takes any time."""
    state, set_progress = SimpleNamespace(now=0.0, factors=[]), Optimizer.set_progress

    def advance_clock(self, progress):
        state.now += 1
        state.factors.append(compute_schedule_factor("decay", progress))
        set_progress(self, progress)

    monkeypatch.setattr(Optimizer, "set_progress", advance_clock)
    for name, module in list(sys.modules.items()):
        if name.startswith("deepjury.") and getattr(module, "time", None) is time:
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: state.now))
    return state


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"denoising": "layerwise"},
        {"code": "ovr", "split_code": True},
        {"emphasis": "auto", "share_encoder": {"epochs": 500, "learning_rate": 0.02}},
    ],
    ids=str,
)
def test_a_time_limit_is_kept_with_a_complete_schedule(blobs, clock, parameters):
    classifier = make_small_classifier(epochs=10_000, n_members=100, time_limit=300, **parameters).fit(*blobs)
    assert 270 <= len(clock.factors) <= 330 and classifier.score(*blobs) > 0.95
    assert clock.factors[-1] < 0.05 * max(clock.factors) and classifier.plan_.n_members < 100


def test_a_time_limit_drops_members_before_epochs_and_changes_nothing_if_not_reached(digits, clock, capsys):
    parameters = {"encoder": "conv", "n_members": 10, "epochs": 2, "batch_size": 40, "recipe": {"label_smoothing": 0}}
    limited = make_small_classifier(time_limit=65, verbose=True, **parameters).fit(*digits)
    assert "time_limit=65 allowed 3 of the 10 planned members" in capsys.readouterr().err
    assert limited.plan_.n_members == 3 and len(clock.factors) == 3 * 20
    assert have_equal_weights(
        make_small_classifier(time_limit=10**6, **parameters).fit(*digits),
        make_small_classifier(**parameters).fit(*digits),
    )


def test_an_expired_time_limit_still_trains_and_warns(blobs):
    with pytest.warns(UserWarning, match="too short for this job"):
        assert make_small_classifier(time_limit=1e-6).fit(*blobs).score(*blobs) > 0.9


def test_a_limit_that_is_not_reached_changes_no_group(mixed_table, multi_group_classifier, clock):
    with keep_all_groups():
        limited = make_default_classifier(time_limit=10**5).fit(*mixed_table)
    assert np.array_equal(
        limited.predict_members(mixed_table[0]), multi_group_classifier.predict_members(mixed_table[0])
    )


def test_a_short_limit_is_kept_and_every_group_keeps_all_folds(mixed_table, clock):
    make_default_classifier(cv=3).fit(*mixed_table)
    time_limit, clock.now = 0.8 * clock.now, 0.0
    classifier = make_default_classifier(cv=3, time_limit=time_limit).fit(*mixed_table)
    assert 0 < clock.now <= time_limit
    assert set(classifier.leaderboard_["members"]) == {3} and classifier.error_estimate_.row_count == 200


def test_groups_after_the_deadline_are_dropped_whole(mixed_table, multi_group_classifier, clock, monkeypatch):
    build_context = EnsembleTrainer.build_context

    def exhaust_time_limit(self, *arguments):
        clock.now += 100
        return build_context(self, *arguments)

    monkeypatch.setattr(EnsembleTrainer, "build_context", exhaust_time_limit)
    classifier = make_default_classifier(time_limit=100).fit(*mixed_table)
    [group], first_group = classifier.plan_.groups, multi_group_classifier.plan_.groups[0]
    assert (group.name, group.n_members) == (first_group.name, first_group.n_members)
    assert len(classifier.leaderboard_) == 1 and classifier.error_estimate_.row_count == 200


def test_n_jobs_does_not_change_a_fit_with_a_short_limit(blobs, clock):
    single, parallel = (make_small_classifier(epochs=1000, time_limit=30, n_jobs=n).fit(*blobs) for n in (1, 2))
    assert have_equal_weights(single, parallel) and 50 <= clock.now <= 60
