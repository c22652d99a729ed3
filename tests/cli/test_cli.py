"""The command line."""

import io
import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_OPTIONS, run_cli
from PIL import Image

from deepjury import load

LABELS = np.array(["=1+1", "-1", "NA", "plain"])
FAST_OPTIONS = [*SMALL_OPTIONS, "--learning-rate", "0.02"]


@pytest.fixture(scope="module")
def table(blobs, tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "table.csv"
    frame = pd.DataFrame(blobs[0]).add_prefix("x").assign(kind=LABELS[blobs[1]], key=[f"@{i:04}" for i in range(240)])
    frame.loc[:4, "kind"] = ""
    frame.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def model(table):
    path = table.with_name("model.jury")
    outcome = run_cli("fit", table, "-o", path, "--target", "kind", *FAST_OPTIONS)
    assert (outcome.status, outcome.out) == (0, "")
    assert all(text in outcome.err for text in ("5 without a label", "identifier: key", "95% interval", "Saved"))
    assert "\x1b" not in outcome.err and "\r" not in outcome.err
    assert sorted(file.name for file in table.parent.iterdir()) == ["model.jury", "table.csv"]
    return path


def read_predictions(*arguments):
    outcome = run_cli("predict", *arguments)
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out), keep_default_na=False, dtype={"prediction": str})


def test_help_imports_no_numerical_library():
    for arguments in (["--help"], ["fit", "--help"]):
        process = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "deepjury", *arguments], capture_output=True, text=True
        )
        assert process.returncode == 0 and "Usage" in process.stdout
        assert not re.search(r"\| +(torch|sklearn|pandas|numpy)\n", process.stderr)


def test_a_fit_does_not_import_the_compiler_stack(tmp_path):
    arguments = ["fit", "digits", "-o", tmp_path / "m.jury", *SMALL_OPTIONS, "--set", "recipe.patience=1"]
    command = [sys.executable, "-X", "importtime", "-m", "deepjury", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(sympy|torch\._dynamo)\n", process.stderr)


def test_evaluate_uses_the_stored_target(model, table):
    outcome = run_cli("evaluate", model, table, "--json")
    result = json.loads(outcome.out)
    assert result["n"] == 235 and result["error"] < 0.05 and "5 rows have no label" in outcome.err
    assert f"Error {result['error']:.2%}" in run_cli("evaluate", model, table).out


def test_predict_keeps_order_ids_and_text(model, table, blobs):
    output = read_predictions(model, table, "--id-column", "key", "--proba")
    assert list(output)[:4] == ["key", "prediction", "confidence", "disagreement"]
    assert output["key"].tolist() == [f"'@{i:04}" for i in range(240)]
    assert (output["prediction"] == np.array(["'=1+1", "-1", "NA", "plain"])[blobs[1]]).mean() > 0.95
    np.testing.assert_allclose(output.filter(like="p("), load(model).predict_proba(pd.read_csv(table)), atol=2e-6)


def test_min_confidence_abstains(model, table):
    threshold = read_predictions(model, table)["confidence"].median() + 1e-7
    output = read_predictions(model, table, "--min-confidence", threshold)
    assert 100 < (output["prediction"] == "").sum() < 140
    assert output.query("prediction == ''")["confidence"].max() <= output.query("prediction != ''")["confidence"].min()


def test_a_failed_prediction_leaves_the_old_output(model, table, tmp_path):
    assert run_cli("predict", model, table, "-o", tmp_path / "out.csv").status == 0
    before = (tmp_path / "out.csv").read_text()
    (tmp_path / "bad.csv").write_text("x0,x1\n1,2\n")
    outcome = run_cli("predict", model, tmp_path / "bad.csv", "-o", tmp_path / "out.csv")
    assert "'x2'" in outcome.err and (tmp_path / "out.csv").read_text() == before and len(before.splitlines()) == 241


def test_options_mirror_the_parameters(tmp_path):
    options = "--preset sdae3-ovo --hidden-layer-sizes 8,4 --epochs 1 --n-members 2 --seed 5 --bootstrap .5"
    overrides = "--emphasis 0.5,1 --distortion elastic --denoising none --share-encoder --set noise.dropout=0.25"
    assert run_cli("fit", "digits", "-o", tmp_path / "m.jury", *options.split(), *overrides.split()).status == 0
    plan = load(tmp_path / "m.jury").plan_
    assert (plan.hidden_layer_sizes, plan.seed, plan.bootstrap, plan.emphasis) == ((8, 4), 5, 0.5, (0.5, 1))
    assert (plan.member_outputs, plan.denoising, plan.distortion.alpha) == (45, None, 36)
    assert (plan.noise.dropout, plan.noise.kind, plan.share_encoder.units) == (0.25, "masking", 64)
    assert json.loads(run_cli("evaluate", tmp_path / "m.jury", "digits", "--json").out)["n"] == 450


def test_a_directory_of_images_and_a_csv_of_pixels(digits, tmp_path):
    X, y = digits[0][:120] * 15, digits[1][:120]
    for index, (image, label) in enumerate(zip(X, y, strict=True)):
        (tmp_path / "images" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "images" / str(label) / f"{index}.png")
    pd.DataFrame(X.reshape(-1, 64)).assign(label=y).to_csv(tmp_path / "pixels.csv", index=False)
    for source, *options in (["images"], ["pixels.csv", "--image-shape", "8x8"]):
        assert run_cli("fit", tmp_path / source, "-o", tmp_path / "m.jury", *FAST_OPTIONS, *options).status == 0
        output = read_predictions(tmp_path / "m.jury", tmp_path / "images")
        assert (output["file"].str[0] == output["prediction"]).mean() > 0.9
        assert (
            read_predictions(tmp_path / "m.jury", tmp_path / "pixels.csv")["prediction"] == y.astype(str)
        ).mean() > 0.9


def test_unlabelled_validation_and_categorical_options(table, tmp_path):
    options = ["--unlabeled", table, "--validation", table, "--categorical", "x5"]
    outcome = run_cli("fit", table, "-o", tmp_path / "m.jury", "--target", "kind", *FAST_OPTIONS, *options)
    assert all(text in outcome.err for text in ("245 without a label", "validation rows", "identifier: x5"))


def test_from_adds_members(model, table, tmp_path):
    result = run_cli("fit", table, "--from", model, "--n-members", 5, "-o", tmp_path / "m.jury")
    assert result.status == 0 and "Added 2 members" in result.err
    old, new = (load(path).ensemble_.groups[0].members.weights["head.weight"] for path in (model, tmp_path / "m.jury"))
    assert len(new) == 5 and (new[:3] == old).all()


def test_suspects_names_the_mislabelled_row(table, tmp_path):
    frame = pd.read_csv(table, keep_default_na=False)
    row = frame.query("kind == 'plain'")["x3"].idxmax()
    frame.loc[row, "kind"] = "NA"
    frame.to_csv(tmp_path / "noisy.csv", index=False)
    lines = run_cli(
        "suspects", tmp_path / "noisy.csv", "--target", "kind", "--id-column", "key", "--top", 2, *FAST_OPTIONS
    ).out.splitlines()
    assert len(lines) == 3 and lines[1].startswith(f"{row + 1},'@{row:04},NA,plain,")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit nowhere.csv -o {tmp}/m.jury", "neither a file"),
        ("fit mnist -o {tmp}/m.jury", "could not download mnist"),
        ("fit {table} -o {tmp}/no/m.jury", "does not exist"),
        ("fit {table} -o {tmp}", "it is a directory"),
        ("fit {table} -o {table}", "also an input"),
        ("fit {table} -o {tmp}/m.jury --target kinds", "it has 'kind'"),
        ("fit {table} -o {tmp}/m.jury --target x0", "regression"),
        ("fit {table} -o {tmp}/m.jury --target kind --distortion elastic", "needs images"),
        ("fit digits -o {tmp}/m.jury --epochs many", "epochs"),
        ("fit digits -o {tmp}/m.jury --preset worst", "the presets are"),
        ("fit digits -o {tmp}/m.jury --set speed=1", "no parameter 'speed'"),
        ("fit {table} -o {tmp}/m.jury --from {model} --n-members 9 --epochs 2", "epochs has changed"),
        ("evaluate {table} {table}", "not a deepjury model"),
        ("evaluate {model} digits", "takes rows of"),
        ("evaluate {model} {table} --target key", "no label in the data"),
        ("predict {model} {table} -o {model}", "also an input"),
        ("predict {model} {table} -o {tmp}/1.PNG", "end its name in .csv"),
        ("fit digits -o {table}", "end its name in .jury"),
        ("export {model} -o {tmp}/m.jury", "end its name in .onnx"),
    ],
)
def test_bad_input_gets_a_short_message_and_status_2(arguments, message, table, model, tmp_path):
    outcome = run_cli(*(word.format(tmp=tmp_path, table=table, model=model) for word in arguments.split()))
    assert (outcome.status, outcome.out) == (2, "") and message in outcome.err
    assert len(outcome.err.splitlines()) <= 3 and not list(tmp_path.glob("m.jury*"))


def test_a_fit_that_diverges_leaves_no_file(tmp_path):
    outcome = run_cli("fit", "digits", "-o", tmp_path / "m.jury", *SMALL_OPTIONS, "--learning-rate", "1e4")
    assert outcome.status == 2 and "lower learning_rate" in outcome.err and not list(tmp_path.iterdir())


def test_demo():
    outcome = run_cli("demo")
    assert outcome.status == 0 and float(re.match(r"Error ([\d.]+)%", outcome.out)[1]) < 3


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_shows_the_remaining_time(tmp_path):
    import contextlib
    import pty

    controller, terminal = pty.openpty()
    command = [sys.executable, "-m", "deepjury", "fit", "digits", "-o", tmp_path / "m.jury", *FAST_OPTIONS]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        output = b""
        with contextlib.suppress(OSError):
            while text := os.read(controller, 4096):
                output += text
    os.close(controller)
    assert re.search(rb"Members.*%.*\d:\d\d:\d\d.*left", output)


def test_fit_accounts_for_every_row_and_lists_the_classes(tmp_path):
    rows = "".join(f"{index / 7:.3f},{'ab'[index % 2]}\n" for index in range(40))
    (tmp_path / "data.csv").write_text(f"x,label\n{rows},\n\n111.429,Total\n")
    log = run_cli("fit", tmp_path / "data.csv", "-o", tmp_path / "m.jury", *FAST_OPTIONS).err
    assert "Read 43 rows: 40 used, 3 skipped (empty row: 1, blank line: 1, row of totals: 1)" in log
    assert "Classes: a (20), b (20)" in log


@pytest.mark.parametrize("chunk_size", [1, 2**20])
def test_predictions_are_aligned_with_the_input(model, table, tmp_path, monkeypatch, chunk_size):
    monkeypatch.setattr("deepjury.io.delimited._CHUNK_CHARACTERS", chunk_size)
    header, *rows = table.read_text().splitlines()
    expected_header, *expected = run_cli("predict", model, table, "--id-column", "key").out.splitlines()
    lines = [header, ",,,,,,,", *rows[:220], "", ",,,,,,,", *rows[220:], ",,,,,,,", "", ""]
    (tmp_path / "data.csv").write_text("\n".join(lines))
    actual = run_cli("predict", model, tmp_path / "data.csv", "--id-column", "key").out.splitlines()
    expected = [expected_header, ",,,", *expected[:220], "", ",,,", *expected[220:], ",,,"]
    assert [line.split(",")[:2] for line in actual] == [line.split(",")[:2] for line in expected]


def test_output_is_utf_8_and_a_closed_pipe_does_not_stop_fit(tmp_path):
    rows = "".join(f"{index % 2 + index / 99},{['café', '日本'][index % 2]}\n" for index in range(40))
    (tmp_path / "data.csv").write_text(f"x,label\n{rows}", "utf-8")
    command, environment = [sys.executable, "-m", "deepjury"], os.environ | {"PYTHONIOENCODING": "cp1252"}
    read_end, write_end = os.pipe()
    os.close(read_end)
    fit_command = [*command, "fit", "data.csv", "-o", "m.jury", *FAST_OPTIONS]
    subprocess.run(fit_command, stdout=write_end, stderr=write_end, cwd=tmp_path, env=environment, check=True)
    os.close(write_end)
    output = subprocess.check_output([*command, "predict", "m.jury", "data.csv"], cwd=tmp_path, env=environment)
    assert {line.split(",")[0] for line in output.decode().splitlines()[1:]} == {"café", "日本"}


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    """Six similar rows for each of 40 people, whose labels are random, and a column that leaks the label."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("visits") / "visits.csv"
    people = np.repeat(np.arange(40), 6)
    frame = pd.DataFrame(rng.normal(size=(40, 8))[people] + rng.normal(0, 0.05, (240, 8))).add_prefix("x")
    labels = rng.choice(["No", "Yes"], 40)[people]
    days = pd.date_range("2024-01-01", periods=240).strftime("%d/%m/%Y")
    frame.assign(person=people, day=days, leak=labels, label=labels).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    ("options", "error_range", "max_row_count"),
    [
        ("--ignore person", (0, 0.15), 240),
        ("--group-column person", (0.3, 0.8), 240),
        ("--ignore person --time-column day", (0.25, 0.8), 120),
    ],
)
def test_groups_and_times_decide_the_folds(visits, tmp_path, options, error_range, max_row_count):
    arguments = ["--ignore", "leak", "--folds", 3, "--preset", "fast", *options.split()]
    outcome = run_cli("fit", visits, "-o", tmp_path / "m.jury", *arguments)
    estimator = load(tmp_path / "m.jury")
    assert error_range[0] <= estimator.left_out_error_ <= error_range[1]
    assert estimator.error_estimate_.describe() in outcome.err and "log_loss" in outcome.err
    assert estimator.error_estimate_.row_count == max_row_count
    pd.read_csv(visits).drop(columns=["person", "leak"]).to_csv(tmp_path / "new.csv", index=False)
    assert len(read_predictions(tmp_path / "m.jury", tmp_path / "new.csv")) == 240


def test_threshold_applies_to_the_positive_class(visits, tmp_path):
    options = ["--ignore", "leak", "--decision-metric", "f1", "--positive-class", "No", *FAST_OPTIONS]
    assert run_cli("fit", visits, "-o", tmp_path / "m.jury", *options).status == 0
    estimator = load(tmp_path / "m.jury")
    assert (estimator.positive_class, estimator.positive_class_) == ("No", "No")
    for options, label, threshold in (
        ([], "No", estimator.threshold_),
        (["--threshold", 0.8], "No", 0.8),
        (["--threshold", 0.8, "--positive-class", "Yes"], "Yes", 0.8),
    ):
        output = read_predictions(tmp_path / "m.jury", visits, "--proba", *options)
        assert ((output["prediction"] == label) == (output[f"p({label})"] >= threshold)).all()


def test_suspects_ranks_every_row_with_the_default_ensemble(table):
    outcome = run_cli("suspects", table, "--target", "kind", "--preset", "fast")
    assert "Ranked 235 of 240 rows" in outcome.err and "linear" in outcome.err


def test_suspects_ranks_every_image_with_the_default_ensemble(digits, tmp_path):
    np.savez(tmp_path / "images.npz", X=digits[0][:60], y=digits[1][:60])
    assert "Ranked 60 of 60 rows" in run_cli("suspects", tmp_path / "images.npz", "--preset", "fast").err


def test_model_keeps_the_decimal_mark_and_the_date_format(tmp_path):
    rows = [f"{1 + index % 9}.500\t01/0{1 + index % 7}/2024\t{'ab'[index % 9 > 4]}\n" for index in range(90)]
    (tmp_path / "train.tsv").write_text("x\tday\tlabel\n" + "".join(rows))
    arguments = ["fit", tmp_path / "train.tsv", "-o", tmp_path / "m.jury", *FAST_OPTIONS, "--decimal", ","]
    assert "--date-format" in run_cli(*arguments).err
    assert run_cli(*arguments, "--date-format", "%d/%m/%Y").status == 0
    (tmp_path / "row.tsv").write_text("x\tday\n8.500\t01/02/2024\n")
    expected = load(tmp_path / "m.jury").predict_proba(pd.DataFrame({"x": [8500], "day": ["2024-02-01"]}))
    output = read_predictions(tmp_path / "m.jury", tmp_path / "row.tsv", "--proba")
    np.testing.assert_allclose(output.filter(like="p("), expected, atol=2e-6)


def test_column_is_empty_only_if_no_chunk_has_a_value(model, table, tmp_path, monkeypatch):
    monkeypatch.setattr("deepjury.io.delimited._CHUNK_CHARACTERS", 3000)
    frame = pd.read_csv(table)
    for filled_index, status in ((0, 0), (239, 0), (-1, 2)):
        frame.assign(x1=frame["x1"].where(frame.index == filled_index)).to_csv(tmp_path / "a.csv", index=False)
        outcome = run_cli("predict", model, tmp_path / "a.csv")
        assert outcome.status == status
    assert "column 'x1' had values in training" in outcome.err
