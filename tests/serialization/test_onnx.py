"""ONNX export, against ONNX Runtime."""

import json
import pickle

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from helpers import (
    build_custom_encoder,
    keep_all_groups,
    make_mixed_table,
    make_small_classifier,
    make_sparse_table,
    run_cli,
)

from deepjury import JuryClassifier
from deepjury.serialization import onnx as export


def predict_with_onnx(classifier, path, inputs):
    classifier.export(path)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    assert [put.name for put in session.get_inputs()] == list(inputs)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == classifier.classes_.tolist()
    probabilities, prediction = session.run(["probabilities", "prediction"], inputs)
    one_row = session.run(["probabilities"], {name: values[:1] for name, values in inputs.items()})[0]
    np.testing.assert_allclose(one_row, probabilities[:1], atol=1e-5)
    return probabilities, prediction


def test_a_mixed_table_has_one_input_for_each_column(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "id": np.arange(200),
            "view": np.where(rng.random(200) < 0.1, np.nan, rng.lognormal(size=200)),
            "clock": 1.7e9 + rng.random(200),
            "côté gauche": rng.choice(["red", "grün", ""], 200),
            "day": pd.Timestamp("1971-01-01") + pd.to_timedelta(rng.integers(-900, 900, 200), "D"),
        }
    )
    y = np.where((X["côté gauche"] == "grün") | (X["view"] > 2), "já", "no")
    classifier = make_small_classifier().fit(X, y)
    X.loc[0, "côté gauche"], X.loc[1, "view"], X.loc[2, "day"] = "unseen", np.inf, pd.NaT
    inputs = {name: X[name].to_numpy() for name in ("view", "clock", "côté gauche")}
    inputs["day"] = ((X["day"] - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    probabilities, prediction = predict_with_onnx(classifier, tmp_path / "m.onnx", inputs)
    np.testing.assert_allclose(probabilities, classifier.predict_proba(X), atol=1e-4)
    assert prediction.tolist() == classifier.predict(X).tolist()
    metadata = onnxruntime.InferenceSession(tmp_path / "m.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(metadata["categories"]) == {"côté gauche": ["", "grün", "red"]}


@pytest.mark.parametrize(
    "parameters",
    [
        {"code": "ovo", "split_code": True, "decoding": "vote", "voting": "hard"},
        {"code": "ecoc", "share_encoder": True, "vote_on": "dichotomies"},
    ],
)
def test_codes_and_votes_are_inside_the_graph(blobs, tmp_path, parameters):
    X, y = np.column_stack([np.ones(240), blobs[0]]), 10 * blobs[1]
    classifier = make_small_classifier(**parameters).fit(X, y)
    probabilities, prediction = predict_with_onnx(classifier, tmp_path / "m.onnx", {"X": X})
    np.testing.assert_allclose(probabilities, classifier.predict_proba(X), atol=1e-4)
    np.testing.assert_array_equal(prediction, classifier.predict(X))


@pytest.mark.parametrize(
    ("encoder", "distortion"),
    [("conv", {"views": True}), ("conv", {"mirror": True, "views": "mirror"}), (build_custom_encoder, {})],
)
def test_images_are_passed_on_their_original_scale(digits, tmp_path, encoder, distortion):
    X, y = digits
    classifier = make_small_classifier(
        n_members=1 if encoder == "conv" else 2, encoder=encoder, epochs=1, distortion=distortion
    ).fit(X, y)
    probabilities, _ = predict_with_onnx(classifier, tmp_path / "m.onnx", {"X": X[..., None].astype(np.float32)})
    np.testing.assert_allclose(probabilities, classifier.predict_proba(X), atol=1e-4)


def test_the_command_writes_a_file_without_local_paths(blobs, tmp_path):
    make_small_classifier().fit(*blobs).save(tmp_path / "m.jury")
    result = run_cli("export", tmp_path / "m.jury", "-o", tmp_path / "m.onnx")
    assert (result.status, result.out, result.err) == (0, "", f"Wrote {tmp_path / 'm.onnx'}\n")
    assert b".py" not in (tmp_path / "m.onnx").read_bytes()
    assert "also an input" in run_cli("export", tmp_path / "m.jury", "-o", tmp_path / "m.jury").err


def test_reserved_names_and_oversized_models_are_rejected(blobs, tmp_path, monkeypatch):
    X = pd.DataFrame(blobs[0], columns=[*"abcde", "prediction"])
    classifier = make_small_classifier().fit(X, blobs[1])
    with pytest.raises(ValueError, match="a column named 'prediction'"):
        classifier.export(tmp_path / "m.onnx")
    monkeypatch.setattr(export, "MAX_FILE_BYTES", 100)
    with pytest.raises(ValueError, match="distill the model"):
        classifier.export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("voting", "threshold"), [("soft", 0.2), ("hard", None)])
def test_all_groups_target_encoding_and_the_decision_rule_are_in_the_graph(
    multi_group_classifier, tmp_path, voting, threshold
):
    classifier = pickle.loads(pickle.dumps(multi_group_classifier)).set_params(voting=voting).set_threshold(threshold)
    X, _ = make_mixed_table(100, 1)
    X.loc[0, "shop"], X.loc[1, "b"], X.loc[2, "c"], X.loc[3, "a"] = "unseen", np.nan, np.inf, -np.inf
    probabilities, prediction = predict_with_onnx(
        classifier, tmp_path / "m.onnx", {name: X[name].to_numpy() for name in X}
    )
    np.testing.assert_allclose(probabilities, classifier.predict_proba(X), atol=1e-4)
    assert np.array_equal(prediction == "yes", probabilities[:, 1] >= (threshold or 0.5))
    assert "target_encoding" in classifier.ensemble_.preprocessors


def test_a_sparse_model_takes_dense_rows(sparse_classifier, tmp_path):
    X, _ = make_sparse_table(20, 1)
    probabilities, _ = predict_with_onnx(sparse_classifier, tmp_path / "m.onnx", {"X": X.toarray()})
    np.testing.assert_allclose(probabilities, sparse_classifier.predict_proba(X), atol=1e-4)


def test_groups_of_convolutional_networks_export_as_one_convolution_for_each_layer(digits, tmp_path):
    groups = {"first": {"hidden_layer_sizes": (4, 6)}, "second": {"hidden_layer_sizes": (5,)}}
    with keep_all_groups():
        classifier = JuryClassifier(network_groups=groups, epochs=2, device="cpu", random_state=0).fit(*digits)
    inputs = {"X": digits[0][..., None].astype(np.float32)}
    probabilities, _ = predict_with_onnx(classifier, tmp_path / "m.onnx", inputs)
    np.testing.assert_allclose(probabilities, classifier.predict_proba(digits[0]), atol=1e-4)
    assert [node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node].count("Conv") == 3
