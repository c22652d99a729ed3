"""The commands `study` and `reproduce`."""

import html
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_OPTIONS, run_cli
from report_helpers import MARKUP_TEXT, extract_plot_texts

from deepjury import JuryClassifier, load
from deepjury.io.dataset import Dataset
from deepjury.studies.protocol import PAPER_NAMES, load_paper_protocol


@pytest.fixture(autouse=True)
def _skip_timing(tmp_path, monkeypatch):
    """Validate the parameters as `estimate_seconds` does, without its timing run."""
    monkeypatch.setattr("deepjury.estimators.fit_procedure.FitProcedure.estimate_seconds", lambda _: 1.0)
    monkeypatch.chdir(tmp_path)


def test_study_writes_its_reports_and_a_command_that_trains_the_winner(blobs):
    pd.DataFrame(blobs[0]).assign(**{MARKUP_TEXT: blobs[1]})[:120].to_csv("my data.csv", index=False)
    options = ["--epochs", 2, "--folds", 2, "--preset", "fast"]
    output = run_cli("study", "my data.csv", "--target", MARKUP_TEXT, *SMALL_OPTIONS, *options)
    assert output.status == 0 and "28 pools; expected time" in output.err and "warning" not in output.err
    result, page = json.loads(Path("study/study.json").read_text()), Path("study/study.html").read_text("utf-8")
    names = [finding["design"] for finding in result["findings"]]
    assert names == pd.read_csv("study/study.csv")["design"].tolist() and names[8:] == ["default ensemble"]
    assert all(text in output.out for text in (result["verdict"], "Seed SD", *names))
    assert "<script" not in page and "http" not in re.sub(r"base64,[^\"]+", "", page)
    assert len(extract_plot_texts(page)) == 4

    assert run_cli(*shlex.split(html.unescape(re.search("<pre>(.*)</pre>", page)[1]))[1:]).status == 0
    expected = result["findings"][names.index(result["winner"])]["parameters"]
    actual = json.loads(json.dumps(load("model.jury").get_params()))
    assert expected.items() <= actual.items()


def test_study_applies_the_group_time_and_ignored_columns(blobs, monkeypatch):
    table = pd.DataFrame(blobs[0]).assign(person=np.arange(240) % 29, day=np.arange(240)[::-1], leak=blobs[1])
    table.assign(label=blobs[1]).to_csv("table.csv", index=False)
    Path("designs.toml").write_text("default_ensemble = false\n[[design]]\nname = 'bagging'\nbootstrap = 1.0")
    calls, fit = [], JuryClassifier.fit
    monkeypatch.setattr(JuryClassifier, "fit", lambda *a, **k: calls.append((a[1], k)) or fit(*a, **k))
    roles = ["--target", "label", "--ignore", "leak", "--group-column", "person", "--time-column", "day"]
    output = run_cli("study", "table.csv", *roles, "--folds", 2, "--designs", "designs.toml", *SMALL_OPTIONS)
    assert output.status == 0 and "warning" not in output.err and len(calls) == 2
    for X, fit_params in calls:
        training, validation = (table.iloc[rows.index - 1] for rows in (X, fit_params["X_val"]))
        assert not {"leak", "person"} & set(X) and len(fit_params["groups"]) == len(X)
        assert training["day"].max() < validation["day"].min()
        assert not set(training["person"]) & set(validation["person"])
    assert shlex.join(roles) in Path("study/study.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pool = ", "not valid TOML"),
        ("pool = 2\nsizes = [3]\n[[design]]\nname = 'a'", "cannot give an ensemble of 3"),
        ("[[design]]\nname = 'a'\n[[design]]\nname = 'a'", "got 'a' twice"),
        ("[[design]]\nname = 'a'\n[[design]]\nname = 'b'\nspeed = 1", "no parameter 'speed'"),
        ("[[design]]\nname = 'a'\ndecision_metric = 'f1'", "cannot take decision_metric='f1'"),
        ("[[design]]\nname = 'a'\n[[design]]\nname = 'b'\ngrid = {switch_rate = [0.95]}", "switch_rate must stay"),
    ],
)
def test_invalid_designs_are_rejected_before_any_pool_is_trained(text, message):
    Path("designs.toml").write_text(text)
    output = run_cli("study", "digits", "--designs", "designs.toml", "--epochs", 1)
    assert output.status == 2 and message in output.err and not Path("study/pools").exists()


@pytest.mark.parametrize("name", PAPER_NAMES)
def test_the_stored_studies_run(name, digits, monkeypatch):
    assert load_paper_protocol(name, "full").sizes == [25, 50, 100]
    monkeypatch.setattr("deepjury.io.sources.load_named", lambda *_: Dataset(digits[0][:60], digits[1][:60]))
    basic_parameters = (
        load_paper_protocol(name, "quick").apply_dataset_overrides("mnist-basic").build_base_parameters({})
    )
    assert basic_parameters["epochs"] == 15
    protocol = load_paper_protocol(name, "quick").model_copy(update={"data": ["mnist"]})
    monkeypatch.setattr("deepjury.studies.protocol.load_paper_protocol", lambda *_: protocol)
    output = run_cli("reproduce", name, "-o", ".", "--hidden-layer-sizes", 4, "--epochs", 1)
    assert output.status == 0 and "warning" not in output.err and "default ensemble" not in output.out
    assert all(text in output.out for text in ("1.58", "Quick scale", "Changed: --hidden"))
    assert ("(0.85)" in output.out) == (name == "2015") and Path("mnist/study.html").exists()
