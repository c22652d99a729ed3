"""Every pair of the papers' methods trains, saves and loads."""

import itertools

import numpy as np
import pytest
from helpers import make_small_classifier

from deepjury import load

PARAMETER_VALUES = {
    "encoder": ["dense", "conv"],
    "denoising": [None, "layerwise", "joint"],
    "code": [None, "ovo", "ovr", "sparse"],
    "split_code": [False, True],
    "bootstrap": [None, 1.0],
    "switch_rate": [0.0, 0.1],
    "emphasis": [None, (0.5, 0.5)],
    "distortion": [None, "elastic"],
    "share_encoder": [False, {"units": 16, "learning_rate": 0.02}],
    "voting": ["soft", "hard"],
}


def generate_pairwise_cover():
    """Yield a few parameter sets in which each value of each option meets each value of every other."""

    def list_pairs(parameters):
        return set(itertools.combinations(map(str, parameters.items()), 2))

    parameter_sets = [
        dict(zip(PARAMETER_VALUES, values, strict=True)) for values in itertools.product(*PARAMETER_VALUES.values())
    ]
    parameter_sets = [parameters for parameters in parameter_sets if parameters["code"] or not parameters["split_code"]]
    pair_sets = [list_pairs(parameters) for parameters in parameter_sets]
    uncovered = set().union(*pair_sets)
    while uncovered:
        best = max(range(len(parameter_sets)), key=lambda index: len(pair_sets[index] & uncovered))
        uncovered -= pair_sets[best]
        yield parameter_sets[best]


@pytest.mark.parametrize(
    "parameters", list(generate_pairwise_cover()), ids=lambda parameters: "-".join(map(str, parameters.values()))
)
def test_every_method_combines_with_every_other(digits, parameters, tmp_path):
    X, y = digits[0][digits[1] < 3], digits[1][digits[1] < 3]
    classifier = make_small_classifier(n_members=2, epochs=5, **parameters).fit(
        X[:200], y[:200], X_unlabeled=X[200:240]
    )
    assert classifier.score(X[240:], y[240:]) > 0.8
    classifier.save(tmp_path / "model.jury")
    assert np.array_equal(load(tmp_path / "model.jury").predict_proba(X), classifier.predict_proba(X))
