"""The weights of the groups, and their pooling."""

import numpy as np
import pytest
import torch
from scipy.special import softmax

from deepjury.config.options import VotingOptions
from deepjury.ensemble.combiner import Combiner, fit_group_weights


def make_group_probabilities(true_weights, row_count=6000):
    """Return independent groups' probabilities, and labels sampled from their geometric pool."""
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=(len(true_weights), row_count, 3))
    labels = (np.tensordot(true_weights, logits, 1) + rng.gumbel(size=(row_count, 3))).argmax(1)
    return torch.tensor(softmax(logits, 2), dtype=torch.float32), labels


def test_known_weights_are_recovered_and_a_harmful_group_is_dropped():
    probabilities, labels = make_group_probabilities([0.9, 0.3, -0.1])
    weights = fit_group_weights(probabilities, labels, np.ones(6000), True)
    assert weights[:2] == pytest.approx([0.9, 0.3], abs=0.05) and weights[2] == 0
    assert fit_group_weights(probabilities, labels, np.ones(6000), False).min() > 0


def test_row_weights_select_the_rows_that_the_group_weights_fit():
    (probabilities, first_labels), (_, second_labels) = map(make_group_probabilities, ([1, -0.1], [-0.1, 1]))
    is_first = np.arange(6000) < 3000
    labels = np.where(is_first, first_labels, second_labels)
    assert fit_group_weights(probabilities, labels, 1e-6 + is_first, True).tolist() == [1, 0]


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_the_combination_follows_its_formula(voting):
    rng, weights, temperatures = np.random.default_rng(0), (0.7, 0.4), (2.0, 0.5)
    outputs = [rng.normal(size=(member_count, 50, 3)).astype(np.float32) for member_count in (3, 4)]
    combiner = Combiner(weights, tuple({"loss": value} for value in temperatures))
    aggregators = combiner.build_aggregators([None, None], VotingOptions(voting))
    actual = combiner.combine_outputs(aggregators, list(map(torch.tensor, outputs)))
    means = [
        softmax(values / temperature, 2).mean(0) for values, temperature in zip(outputs, temperatures, strict=True)
    ]
    expected = softmax(np.tensordot(weights, np.log(means), 1), 1)
    if voting == "hard":
        votes = np.average([np.eye(3)[values.argmax(2)].mean(0) for values in outputs], 0, weights)
        expected = (7 * votes + expected) / 8
    np.testing.assert_allclose(actual, expected, atol=1e-5)
