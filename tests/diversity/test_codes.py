"""Output codes."""

import itertools

import numpy as np
import pytest
from helpers import get_member_weights, make_small_classifier

from deepjury import make_code
from deepjury.diversity.codes import CODES, check_code, compute_distances


def compute_min_distance(code):
    return min(int((first * second == -1).sum()) for first, second in itertools.combinations(code, 2))


@pytest.mark.parametrize("kind", CODES)
@pytest.mark.parametrize("n_classes", [2, 3, 4, 5, 8, 13])
def test_words_differ_and_no_column_is_constant_repeated_or_a_complement(kind, n_classes):
    for seed in range(8 if n_classes <= 5 else 2):
        code = make_code(kind, n_classes, seed=seed)
        assert len(code) == n_classes and compute_min_distance(code) >= 1
        assert all({1, -1} <= set(column) for column in code.T)
        assert len({tuple(column) for column in np.vstack([code.T, -code.T])}) == 2 * code.shape[1]
        assert compute_distances(code)[np.triu_indices(n_classes, 1)].min() == compute_min_distance(code)


def test_fixed_codes_have_their_known_matrices():
    assert make_code("ovo", 3).tolist() == [[1, 1, 0], [-1, 0, 1], [0, -1, -1]]
    assert make_code("ovr", 3).tolist() == [[1, -1, -1], [-1, 1, -1], [-1, -1, 1]]
    assert make_code("ecoc", 6).shape == (6, 31) and compute_min_distance(make_code("ecoc", 6)) == 16
    assert (make_code("sparse", 10) == 0).mean() == 0.5


@pytest.mark.parametrize("seed", range(10))
def test_ten_classes_in_fifteen_columns_reach_distance_seven(seed):
    assert compute_min_distance(make_code("dense", 10, 15, seed)) >= 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("dense", 3, 4), "only 3 such dichotomies"),
        (("dense", 10, 3), "found no code"),
        (("ovo", 200), "use code='ecoc'"),
        (("exhaustive", 40), "use code='ecoc'"),
        (("ovo", 4, 5), "is fixed"),
        (("one-vs-one", 4), "one of ovo"),
    ],
)
def test_impossible_codes_are_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_code(*arguments)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1], [-1]], "one row for each of the 3"),
        ([[1, 0], [0, 1], [1, 1]], "column 0 lacks"),
        ([[2], [-1], [1]], "only"),
        ([[1], [-1], [1]], "classes 0 and 2"),
    ],
)
def test_a_user_matrix_is_validated(matrix, message):
    with pytest.raises(ValueError, match=message):
        check_code(matrix, 3)


@pytest.mark.parametrize("code", [*CODES, [[1], [-1]]])
@pytest.mark.parametrize("split_code", [False, True])
def test_two_classes_work_with_every_code(blobs, code, split_code):
    X, y = blobs[0], blobs[1] > 1
    assert make_small_classifier(code=code, split_code=split_code).fit(X, y).score(X, y) > 0.95


def test_split_code_trains_a_network_for_each_dichotomy(blobs):
    classifier = make_small_classifier(code="ovo", split_code=True).fit(*blobs)
    assert get_member_weights(classifier)["head.weight"].shape == (3 * 6, 16, 1)
    assert classifier.predict_members(blobs[0]).shape == (3, 240, 4) and classifier.score(*blobs) > 0.95


def test_one_vs_one_with_a_hundred_classes():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 100
    X = rng.normal(size=(100, 20))[y] + rng.normal(0, 0.05, (600, 20))
    classifier = make_small_classifier(code="ovo", n_members=2, hidden_layer_sizes=(32,)).fit(X, y)
    assert classifier.plan_.member_outputs == 4950 and classifier.score(X, y) > 0.9
    with pytest.raises(ValueError, match="disable split_code"):
        make_small_classifier(code="ovo", split_code=True, n_members=100, hidden_layer_sizes=(1000, 1000)).fit(X, y)
