import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from content_helpers import make_photographs, write_photographs
from helpers import make_small_classifier, run_cli
from PIL import Image

from deepjury import JuryClassifier, load
from deepjury.estimators.image_encoder import resolve_image_input
from deepjury.preprocessing.pretrained.cache import EMBEDDING_CACHE
from deepjury.preprocessing.pretrained.image_embedding import ImageEmbeddingPreprocessor

FAST_OPTIONS = ("--preset", "fast", "--folds", 2)


def make_classifier(**changes):
    return JuryClassifier(**{"compute_budget": "fast", "cv": 2, "random_state": 0} | changes)


@pytest.mark.parametrize(("kind", "budget"), [("transformer", "fast"), ("conv", "best")])
def test_saved_and_exported_models_give_equal_predictions(tmp_path, get_backbone, kind, budget):
    directory = shutil.copytree(get_backbone(kind), tmp_path / "backbone")
    images, labels = make_photographs(30)
    classifier = make_classifier(backbone=directory, compute_budget=budget).fit(images / 255, labels)
    new_images, new_labels = make_photographs(6, (150, 200), seed=1)
    assert classifier.score(new_images / 255, new_labels) == 1
    with pytest.raises(ValueError, match="scale them"):
        classifier.predict(new_images)
    classifier.save(tmp_path / "model.jury")
    shutil.rmtree(directory)
    load(tmp_path / "model.jury").export(tmp_path / "model.onnx")
    mixtures = ((images[:5] / 2 + images[1:6] / 2) / 255).astype(np.float32)
    probabilities, _ = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"X": mixtures})
    np.testing.assert_allclose(probabilities, classifier.predict_proba(mixtures), atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "changes", "errors", "expected"),
    [
        ((72, 96, 3), {}, None, True),
        ((72, 96, 3), {"code": "ovo", "n_members": 3}, None, True),
        ((72, 96, 3), {"hidden_layer_sizes": (8,)}, None, False),
        ((28, 28, 3), {}, None, False),
        ((28, 28, 1), {"encoder": "pretrained"}, None, True),
        ((64, 64, 1), {}, None, False),
        ((32, 32, 3), {}, {"pretrained": 0.02}, True),
        ((32, 32, 3), {}, {"pretrained": 0.3, "conv": 0.2}, False),
        ((96, 96, 1), {}, {"pretrained": 0.3, "conv": 0.4}, True),
    ],
)
def test_choice_between_backbone_and_training_from_scratch(shape, changes, errors, expected):
    images, labels = make_photographs(12, shape[:2])
    parameters = JuryClassifier(**changes).get_params()
    _, schema = resolve_image_input(
        parameters, images[..., : shape[2]], labels, lambda overrides, X, y: errors[overrides["encoder"]]
    )
    assert (schema is not None) == expected


def test_small_photographs_are_tried_out_of_fold():
    assert make_classifier().fit(*make_photographs(30, (32, 32))).features_.kind == "photos"


def test_methods_of_the_papers_train_on_the_backbone():
    images, labels = make_photographs(60)
    methods = {"code": "ovo", "bootstrap": 1.0, "switch_rate": 0.1, "emphasis": (0.5, 0.5), "denoising": "layerwise"}
    classifier = make_small_classifier(encoder="pretrained", share_encoder={"epochs": 60}, **methods)
    assert classifier.fit(images, labels).score(images, labels) > 0.9
    assert classifier.estimate_seconds(images, labels) > 0


def test_study_on_the_backbone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photographs(tmp_path / "photos", 60)
    designs = 'default_ensemble = false\n[[design]]\nname = "plain"\n[[design]]\nname = "code"\ncode = "ovo"\n'
    (tmp_path / "designs.toml").write_text(designs)
    options = ("--encoder", "pretrained", "--n-members", 2, "--epochs", 3)
    result = run_cli("study", "photos", "--designs", "designs.toml", *options)
    assert result.status == 0, result.err


def test_lists_of_paths_and_images(tmp_path):
    table = write_photographs(tmp_path, 30)
    paths = [str(tmp_path / path) for path in table["photo"]]
    images = [Image.open(path).convert("RGB") for path in paths]
    for classifier in (make_classifier(), make_small_classifier(image_shape=(8, 8))):
        classifier.fit(paths, table["label"])
        assert classifier.score(images, table["label"]) == 1


def test_checkpoint_keeps_the_embeddings(tmp_path, monkeypatch):
    images, labels = make_photographs(30)
    classifier = make_classifier(checkpoint_dir=tmp_path / "checkpoint")
    expected = classifier.fit(images, labels).left_out_proba_
    EMBEDDING_CACHE.clear_entries()
    monkeypatch.setattr(ImageEmbeddingPreprocessor, "embed_rows", None)
    np.testing.assert_array_equal(classifier.fit(images, labels).left_out_proba_, expected)


def test_short_time_limit_lowers_the_resolution(monkeypatch, get_backbone, tmp_path):
    directory = shutil.copytree(get_backbone("transformer"), tmp_path / "backbone")
    (directory / "preprocessor_config.json").write_text('{"crop_size": {"height": 224, "width": 224}}')
    monkeypatch.setattr(ImageEmbeddingPreprocessor, "estimate_seconds", lambda *arguments: 100.0)
    classifier = make_classifier(backbone=directory, time_limit=60).fit(*make_photographs(30))
    assert classifier.ensemble_.preprocessors["image_embedding"].size == 112


def test_commands_on_a_directory(tmp_path, monkeypatch, get_backbone):
    monkeypatch.chdir(tmp_path)
    write_photographs(tmp_path / "photos", 30)
    shutil.make_archive("photos", "zip", "photos")
    backbone = ("--backbone", get_backbone("transformer"))
    assert run_cli("fit", "photos.zip", "-o", "m.jury", "--validation", "photos", *backbone, *FAST_OPTIONS).status == 0
    assert "blue/11.png,blue" in run_cli("predict", "m.jury", "photos").out
    shutil.move("photos/blue/11.png", "photos/red/11.png")
    assert run_cli("evaluate", "m.jury", "photos", "--report", "report.html").status == 0
    assert "most confident errors" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "photographs of any size" in run_cli("suspects", "photos", *FAST_OPTIONS).err


@pytest.mark.parametrize("other_columns", [{}, {"weight": np.arange(30) % 4}])
def test_image_column_is_relative_to_the_table_and_errors_name_the_row(tmp_path, other_columns):
    table = write_photographs(tmp_path / "data", 30).assign(**other_columns)
    table.to_csv(path := tmp_path / "data/table.csv", index=False)
    model = tmp_path / "m.jury"
    assert run_cli("fit", path, "--image-column", "photo", "-o", model, *FAST_OPTIONS).status == 0
    predictions = pd.Series(run_cli("predict", model, path).out.splitlines()[1:]).str.split(",").str[0]
    assert list(predictions) == list(table["label"])
    assert run_cli("evaluate", model, path, "--report", tmp_path / "report.html").status == 0
    corrupt_path = tmp_path / "data" / table["photo"][4]
    corrupt_path.write_bytes(corrupt_path.read_bytes()[:200])
    assert "in row 5 of column 'photo' cannot be read" in run_cli("predict", model, path).err
    (tmp_path / "data" / table["photo"][2]).unlink()
    assert "in row 3 of column 'photo' cannot be read (there is no file" in run_cli("predict", model, path).err
