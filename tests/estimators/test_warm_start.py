"""Adding members to a fitted model."""

import numpy as np
import pytest
import torch
from helpers import get_member_weights, make_default_classifier, make_mixed_table, make_small_classifier
from sklearn.model_selection import KFold

from deepjury import load
from deepjury.ensemble.groups.network import NetworkGroup


@pytest.mark.parametrize("parameters", [{}, {"share_encoder": True, "code": "ovo"}])
def test_added_members_equal_those_of_a_larger_ensemble(blobs, parameters, step_counter):
    parameters = parameters | {"recipe": {"folds": 5}}
    reference, extended = (
        make_small_classifier(n_members=5, **parameters).fit(*blobs),
        make_small_classifier(n_members=2, warm_start=True, **parameters).fit(*blobs),
    )
    before = get_member_weights(extended)["head.weight"]
    extended.set_params(n_members=5).fit(*blobs)
    assert torch.equal(get_member_weights(extended)["head.weight"][:2], before)
    np.testing.assert_allclose(extended.predict_proba(blobs[0]), reference.predict_proba(blobs[0]), atol=2e-3)
    step_counter.count = 0
    assert extended.fit(*blobs).plan_.n_members == 5 and step_counter.count == 0


def test_changed_parameters_and_rows_are_rejected(blobs):
    for change, data, message in [
        ({"n_members": 2}, blobs, "cannot decrease from 3 to 2"),
        ({"code": "ovo"}, blobs, "code has changed"),
        ({"n_members": 4}, (blobs[0][1:], blobs[1][1:]), "rows of the first fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_small_classifier(warm_start=True).fit(*blobs).set_params(**change).fit(*data)


@pytest.mark.parametrize("changed", ["features", "weights", "labels", "folds"])
def test_changed_data_is_rejected_after_loading(blobs, tmp_path, changed):
    X, y = blobs
    make_small_classifier(epochs=1).fit(X, y).save(tmp_path / "model.jury")
    changes = {
        "features": {"X": X[:, ::-1]},
        "weights": {"sample_weight": 1 + y},
        "labels": {"y": y[::-1]},
        "folds": {"groups": np.arange(240) // 4},
    }
    classifier = load(tmp_path / "model.jury").set_params(warm_start=True, n_members=4)
    with pytest.raises(ValueError, match=f"these {changed} differ"):
        classifier.fit(**{"X": X, "y": y} | changes[changed])
    assert classifier.fit(X, y).plan_.n_members == 4


@pytest.mark.parametrize("cv", [4, KFold(3)])
def test_a_changed_cv_is_rejected(blobs, cv):
    classifier = make_small_classifier(epochs=1, cv=3, warm_start=True).fit(*blobs)
    with pytest.raises(ValueError, match="folds"):
        classifier.set_params(cv=cv, n_members=4).fit(*blobs)


def test_a_multi_group_model_gains_networks_and_keeps_its_members(mixed_table, multi_group_classifier, tmp_path):
    (X, y), original = mixed_table, multi_group_classifier
    original.save(tmp_path / "model.jury")
    extended = (
        load(tmp_path / "model.jury").set_params(warm_start=True, n_members=original.plan_.n_members + 2).fit(X, y)
    )
    added = []
    for before, after in zip(original.ensemble_.groups, extended.ensemble_.groups, strict=True):
        added += [after.config.kind] * (len(after) - len(before))
        assert all(torch.equal(after.tensors[name][: len(value)], value) for name, value in before.tensors.items())
    assert added == ["network"] * 2 and len(extended.predict_members(X)) == original.plan_.n_members + 2
    assert extended.left_out_error_ == pytest.approx(original.left_out_error_, abs=0.05)


def test_a_model_without_networks_gains_a_network_group(mixed_table, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(NetworkGroup, "propose_configs", lambda context: [])
        classifier = make_default_classifier(warm_start=True, cv=3).fit(*mixed_table)
    member_count = classifier.plan_.n_members
    with pytest.raises(ValueError, match=f"n_members must be at least {member_count + 3}"):
        classifier.set_params(n_members=member_count + 1).fit(*mixed_table)
    classifier.set_params(n_members=member_count + 3).fit(*mixed_table)
    assert (classifier.plan_.groups[-1].kind, classifier.plan_.n_members) == ("network", member_count + 3)
    assert classifier.error_estimate_.row_count == 200 and classifier.score(*make_mixed_table(300, 1)) > 0.75


def test_warm_start_keeps_a_threshold_unless_the_positive_class_changes(blobs):
    classifier = make_small_classifier(warm_start=True, positive_class=1).fit(*blobs)
    classifier.set_threshold(0.3)
    assert classifier.set_params(n_members=4).fit(*blobs).threshold_ == 0.3
    classifier.set_params(n_members=5, positive_class=2).fit(*blobs)
    assert (classifier.positive_class_, classifier.threshold_) == (2, None)
