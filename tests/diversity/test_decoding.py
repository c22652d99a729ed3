"""Decoding and voting, against computations written out element by element."""

import itertools
import math

import numpy as np
import pytest
import torch
from helpers import make_small_classifier

from deepjury import make_code
from deepjury.diversity.codes import CODES
from deepjury.diversity.decoding import VoteAggregator, compute_class_scores


def compute_min_distance(code):
    return min(int((first * second == -1).sum()) for first, second in itertools.combinations(code, 2))


def make_random_case(seed):
    rng = np.random.default_rng(seed)
    code = make_code(rng.choice(CODES), int(rng.integers(2, 8)), seed=seed)
    outputs = rng.normal(size=(int(rng.integers(1, 7)), 20, code.shape[1])) * 3
    return code.astype(float), outputs


def select_vote_winner(code, signs, margins):
    """Return the nearest word in Hamming distance, with a 0 at distance one half; then the larger margin."""
    hamming = [sum((1 - bit * sign) / 2 for bit, sign in zip(word, signs, strict=True)) for word in code]
    return max(range(len(code)), key=lambda k: (-hamming[k], code[k] @ margins))


@pytest.mark.parametrize("seed", range(25))
def test_loss_decoding_is_the_likelihood_of_each_word(seed):
    code, outputs = make_random_case(seed)
    proba = VoteAggregator(torch.tensor(code), temperature=2.0).compute_member_probabilities(torch.tensor(outputs))[0]
    for row, actual in zip(outputs[0], proba, strict=True):
        terms = [[-math.log1p(math.exp(-bit * f)) for bit, f in zip(w, row, strict=True) if bit] for w in code]
        likelihood = np.exp([np.mean(values) * np.mean([len(t) for t in terms]) / 2 for values in terms])
        np.testing.assert_allclose(actual, likelihood / likelihood.sum(), rtol=1e-6)


@pytest.mark.parametrize("seed", range(25))
def test_vote_decoding_and_both_orders_of_hard_voting(seed):
    code, outputs = make_random_case(seed)
    aggregator = {"code": torch.tensor(code), "decoding": "vote", "voting": "hard"}
    members = VoteAggregator(**aggregator).compute_member_probabilities(torch.tensor(outputs)).numpy()
    by_class = VoteAggregator(**aggregator).compute_probabilities(torch.tensor(outputs)).numpy()
    by_dichotomy = (
        VoteAggregator(**aggregator, vote_on="dichotomies").compute_probabilities(torch.tensor(outputs)).numpy()
    )
    for row in range(outputs.shape[1]):
        member_votes = [select_vote_winner(code, np.sign(values), values) for values in outputs[:, row]]
        assert members[:, row].argmax(1).tolist() == member_votes
        winner = max(range(len(code)), key=lambda k: (member_votes.count(k), members[:, row, k].sum()))
        assert by_class[row].argmax() == winner
        yes = (outputs[:, row] > 0).sum(0) + (1 / (1 + np.exp(-outputs[:, row]))).mean(0)
        margins = np.log(yes / (len(outputs) + 1 - yes))
        assert by_dichotomy[row].argmax() == select_vote_winner(code, np.sign(margins), margins)
    np.testing.assert_allclose([by_class.sum(1), by_dichotomy.sum(1)], 1)


@pytest.mark.parametrize("seed", range(25))
def test_a_code_corrects_fewer_errors_than_half_its_distance(seed):
    code, _ = make_random_case(seed)
    rng = np.random.default_rng(seed)
    outputs = np.where(code == 0, rng.choice((-1, 1), code.shape), code)
    for word in outputs:
        word[rng.choice(len(word), (compute_min_distance(code) - 1) // 2, replace=False)] *= -1
    if len(set(np.abs(code).sum(1))) == 1:  # words of unequal length have no such guarantee
        scores = compute_class_scores(torch.tensor(outputs), torch.tensor(code), "vote")
        assert scores.argmax(1).tolist() == list(range(len(code)))
    assert compute_class_scores(torch.tensor(code), torch.tensor(code), "loss").argmax(1).tolist() == list(
        range(len(code))
    )


def test_a_tie_goes_to_the_larger_margin_and_not_the_lower_class():
    cycle = torch.tensor([[1.0, -5.0, 1.0]])  # 0 beats 1, 2 beats 0 by far, 1 beats 2
    assert compute_class_scores(cycle, torch.tensor(make_code("ovo", 3)).float(), "vote").argmax() == 2


@pytest.mark.parametrize("decoding", ["loss", "vote"])
@pytest.mark.parametrize("vote_on", ["classes", "dichotomies"])
def test_probabilities_are_finite_when_every_one_vs_rest_output_is_negative(decoding, vote_on):
    aggregator = VoteAggregator(torch.tensor(make_code("ovr", 3)).float(), decoding, vote_on=vote_on)
    proba = aggregator.compute_probabilities(torch.tensor([[[-500.0, -40.0, -1e4]]]))
    assert proba.isfinite().all() and proba.sum() == pytest.approx(1) and proba.argmax() == 1


def test_voting_and_decoding_change_on_a_fitted_model(blobs):
    classifier, seen = make_small_classifier(code="ovo").fit(*blobs), set()
    for voting, decoding, vote_on in itertools.product(("soft", "hard"), ("loss", "vote"), ("classes", "dichotomies")):
        proba = classifier.set_params(voting=voting, decoding=decoding, vote_on=vote_on).predict_proba(blobs[0])
        np.testing.assert_allclose(proba.sum(1), 1, atol=1e-6)
        assert (proba.argmax(1) == classifier.predict(blobs[0])).all() and classifier.score(*blobs) > 0.95
        seen.add(proba.tobytes())
    assert len(seen) == 8
