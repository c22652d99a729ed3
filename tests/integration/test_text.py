import shutil

import numpy as np
import pandas as pd
import pytest
from content_helpers import make_messages
from helpers import make_small_classifier, run_cli

from deepjury import JuryClassifier, load


def make_classifier(**changes):
    return JuryClassifier(**{"compute_budget": "fast", "cv": 3, "random_state": 0} | changes)


def get_kinds(classifier):
    return {column.name: column.kind for column in classifier.features_.columns}


def test_list_of_strings_is_learnt_and_the_saved_model_needs_no_backbone_directory(tmp_path, get_backbone):
    directory = shutil.copytree(get_backbone("text"), tmp_path / "backbone")
    (texts, labels), (new_texts, new_labels) = make_messages(90), make_messages(40, seed=1)
    classifier = make_classifier(text_backbone=directory).fit(texts, labels)
    assert {"n-grams", "linear heads", "network heads"} <= set(classifier.leaderboard_.reset_index()["group"])
    assert classifier.score(pd.Series(new_texts), new_labels) == 1
    classifier.save(tmp_path / "model.jury")
    shutil.rmtree(directory)
    assert texts[0].encode() not in (tmp_path / "model.jury").read_bytes()
    edge_case_texts = ["", None, "late\nparcel", "refund " * 10_000, "荷物"]
    probabilities = load(tmp_path / "model.jury").predict_proba(edge_case_texts)
    np.testing.assert_allclose(probabilities, classifier.predict_proba(edge_case_texts), atol=1e-6)
    assert list(classifier.predict(edge_case_texts)[2:4]) == ["delivery", "billing"]
    assert classifier.distill(texts).score(new_texts, new_labels) > 0.8


def test_script_without_spaces_is_found_and_learnt_from_ngrams():
    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    texts = ["".join(map(chr, rng.integers(0x4E00, 0x4E40, 8))) + ("返金", "配送")[label] for label in labels]
    frame = pd.DataFrame({"message": texts})
    classifier = make_classifier().fit(frame[:90], labels[:90])
    assert classifier.score(frame[90:], labels[90:]) == 1


@pytest.mark.parametrize("text_backbone", ["auto", None])
def test_one_network_group_uses_text_and_other_columns(text_backbone):
    texts, topics = make_messages(300)
    frame = pd.DataFrame({"message": texts, "amount": np.random.default_rng(0).choice([-1.0, 1.0], 300)})
    labels = np.char.add(topics, frame["amount"].to_numpy().astype(str))
    classifier = make_small_classifier(text_backbone=text_backbone, epochs=20).fit(frame[:240], labels[:240])
    assert classifier.score(frame[240:], labels[240:]) > 0.7  # each column alone gives 0.5


def test_text_columns_declares_single_words_as_text():
    frame = pd.DataFrame({"code": [f"{'ab' if i % 2 else 'xy'}{i}" for i in range(60)], "size": np.arange(60) % 7})
    labels = np.arange(60) % 2
    assert get_kinds(make_small_classifier().fit(frame, labels))["code"] == "identifier"
    classifier = make_classifier(text_columns=["code"], text_backbone=None).fit(frame, labels)
    assert classifier.left_out_error_ == 0
    with pytest.raises(ValueError, match="kode"):
        make_classifier(text_columns=["kode"]).fit(frame, labels)


def test_repeated_descriptions_stay_categories_and_titles_are_text():
    indices = np.arange(300)
    frame = pd.DataFrame(
        {
            "diagnosis": [f"a long description of the diagnosis with the code {index % 20}" for index in indices],
            "title": [f"a title of review {index}" if index % 2 else "love it" for index in indices],
        }
    )
    classifier = make_small_classifier(text_backbone=None).fit(frame, indices % 2)
    assert get_kinds(classifier) == {"diagnosis": "category", "title": "text"}


def test_short_time_limit_skips_the_embedding(monkeypatch):
    from deepjury.preprocessing.pretrained.embedding import EmbeddingPreprocessor

    monkeypatch.setattr(EmbeddingPreprocessor, "estimate_seconds", lambda *arguments: 100.0)
    classifier = make_classifier(time_limit=60).fit(*make_messages(60))
    assert "text_embedding" not in classifier.ensemble_.preprocessors
    assert classifier.left_out_error_ == 0


def test_commands_on_a_csv_of_messages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, labels = make_messages(60)
    frame = pd.DataFrame({"message": texts, "zip": np.arange(60) % 20 + 1000, "label": labels})
    frame.to_csv("messages.csv", index=False)
    result = run_cli("fit", "messages.csv", "-o", "m.jury", "--text", "zip", "--text-backbone", "none", "--folds", 2)
    assert "text: message, zip" in result.err
    frame.loc[0, ["message", "label"]] = "<b>refund invoice charged</b>", "delivery"
    frame.to_csv("messages.csv", index=False)
    assert run_cli("evaluate", "m.jury", "messages.csv", "--report", "report.html").status == 0
    assert "&lt;b&gt;refund invoice" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "--ignore message" in run_cli("export", "m.jury", "-o", "m.onnx").err


def test_estimate_seconds_leaves_a_fitted_model_unchanged():
    texts, labels = make_messages(40)
    classifier = make_small_classifier().fit(texts, labels)
    expected = classifier.predict_proba(texts)
    classifier.set_params(warm_start=True, n_members=4).estimate_seconds(texts, labels)
    np.testing.assert_allclose(classifier.predict_proba(texts), expected, atol=1e-6)
