"""The selection of a candidate and a temperature."""

import numpy as np
import pytest
import torch
from helpers import make_overlapping_classes, make_small_classifier
from scipy.special import softmax

from deepjury.ensemble.calibration import LossTable
from deepjury.ensemble.out_of_fold import OutOfFoldScores
from deepjury.evaluation.scores import evaluate
from deepjury.io.dataset import Dataset


@pytest.mark.parametrize("temperature", [0.3, 4.0])
def test_calibration_recovers_a_known_temperature(temperature):
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(100_000, 4, generator=generator)
    labels = torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]
    scores = OutOfFoldScores(torch.arange(100_000), {"loss": logits[None] * temperature})
    assert LossTable(scores, labels.numpy(), np.ones(100_000)).select_best().temperature == pytest.approx(
        temperature, rel=0.03
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {"recipe": {"label_smoothing": 0.4}},
        {"switch_rate": 0.3},
        {"code": "ecoc"},
        {"code": "ovo", "switch_rate": 0.2, "bootstrap": 1.0},
        {"share_encoder": True, "switch_rate": 0.3, "n_members": 6},
    ],
)
def test_probabilities_are_calibrated_and_the_estimate_matches_the_test_error(parameters):
    classifier, test = (
        make_small_classifier(**{"batch_size": 256} | parameters).fit(*make_overlapping_classes(8000, 0)),
        Dataset(*make_overlapping_classes(8000, 1)),
    )
    result = evaluate(classifier, [test])
    assert result.calibration_error < 0.035
    assert classifier.left_out_error_ == pytest.approx(result.error, abs=0.04)


@pytest.mark.parametrize("repeat_count", [1, 2])
def test_the_selection_without_a_partition_equals_a_grid_search_on_the_other_rows(repeat_count):
    rng = np.random.default_rng(0)
    labels, weights, partitions = rng.integers(3, size=900), rng.uniform(0.5, 2, 900), np.arange(900) % 2
    signal = np.eye(3)[labels] * (1 + (partitions == np.arange(2)[:, None]))[:, None, :, None]
    logits = 2 * (signal + rng.normal(size=(2, repeat_count, 900, 3)))  # candidate i is better on partition i
    order = rng.permutation(900 * repeat_count)
    scores = {"loss": torch.tensor(logits.reshape(2, -1, 3)[:, order]).float()}
    table = LossTable(OutOfFoldScores(torch.tensor(order % 900), scores), labels, weights, partitions)
    temperatures = np.geomspace(0.2, 5, 150)
    for partition in (0, 1):
        rows = np.flatnonzero(partitions != partition)
        probabilities = softmax(logits[1 - partition] / temperatures[:, None, None, None], 3).mean(1)
        losses = -np.log(probabilities[:, rows, labels[rows]]) @ weights[rows]
        assert table.select_best(partition) == (1 - partition, pytest.approx(temperatures[losses.argmin()], rel=0.15))


def test_a_few_correct_predictions_do_not_give_certainty():
    labels = np.arange(10) % 2
    scores = OutOfFoldScores(torch.arange(10), {"loss": 3 * torch.eye(2)[None, labels]})
    temperature = LossTable(scores, labels, np.ones(10)).select_best().temperature
    assert softmax([3 / temperature, 0])[0] == pytest.approx(11 / 12, abs=0.01)
