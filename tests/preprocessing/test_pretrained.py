import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from content_helpers import make_messages, make_photographs
from helpers import make_small_classifier
from PIL import Image
from sklearn.feature_extraction.text import HashingVectorizer

from deepjury import JuryClassifier
from deepjury.preprocessing.ngrams import BUCKET_COUNT, count_ngrams
from deepjury.preprocessing.pretrained.cache import EMBEDDING_CACHE, EmbeddingCache
from deepjury.preprocessing.pretrained.crops import compute_mirrored_centre, compute_padded_frame


def test_character_ngrams_equal_those_of_scikit_learn():
    texts = np.array([["The late, late parcel"], [""], ["返金\nplease"]], object)
    settings = {"n_features": BUCKET_COUNT, "alternate_sign": False, "norm": None}
    expected = HashingVectorizer(analyzer="char_wb", ngram_range=(1, 4), **settings).transform(texts[:, 0])
    _, counts = count_ngrams(texts)
    assert abs(counts - expected).sum() == 0


def test_crops_equal_those_of_pillow_and_keep_the_aspect_ratio():
    values = np.random.default_rng(0).random((30, 60), np.float32)
    image, bicubic = Image.fromarray(values), Image.Resampling.BICUBIC
    frame = np.pad(image.resize((20, 10), bicubic), ((5, 5), (0, 0)))
    np.testing.assert_allclose(compute_padded_frame(torch.tensor(values), 20), frame, atol=1e-5)
    centre = np.fliplr(image.resize((20, 20), bicubic, (15, 0, 45, 30)))
    np.testing.assert_allclose(compute_mirrored_centre(torch.tensor(values), 20), centre, atol=1e-5)


def test_text_embedding_does_not_depend_on_the_batch():
    classifier = make_small_classifier().fit(*make_messages(40))
    texts = ["late", "please help my refund is late again today", ""]
    stacked = classifier.predict_proba(texts)
    EMBEDDING_CACHE.clear_entries()
    np.testing.assert_allclose(stacked, [classifier.predict_proba([text])[0] for text in texts], atol=1e-5)


def test_cache_evicts_its_oldest_entry():
    cache = EmbeddingCache(16)
    for key in range(3):
        cache.add_embedding(key, np.zeros(1))
    assert [cache.get_embedding(key) is None for key in range(3)] == [True, False, False]


def test_pickled_weights_and_custom_code_are_rejected(tmp_path, get_backbone):
    directory = shutil.copytree(get_backbone("transformer"), tmp_path / "backbone")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "code.Config", "AutoModel": "code.Model"}}
    (directory / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="cannot be loaded"):
        JuryClassifier(backbone=directory).fit(*make_photographs(9))
    (directory / "model.safetensors").rename(directory / "pytorch_model.bin")
    with pytest.raises(ValueError, match="has no model.safetensors"):
        JuryClassifier(backbone=directory).fit(*make_photographs(9))
    with pytest.raises(ValueError, match="cannot compute"):
        JuryClassifier(backbone=get_backbone("text")).fit(*make_photographs(9))


@pytest.mark.hub
def test_failed_download_names_the_alternatives(monkeypatch):
    def fail_download(*arguments, **options):
        raise ConnectionError("no network")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", fail_download)
    with pytest.raises(ValueError, match='no network.*local directory.*encoder="conv"'):
        JuryClassifier().fit(*make_photographs(9))
    with pytest.raises(ValueError, match="no network.*local directory.*text_backbone=None"):
        JuryClassifier().fit(*make_messages(20))


@pytest.mark.hub
def test_default_text_backbone_generalizes_to_unseen_words():
    words = {"animal": "dog cat horse cow sheep goat rabbit wolf", "vehicle": "car bus truck train van tram taxi ship"}
    texts = [f"I saw a {word}" for text in words.values() for word in text.split()]
    classifier = make_small_classifier(epochs=20, learning_rate=0.003).fit(texts, np.repeat(list(words), 8))
    assert list(classifier.predict(["I saw a donkey", "I saw a lorry"])) == ["animal", "vehicle"]
