"""Whole studies, through `deepjury.study`."""

import itertools
import json
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_PARAMETERS
from report_helpers import MARKUP_TEXT, extract_plot_texts

from deepjury import JuryClassifier, TimeOrderedSplit, study
from deepjury.execution import executor
from deepjury.studies.protocol import Protocol

TINY_PARAMETERS = SMALL_PARAMETERS | {"epochs": 1}


@pytest.fixture(autouse=True)
def _skip_timing(monkeypatch):
    """Validate the parameters as `estimate_seconds` does, without its timing run."""
    monkeypatch.setattr("deepjury.estimators.fit_procedure.FitProcedure.estimate_seconds", lambda _: 1.0)


@pytest.fixture
def fit_calls(monkeypatch):
    """The estimator, `X` and keyword arguments of each call of `fit`."""
    calls, fit = [], JuryClassifier.fit
    monkeypatch.setattr(JuryClassifier, "fit", lambda *a, **k: calls.append((*a[:2], k)) or fit(*a, **k))
    return calls


def make_protocol(*designs, **fields):
    return Protocol(design=list(designs), **{"default_ensemble": False} | fields)


def test_the_verdict_says_whether_a_design_helps(blobs):
    equal = make_protocol({"name": "plain reseeding"}, {"name": "bagging", "bootstrap": 1.0})
    result = study(*blobs, designs=equal, **SMALL_PARAMETERS)
    assert result.verdict.startswith("Nothing differs") and result.verdict.endswith("% error.")
    unequal = make_protocol({"name": "plain reseeding", "learning_rate": 1e-6}, {"name": "trained"})
    result = study(*blobs, designs=unequal, **SMALL_PARAMETERS)
    assert result.verdict.startswith("Diversity helps: trained") and result.findings[2].p_reseeding < 0.001


def test_imbalanced_data_is_scored_by_log_loss_beside_the_default_ensemble(blobs, fit_calls, tmp_path):
    X, y = blobs[0][:160], (blobs[1][:160] == 0) & (np.arange(160) < 130)
    protocol = Protocol(design=[{"name": f"={MARKUP_TEXT}", "learning_rate": 1e-6}])
    result = study(X, y, cv=2, designs=protocol, compute_budget="fast", **TINY_PARAMETERS)
    assert [len(estimator.leaderboard_) > 1 for estimator, _, _ in fit_calls] == [False, False, True, True]
    default = result.findings[-1]
    assert result.score == "log_loss" and result.winner is default
    assert default.parameters == {"compute_budget": "fast", "random_state": 0}
    assert f"The default ensemble gives {default.log_loss:.4f} log loss, better than" in result.verdict
    assert result.table()["Log loss"].iloc[-1] == f"{default.log_loss:.4f}"

    result.write(tmp_path)
    assert json.loads((tmp_path / "study.json").read_text())["score"] == "log_loss"
    assert pd.read_csv(tmp_path / "study.csv")["design"][1] == f"'={MARKUP_TEXT}"
    page = (tmp_path / "study.html").read_text(encoding="utf-8")
    assert "<script" not in page and MARKUP_TEXT in extract_plot_texts(page)["Log loss against members"]

    forced = study(X, y, cv=2, designs=make_protocol({"name": "plain"}, score="error"), **TINY_PARAMETERS)
    assert forced.score == "error" and forced.winner.log_loss is None


def test_images_have_no_row_for_a_default_of_one_network_group(digits):
    result = study(digits[0][:60], digits[1][:60], cv=2, designs=Protocol(design=[{"name": "a"}]), **TINY_PARAMETERS)
    assert [finding.role for finding in result.findings] == ["single", "reseeding"]


@pytest.mark.filterwarnings("error:.*has no effect")
def test_pools_get_their_groups_and_times_without_warnings(blobs, fit_calls):
    X = pd.DataFrame(blobs[0])
    times, groups = np.random.default_rng(0).permutation(240), np.arange(240) % 29
    protocol = make_protocol(
        {"name": "no folds", "recipe": {"folds": "none"}},
        {"name": "folds", "recipe": {"folds": 2}},
        {"name": "bagging", "bootstrap": 1.0},
        {"name": "one network", "single": True},
        single_pool=1,
    )
    study(X, blobs[1], groups=groups, cv=TimeOrderedSplit(times, 2), designs=protocol, **TINY_PARAMETERS)
    assert [estimator.cv is None for estimator, _, _ in fit_calls] == [True] * 2 + [False] * 6
    for estimator, rows, fit_params in fit_calls:
        assert (pd.factorize(fit_params["groups"])[0] == pd.factorize(groups[rows.index])[0]).all()
        assert times[rows.index].max() < times[fit_params["X_val"].index].min()
        assert estimator.cv is None or (estimator.cv.times == times[rows.index]).all()


def test_a_parameter_gets_one_warning_if_it_has_no_effect_in_any_design(blobs):
    protocol = make_protocol({"name": "plain"}, {"name": "coded", "code": "ovr"})
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        study(*blobs, cv=2, designs=protocol, decoding="vote", guide_folds=2, **TINY_PARAMETERS)
    assert [str(record.message) for record in records] == ["guide_folds has no effect, because emphasis is None"]


def test_pools_are_reused_only_for_the_same_rows_and_parameters(blobs, fit_calls, tmp_path):
    def run_study(X, y, **overrides):
        fit_calls.clear()
        result = study(X, y, cv=2, designs=make_protocol({"name": "a"}), folder=tmp_path, **TINY_PARAMETERS | overrides)
        return len(fit_calls), result.findings[1].error

    X, y = pd.DataFrame(blobs[0]), blobs[1]
    fit_count, error = run_study(X, y)
    next(tmp_path.glob("pools/*")).write_bytes(b"truncated")
    assert fit_count == 2 and run_study(X, y) == (1, error) and run_study(X.copy(), y) == (0, error)
    assert run_study(X + 1, y)[0] == run_study(X, y[::-1])[0] == 2
    for overrides in ({"epochs": 2}, {"random_state": 1}, {"groups": np.arange(240) // 2}):
        assert run_study(X, y, **overrides)[0] == 2


def test_the_data_name_selects_overrides_of_the_base(blobs):
    base = {"epochs": 1, "hidden_layer_sizes": 4}
    protocol = make_protocol({"name": "a"}, pool=1, base=base, base_on={"small": {"epochs": 2}})
    winners = [study(*blobs, cv=2, designs=protocol, data_name=name).winner for name in ("large", "small")]
    assert [winner.parameters["epochs"] for winner in winners] == [1, 2]


def test_designs_that_differ_in_voting_share_their_members(blobs, step_counter, tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "time", SimpleNamespace(monotonic=itertools.count(step=1000).__next__))
    (X, X_test), (y, y_test) = (np.split(part, [180]) for part in blobs)
    base = SMALL_PARAMETERS | {"code": "ovo", "voting": "hard", "learning_rate": 0.002}
    designs = [{"name": "classes", "pool": 5}, {"name": "dichotomies", "pool": 5, "vote_on": "dichotomies"}]
    step_counts = []
    for count in (1, 2):
        protocol, step_counter.count = make_protocol(*designs[:count], base=base), 0
        result = study(X, y, X_test=X_test, y_test=y_test, designs=protocol, output_directory=tmp_path / str(count))
        step_counts.append(step_counter.count)
    assert step_counts[0] == step_counts[1] > 0
    assert [(cell.design, cell.members) for cell in result.cells][-2:] == [("classes", 5), ("dichotomies", 5)]
    assert result.cells[-1].seconds > 1000  # the reused training time counts
    assert [path.name for path in (tmp_path / "2").iterdir()] == ["pools"]


@pytest.mark.parametrize(("has_output_directory", "expected_time"), [(True, "0:02:00"), (False, "0:03:00")])
def test_the_expected_time_omits_reused_members(
    blobs, tmp_path, monkeypatch, capsys, has_output_directory, expected_time
):
    monkeypatch.setattr(JuryClassifier, "estimate_seconds", lambda *_: 30.0)
    designs = {"name": "soft"}, {"name": "hard", "voting": "hard"}, {"name": "bagging", "bootstrap": 1.0}
    protocol, output_directory = make_protocol(*designs), tmp_path if has_output_directory else None
    study(*blobs, cv=2, designs=protocol, output_directory=output_directory, verbose=True, **SMALL_PARAMETERS)
    assert f"expected time {expected_time} " in capsys.readouterr().err


@pytest.mark.parametrize("is_single", [False, True])
def test_the_method_names_a_pool_only_if_there_are_ensembles(blobs, is_single):
    protocol = make_protocol({"name": "plain", "single": is_single})
    method = study(*blobs, cv=2, designs=protocol, **TINY_PARAMETERS).method
    assert ("a pool of 3." in method, "pool" in method) == (not is_single, not is_single)


def test_an_interrupted_pool_resumes_from_its_last_epoch(blobs, step_counter, tmp_path):
    arguments = {"cv": 2, "designs": make_protocol({"name": "plain"}), **SMALL_PARAMETERS}
    expected = study(*blobs, **arguments).findings[0].error
    step_count, step_counter.count = step_counter.count, 0
    step_counter.interrupt_at = step_count // 2 - 1
    with pytest.raises(KeyboardInterrupt):
        study(*blobs, output_directory=tmp_path, **arguments)
    assert study(*blobs, output_directory=tmp_path, **arguments).findings[0].error == expected
    assert step_counter.count < 1.2 * step_count
