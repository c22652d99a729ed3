"""Distillation."""

import numpy as np
import pandas as pd
import pytest
from helpers import make_mixed_table, make_small_classifier, make_sparse_table, run_cli

from deepjury import load, load_named


@pytest.mark.parametrize(
    "parameters", [{}, {"code": "ovo", "split_code": True}, {"share_encoder": True}, {"denoising": "layerwise"}]
)
def test_one_network_learns_the_probabilities_of_any_network_group(blobs, parameters):
    X, y = blobs
    classifier = make_small_classifier(**parameters).fit(X, y)
    student = classifier.distill(X, hidden_layer_sizes=32)
    between = (X[:120] + X[120:]) / 2  # where the labels alone would not tell
    assert student.predict_members(X).shape == (1, 240, 4)
    assert student.plan_.hidden_layer_sizes == (32,)
    assert np.abs(student.predict_proba(between) - classifier.predict_proba(between)).mean() < 0.04


def test_student_batch_norm_uses_the_statistics_of_its_mixed_inputs():
    digits = load_named("digits")
    X, y = digits.X[:400], digits.y[:400]
    classifier = make_small_classifier(hidden_layer_sizes=(8, 8), learning_rate="auto").fit(X, y)
    # Under the statistics of unmixed rows, the gap is some 0.011.
    assert np.abs(classifier.distill(X).predict_proba(X) - classifier.predict_proba(X)).mean() < 0.009


def test_an_image_student_is_saved_and_loaded_but_rejects_warm_start(digits, tmp_path):
    X, y = digits
    student = make_small_classifier(hidden_layer_sizes=(8, 8), epochs=3).fit(X, y).distill(X, epochs=4)
    assert student.score(X, y) > 0.9
    student.save(tmp_path / "s.jury")
    opened = load(tmp_path / "s.jury")
    np.testing.assert_array_equal(opened.predict_proba(X), student.predict_proba(X))
    with pytest.raises(ValueError, match="not support a distilled"):
        opened.set_params(warm_start=True, n_members=2).fit(X, y)


def test_the_command_needs_no_labels_and_compares_on_test_rows(blobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(blobs[0], columns=list("abcdef")).assign(kind=blobs[1])
    train, test = table[:160], table[160:]
    classifier = make_small_classifier().fit(train.drop(columns="kind"), train["kind"])
    classifier.save("m.jury")
    train.drop(columns="kind").to_csv("rows.csv", index=False)
    test.to_csv("test.csv", index=False)

    result = run_cli("distill", "m.jury", "rows.csv", "-o", "s.jury", "--test", "test.csv")
    printed = dict(line.strip().rsplit(None, 1) for line in result.out.splitlines()[1:])
    assert list(printed) == ["Jury", "One member, on average", "Distilled network"]
    assert printed["Distilled network"] == f"{1 - load('s.jury').score(test, test['kind']):.2%}"
    assert "--test" in run_cli("distill", "m.jury", "rows.csv", "-o", "s.jury", "--epochs", 1).err

    rejected = run_cli("distill", "m.jury", "rows.csv", "-o", "t.jury", "--epochs", 0)
    assert (rejected.status, "epochs" in rejected.err) == (2, True)
    assert run_cli("distill", "m.jury", "rows.csv", "-o", "t.jury", "--test", "rows.csv").status == 2
    assert not (tmp_path / "t.jury").exists()


def test_a_student_learns_a_multi_group_teacher(mixed_table, multi_group_classifier, tmp_path):
    multi_group_classifier.distill(mixed_table[0]).save(tmp_path / "student.jury")
    student, (X, _) = load(tmp_path / "student.jury"), make_mixed_table(300, 1)
    expected = multi_group_classifier.predict_proba(X)
    assert student.plan_.n_members == 1
    assert np.abs(student.predict_proba(X) - expected).mean() < 0.25 * np.abs(expected - expected.mean(0)).mean()


def test_a_student_learns_a_sparse_teacher(sparse_classifier):
    student = sparse_classifier.distill(make_sparse_table(120, 0)[0], hidden_layer_sizes=8, epochs=20)
    assert student.score(*make_sparse_table(100, 1)) > 0.95


def test_a_shallower_student_keeps_the_conv_settings_of_its_layers(digits):
    recipe = {"pool_after": (1, 3), "kernel_sizes": (5, 3, 1)}
    teacher = make_small_classifier(hidden_layer_sizes=(4, 4, 4), epochs=1, recipe=recipe).fit(*digits)
    recipe = teacher.distill(digits[0], hidden_layer_sizes=(4, 4), epochs=1).plan_.recipe
    assert (recipe.pool_after, recipe.kernel_sizes) == ((1,), (5, 3))
