"""`pytest tests/integration/test_gpu.py` checks the CUDA path against the CPU."""

import pickle
import warnings
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import make_mixed_table, make_small_classifier
from torch import nn

from deepjury import JuryClassifier, load
from deepjury.training import trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

PARAMETER_SETS = [
    {"encoder": "dense", "denoising": "layerwise", "code": "ovo", "switch_rate": 0.1, "bootstrap": 1.0},
    {"encoder": "dense", "share_encoder": True, "emphasis": (0.5, 0.5), "distortion": "elastic"},
    {"encoder": "conv"},
    {"encoder": lambda: nn.Conv2d(1, 4, 3)},
]


@pytest.mark.parametrize("parameters", PARAMETER_SETS)
def test_a_gpu_trains_what_the_cpu_trains(digits, parameters):
    parameters = parameters | {"epochs": 2, "learning_rate": 0.002, "recipe": {"optimizer": "sgd"}}
    cpu, gpu = (
        make_small_classifier(device=d, **parameters).fit(*digits).predict_proba(digits[0]) for d in ("cpu", "cuda")
    )
    assert np.abs(cpu - gpu).mean() < 0.01


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("parameters", [{"encoder": "dense"}, *PARAMETER_SETS[:3]])
def test_a_graph_trains_what_single_launches_train(digits, monkeypatch, parameters, precision):
    recipe = {"optimizer": "sgd", "precision": precision}
    classifier, probabilities = (
        make_small_classifier(device="cuda", epochs=2, learning_rate=0.002, recipe=recipe, **parameters),
        {},
    )
    for replay in (False, True):
        monkeypatch.setattr(trainer, "should_use_cuda_graph", mock.Mock(return_value=replay))
        with mock.patch.object(torch.cuda, "graph", wraps=torch.cuda.graph) as recorder:
            models = classifier.fit(*digits), classifier.distill(digits[0], epochs=1)
        assert recorder.called == replay
        probabilities[replay] = np.stack([model.predict_proba(digits[0]) for model in models])
    assert np.abs(probabilities[True] - probabilities[False]).mean() < 0.001


def test_the_host_synchronizes_no_more_often_in_an_epoch_of_more_steps(digits):
    def count_synchronizations(batch_size):
        with warnings.catch_warnings(record=True, action="always") as warning_records:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                make_small_classifier(device="cuda", encoder="dense", epochs=3, batch_size=batch_size).fit(*digits)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return sum("synchroniz" in str(warning.message) for warning in warning_records)

    few, many = count_synchronizations(16), count_synchronizations(4)
    assert 0 < many <= few


def test_the_defaults_take_the_gpu_and_the_model_opens_on_the_cpu(digits, tmp_path):
    torch.cuda.reset_peak_memory_stats()
    classifier = JuryClassifier(random_state=0).fit(*digits)
    assert torch.cuda.max_memory_allocated() > 0 and classifier.score(*digits) > 0.98
    assert b"cuda" not in pickle.dumps(classifier)
    classifier.save(tmp_path / "model.jury")
    on_cpu = load(tmp_path / "model.jury").set_params(device="cpu")
    np.testing.assert_allclose(on_cpu.predict_proba(digits[0]), classifier.predict_proba(digits[0]), atol=0.02)


def test_the_default_groups_of_a_table_train_and_predict_on_the_gpu():
    X, y = make_mixed_table(3000, 0)
    cpu, gpu = (JuryClassifier(device=device, random_state=0).fit(X, y) for device in ("cpu", "cuda"))
    assert np.abs(cpu.predict_proba(X) - gpu.predict_proba(X)).mean() < 0.02
