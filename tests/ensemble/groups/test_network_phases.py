"""The shared encoder, the guide and the emphasis search."""

from unittest import mock

import numpy as np
import pytest
from helpers import CPU, DENSE_IMAGE_PARAMETERS, get_member_weights, have_equal_weights, make_job, make_small_classifier
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier

from deepjury import Heads
from deepjury.diversity.emphasis import EMPHASIS_CANDIDATES
from deepjury.ensemble.groups.base import Guidance
from deepjury.ensemble.groups.network_phases import predict_with_guide
from deepjury.execution import networks
from deepjury.execution.executor import Executor
from deepjury.nn.stacked_model import StackedModel
from deepjury.training import block
from deepjury.training.trainer import train_stage


def test_a_shared_encoder_encodes_each_row_once_for_any_head_count(digits, monkeypatch):
    counts, features = [], StackedModel.compute_features
    monkeypatch.setattr(StackedModel, "compute_features", lambda self, x: counts.append(len(x)) or features(self, x))
    classifier = make_small_classifier(
        **DENSE_IMAGE_PARAMETERS | {"n_members": 40, "share_encoder": True, "code": "ovo"}
    ).fit(*digits)
    assert (
        sum(counts) == 400
        and len(classifier.ensemble_.groups[0].encoder) == 1
        and len(classifier.ensemble_.groups[0].members) == 40
    )


def test_an_out_of_fold_guide_cannot_memorise():
    rng = np.random.default_rng(0)
    job = make_job(rng.normal(size=(400, 5)), rng.integers(2, size=400))
    right = {
        folds: (
            predict_with_guide(job, job.data.inputs, Guidance(KNeighborsClassifier(1), folds), Executor(CPU)).argmax(1)
            == job.data.labels
        ).mean()
        for folds in (None, 4)
    }
    assert right[None] == 1 and right[4] == pytest.approx(0.5, abs=0.08)


def test_auto_emphasis_trains_its_candidates_in_one_stack_and_takes_the_best(blobs, monkeypatch):
    blocks, train_block = [], networks.train_block
    monkeypatch.setattr(
        networks, "train_block", lambda job, specs, *rest: blocks.append(specs) or train_block(job, specs, *rest)
    )
    classifier = make_small_classifier(emphasis="auto").fit(*blobs)
    assert tuple(spec.emphasis for spec in blocks[1]) == EMPHASIS_CANDIDATES
    assert len(set(classifier.emphasis_losses_.values())) == len(EMPHASIS_CANDIDATES)
    assert classifier.emphasis_losses_[classifier.plan_.emphasis] == min(classifier.emphasis_losses_.values())
    assert {spec.emphasis for spec in blocks[2]} == {classifier.plan_.emphasis}


@pytest.mark.parametrize("share_encoder", [False, True])
def test_validation_and_test_labels_cannot_reach_training(blobs, share_encoder):
    (X, X_val), (y, y_val) = (np.split(part, [180]) for part in blobs)
    parameters = {"code": "ecoc", "switch_rate": 0.1, "emphasis": (0.3, 0.5), "share_encoder": share_encoder}
    true, false = (
        make_small_classifier(**parameters).fit(X, y, X_val=X_val, y_val=labels) for labels in (y_val, (y_val + 1) % 4)
    )
    assert true.validation_error_ < 0.1 < 0.9 < false.validation_error_
    assert have_equal_weights(true, false)
    before = true.predict_proba(X)
    true.score(X_val, y_val), true.diversity(X_val, y_val)
    assert np.array_equal(before, true.predict_proba(X)) and np.array_equal(before, false.predict_proba(X))

    # With "auto", validation labels select alpha and beta, and have no other effect.
    searched = make_small_classifier(**parameters | {"emphasis": "auto"}).fit(X, y, X_val=X_val, y_val=(y_val + 1) % 4)
    assert have_equal_weights(
        searched, make_small_classifier(**parameters | {"emphasis": searched.plan_.emphasis}).fit(X, y)
    )


def test_heads_have_the_given_width_epochs_and_learning_rate(blobs, monkeypatch):
    monkeypatch.setattr(block, "train_stage", spy := mock.Mock(wraps=train_stage))
    classifier = make_small_classifier(share_encoder=Heads(units=5, epochs=2, learning_rate=0.1)).fit(*blobs)
    stage = spy.call_args.args[0]
    assert (stage.epochs, stage.learning_rates) == (2, [0.1] * 3)
    assert get_member_weights(classifier)["encoder.0.weight"].shape == (3, 16, 5)


def test_alpha_one_is_no_emphasis(blobs):
    assert have_equal_weights(make_small_classifier().fit(*blobs), make_small_classifier(emphasis=(1, 0.5)).fit(*blobs))


@pytest.mark.parametrize(("beta", "weights"), [(1, [1 / 16, 9 / 16]), (0, [1 / 2, 1 / 2])])
def test_emphasis_by_a_guide_reweights_the_classes_by_its_formula(beta, weights):
    X, y = np.ones((200, 2)), (np.arange(200) % 4 == 0).astype(int)
    parameters = {"n_members": 1, "epochs": 30, "emphasis": (0, beta), "guide": DummyClassifier()}
    totals = np.bincount(y) * weights
    actual = make_small_classifier(**parameters).fit(X, y).predict_proba(X[:1])[0]
    np.testing.assert_allclose(actual, totals / totals.sum(), atol=0.04)


def test_a_shared_encoder_trains_on_all_rows_if_validation_rows_are_given(blobs):
    parameters = {"share_encoder": {"epochs": None}, "recipe": {"folds": None}, "epochs": 2}
    expected = make_small_classifier(**parameters).fit(*blobs)
    actual = make_small_classifier(**parameters).fit(*blobs, X_val=blobs[0][:9], y_val=blobs[1][:9])
    assert np.array_equal(actual.predict_proba(blobs[0]), expected.predict_proba(blobs[0]))
    assert actual.ensemble_.groups[0].members.config.epochs == 2
