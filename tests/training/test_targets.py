"""Label switching, emphasis and row weights."""

import numpy as np
import pytest
import torch
from helpers import CPU, make_job, make_small_classifier

from deepjury import make_code
from deepjury.training import targets
from deepjury.training.spec import NetworkSpec
from deepjury.training.targets import Targets


def compute_targets(job, specs):
    rows = torch.arange(len(job.data.labels)).expand(len(specs), -1)
    return [values.numpy() for values in Targets(job.config, job.data, specs, CPU).get_targets(rows)]


def test_switched_classes_are_fixed_uniform_and_independent_between_members():
    y = np.arange(20_000) % 4
    job = make_job(np.zeros((len(y), 1)), y, switch_rate=0.3)
    labels = compute_targets(job, [NetworkSpec(0), NetworkSpec(1)])[0][..., 0]
    switched = labels != y
    np.testing.assert_allclose(switched.mean(1), 0.3, atol=0.015)
    assert switched.all(0).mean() == pytest.approx(0.3**2, abs=0.01)
    np.testing.assert_allclose(np.bincount(labels[0, y == 0]) / 5000, [0.7, 0.1, 0.1, 0.1], atol=0.025)
    assert (compute_targets(job, [NetworkSpec(1)])[0][0, :, 0] == labels[1]).all()


def test_dichotomies_flip_after_coding_and_independently():
    y, code = np.arange(30_000) % 3, make_code("ovo", 3)
    job = make_job(np.zeros((len(y), 1)), y, switch_rate=0.2, code=code.tolist())
    [signs], [weights] = compute_targets(job, [NetworkSpec(0)])
    assert ((signs == 0) == (code[y] == 0)).all() and ((weights == 0) == (code[y] == 0)).all()
    flipped = (signs == -code[y])[y == 0, :2]
    np.testing.assert_allclose([*flipped.mean(0), flipped.all(1).mean()], [0.2, 0.2, 0.04], atol=0.015)
    split = make_job(np.zeros((len(y), 1)), y, switch_rate=0.2, code=code.tolist(), split_code=True)
    assert (compute_targets(split, [NetworkSpec(0, 2)])[0][0, :, 0] == signs[:, 2]).all()


@pytest.mark.parametrize(("code", "rate"), [(None, 0.75), ("ovo", 0.5)])
def test_a_switch_rate_that_makes_the_true_label_a_minority_is_rejected(blobs, code, rate):
    with pytest.raises(ValueError, match=f"switch_rate must stay below {rate}"):
        make_small_classifier(code=code, switch_rate=rate).fit(*blobs)


@pytest.mark.parametrize("kind", [None, "ovo", "ovr"])
@pytest.mark.parametrize("seed", range(3))
def test_emphasis_follows_its_formula_and_multiplies_the_row_weights(kind, seed):
    rng = np.random.default_rng(seed)
    y, guide, values = np.arange(12) % 4, rng.dirichlet(np.ones(4), 12), rng.uniform(0.5, 2, 12)
    code = make_code(kind, 4) if kind else None
    job = make_job(np.zeros((12, 1)), y, values, guide, code=kind and code.tolist())
    specs = [NetworkSpec(0, None, tuple(rng.random(2))), NetworkSpec(1, None, (1.0, 0.5))]
    for spec, weights in zip(specs, compute_targets(job, specs)[1], strict=True):
        alpha, beta = spec.emphasis
        for row, label in enumerate(y):
            if code is None:
                p, q = guide[row, label], np.delete(guide[row], label).max()
                expected = [alpha + (1 - alpha) * (beta * (1 - p) ** 2 + (1 - beta) * (1 - abs(p - q)))]
            else:
                expected = []
                for column in code.T:
                    yes, no, t = guide[row, column == 1].sum(), guide[row, column == -1].sum(), column[label]
                    o = (yes - no) / (yes + no)
                    weight = alpha + (1 - alpha) * (beta * (t - o) ** 2 / 4 + (1 - beta) * (1 - o**2))
                    expected.append(abs(t) * weight)
            np.testing.assert_allclose(weights[row], values[row] * np.array(expected), rtol=1e-5)


@pytest.mark.parametrize(("denoising", "weight"), [(None, 1), ("layerwise", 1), ("joint", 1 / 4)])
def test_dichotomy_losses_are_rescaled_only_with_joint_denoising(blobs, denoising, weight):
    job = make_job(*blobs, code=make_code("exhaustive", 4).tolist(), denoising=denoising)
    np.testing.assert_allclose(compute_targets(job, [NetworkSpec(0)])[1], weight)


@pytest.mark.parametrize("seed", range(3))
def test_a_sparse_code_has_the_loss_and_gradients_of_all_its_dichotomies(monkeypatch, seed):
    rng, y = np.random.default_rng(seed), np.arange(40) % 8
    code = make_code("ovo", 8)
    code[rng.integers(2, 8), 0] = 1  # so that the classes differ in how many dichotomies count
    overrides = {"code": code.tolist(), "switch_rate": 0.2, "recipe": {"label_smoothing": 0.1}}
    job = make_job(np.zeros((40, 1)), y, rng.uniform(0.5, 2, 40), rng.dirichlet(np.ones(8), 40), **overrides)
    specs, rows = (
        [NetworkSpec(m, None, tuple(rng.random(2))) for m in range(2)],
        torch.tensor(rng.choice(40, (2, 30))),
    )
    outputs = torch.tensor(rng.normal(size=(2, 30, 28)), requires_grad=True)

    def compute_loss_and_gradients():
        values = Targets(job.config, job.data, specs, CPU)
        loss = values.compute_loss(outputs, rows)
        return values.get_targets(rows)[0].shape[2], loss, torch.autograd.grad(loss.sum(), outputs)

    few, *sparse = compute_loss_and_gradients()
    monkeypatch.setattr(targets, "MAX_SPARSE_DENSITY", 0)
    every, *dense = compute_loss_and_gradients()
    assert (few, every) == (8, 28)
    torch.testing.assert_close(sparse, dense)


def test_weights_set_the_probabilities_of_identical_rows():
    X, y = np.ones((200, 2)), np.arange(200) % 2
    parameters = {"n_members": 1, "epochs": 30, "recipe": {"label_smoothing": 0}}

    def compute_fraction(sample_weight=None, **overrides):
        return make_small_classifier(**parameters, **overrides).fit(X, y, sample_weight).predict_proba(X[:1])[0, 1]

    assert compute_fraction(1 + 2 * y) == pytest.approx(3 / 4, abs=0.04)
    assert compute_fraction(class_weight={0: 4}) == pytest.approx(1 / 5, abs=0.04)
    assert compute_fraction(1 + 2 * y, class_weight={1: 3}) == pytest.approx(9 / 10, abs=0.04)
    assert compute_fraction(1 + 8 * y, class_weight="balanced") == pytest.approx(1 / 2, abs=0.04)


def test_a_learner_whose_batch_has_no_weight_gets_a_zero_loss(blobs):
    job = make_job(*blobs, code=make_code("ovo", 4).tolist(), split_code=True)
    rows = torch.tensor(np.flatnonzero(blobs[1] == 3))[None]
    loss = Targets(job.config, job.data, [NetworkSpec(0, 0)], CPU).compute_loss(torch.ones(1, rows.shape[1], 1), rows)
    assert loss.tolist() == [0]
