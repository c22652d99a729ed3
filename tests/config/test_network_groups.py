"""Several groups of networks."""

import numpy as np
import pytest
from helpers import keep_all_groups, run_cli

from deepjury import JuryClassifier, load
from deepjury.cli.parameters import format_estimator_params
from deepjury.config.presets import get_preset
from deepjury.estimators.fit_inputs import FitArguments

GROUPS = {
    "narrow": {"hidden_layer_sizes": (8, 8), "epochs": 6, "recipe": {"pool_after": (2,)}, "distortion": {"shift": 0.1}},
    "wide": {"hidden_layer_sizes": (16,), "epochs": 5, "recipe": {"folds": 3}, "distortion": None},
}


def plan_networks(data, **parameters):
    plan = JuryClassifier(**{"network_groups": GROUPS} | parameters)._plan_fit(FitArguments(*data)).trainer.plan
    return {config.name: config.network for config in plan.configs}


@pytest.fixture(scope="module")
def grouped_classifier(digits):
    with keep_all_groups():
        return JuryClassifier(network_groups=GROUPS, random_state=0, device="cpu").fit(*digits)


def test_each_group_has_its_own_settings_and_the_folds_of_the_first(digits):
    narrow, wide = plan_networks(digits).values()
    assert (narrow.hidden_layer_sizes, narrow.recipe.pool_after, narrow.distortion.shift) == ((8, 8), (2,), 0.1)
    assert (wide.hidden_layer_sizes, wide.epochs, wide.distortion) == ((16,), 5, None)
    assert narrow.recipe.folds == wide.recipe.folds != 3


def test_the_parameters_of_the_estimator_take_priority(digits):
    narrow, wide = plan_networks(digits, hidden_layer_sizes=(4,), epochs=2, distortion={"scale": 0.2}).values()
    assert (narrow.hidden_layer_sizes, narrow.recipe.pool_after, narrow.epochs, wide.epochs) == ((4,), None, 2, 2)
    assert (narrow.distortion.shift, narrow.distortion.scale, wide.distortion.scale) == (0.1, 0.2, 0.2)


@pytest.mark.parametrize("parameters", [{"n_members": 3}, {"recipe": {"folds": None}}, {"share_encoder": True}])
def test_a_member_count_a_shared_encoder_or_a_lack_of_folds_selects_the_first_group(digits, parameters):
    assert list(plan_networks(digits, **parameters)) == ["narrow"]


def test_a_table_gets_only_the_named_groups(blobs):
    networks = plan_networks(blobs, network_groups={"small": {"hidden_layer_sizes": (4,)}, "fixed": {"epochs": 9}})
    assert {name: bool(network.epoch_candidates) for name, network in networks.items()} == {
        "small": True,
        "fixed": False,
    }


def test_groups_can_differ_only_in_their_pooling(digits):
    groups = {"early": {"recipe": {"pool_after": (1,)}}, "late": {"recipe": {"pool_after": (2,)}}}
    networks = plan_networks(digits, network_groups=groups, hidden_layer_sizes=(4, 4))
    assert [network.recipe.pool_after for network in networks.values()] == [(1,), (2,)]


def test_another_encoder_replaces_the_layers_of_a_preset(digits):
    [expected] = plan_networks(digits, network_groups=None, encoder="dense").values()
    networks = plan_networks(digits, **get_preset("handwriting"), encoder="dense").values()
    assert {network.hidden_layer_sizes for network in networks} == {expected.hidden_layer_sizes}


@pytest.mark.parametrize(
    ("shape", "group_counts"), [((20, 20), [1, 2, 3]), ((16, 60), [1, 2, 3]), ((8, 8), [1, 1, 1]), ((64,), [1, 2, 2])]
)
def test_the_compute_budget_selects_the_default_groups_of_pixels(digits, shape, group_counts):
    X = digits[0].reshape(-1, 64) if len(shape) == 1 else np.resize(digits[0], (len(digits[1]), *shape))
    plans = [
        plan_networks((X, digits[1]), network_groups=None, compute_budget=budget)
        for budget in ("fast", "default", "best")
    ]
    assert [len(plan) for plan in plans] == group_counts
    assert not any(network.distortion and network.distortion.mirror for network in plans[1].values())


def test_only_the_mirrored_group_of_best_trains_on_and_predicts_from_flipped_images(digits):
    X = np.resize(digits[0], (len(digits[1]), 20, 20))
    networks = plan_networks((X, digits[1]), network_groups=None, compute_budget="best")
    settings = {name: (network.distortion.mirror, network.distortion.views) for name, network in networks.items()}
    assert settings == {"networks": (False, False), "late pooling": (False, False), "mirrored": (True, "mirror")}


@pytest.mark.parametrize(("channel_count", "expected_width"), [(1, 8), (3, 16)])
def test_late_pooling_has_a_wider_first_layer_for_colour(digits, channel_count, expected_width):
    X = np.resize(digits[0], (len(digits[1]), 20, 20, channel_count))
    networks = plan_networks((X, digits[1]), network_groups=None)
    assert networks["late pooling"].hidden_layer_sizes[0] == expected_width


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({}, "takes a dict"),
        ([{"epochs": 2}], "takes a dict"),
        ({"a": 3}, "takes a dict"),
        ({"a": {"bootstrap": 1.0}}, r"network_groups\['a'\] cannot set 'bootstrap'"),
        ({"a": {"encoder": "pretrained"}}, "takes the encoder 'dense' or 'conv'"),
        ({"a": {}, "b": {"epochs": 0}}, "epochs"),
    ],
)
def test_invalid_groups_are_rejected_before_training(digits, groups, message):
    with pytest.raises(ValueError, match=message):
        plan_networks(digits, network_groups=groups)


def test_the_groups_are_saved_and_support_warm_start(digits, grouped_classifier, tmp_path):
    grouped_classifier.save(tmp_path / "model.jury")
    loaded = load(tmp_path / "model.jury")
    np.testing.assert_array_equal(loaded.predict_proba(digits[0]), grouped_classifier.predict_proba(digits[0]))
    assert set(loaded.leaderboard_.index) == set(GROUPS) and loaded.score(*digits) > 0.9
    member_counts = [group.n_members for group in loaded.plan_.groups]
    loaded.set_params(warm_start=True, n_members=sum(member_counts) + 1).fit(*digits)
    assert [group.n_members for group in loaded.plan_.groups] == [member_counts[0] + 1, member_counts[1]]


def test_a_student_learns_groups_of_convolutional_networks(digits, grouped_classifier):
    expected = grouped_classifier.predict_proba(digits[0])
    assert np.abs(grouped_classifier.distill(digits[0]).predict_proba(digits[0]) - expected).mean() < 0.03


def test_the_command_line_can_express_groups(tmp_path):
    groups = {"a": {"hidden_layer_sizes": [4], "recipe": {"activation": "relu"}}, "b": {"hidden_layer_sizes": [6]}}
    options = format_estimator_params({"network_groups": groups, "epochs": 1})
    assert run_cli("fit", "digits", "-o", tmp_path / "model.jury", *options).status == 0
    assert load(tmp_path / "model.jury").network_groups == groups
