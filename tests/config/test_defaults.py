"""The resolution of the network parameters."""

from dataclasses import replace
from functools import partial
from unittest import mock

from helpers import make_small_classifier

from deepjury import Distortion, JuryClassifier, Noise, Recipe
from deepjury.config.defaults import NETWORK_PARAMETERS, DataProfile, resolve_network_config
from deepjury.estimators.fit_inputs import FitArguments
from deepjury.training import block
from deepjury.training.block import build_network


def test_one_unlabelled_row_does_not_enable_denoising(blobs):
    plans = [make_small_classifier(epochs=1).fit(*blobs, X_unlabeled=blobs[0][:count]).plan_ for count in (1, 100)]
    assert [plan.denoising for plan in plans] == [None, "joint"]


def test_every_given_parameter_and_setting_reaches_the_training_job(digits, monkeypatch):
    """The tests of `training` check the effect of each field of the job's configuration."""
    recipe = Recipe("sigmoid", True, True, False, "sgd", 0.5, "linear", 0.2, 0.3, 2, (0.01,), 3, 2, "float32", True)
    settings = {"recipe": recipe, "noise": Noise("masking", 0.1, 0.2, 0.3, 0.4, 0.05), "distortion": Distortion(3, 2)}
    settings |= {"n_members": 2, "hidden_layer_sizes": (9,), "epochs": 1, "batch_size": 50, "learning_rate": 0.003}
    settings |= {"encoder": "dense", "denoising": "layerwise", "bootstrap": 1.2, "switch_rate": 0.1}
    monkeypatch.setattr(block, "build_network", spy := mock.Mock(wraps=build_network))
    JuryClassifier(**settings, random_state=5).fit(*digits)
    config = spy.call_args.args[0].config
    assert {name: getattr(config, name) for name in settings} == settings and config.seed == 5


def resolve_config(profile, shape, budget="default", **parameters):
    return resolve_network_config(NETWORK_PARAMETERS | parameters, profile, shape, budget, 0)


def test_a_dict_overrides_only_its_fields_and_a_settings_object_replaces_all():
    resolve = partial(resolve_config, DataProfile(3, 500, 0), (4,))
    assert resolve(recipe={"momentum": 0.5}).recipe == replace(resolve().recipe, momentum=0.5)
    assert (
        resolve(recipe=Recipe(momentum=0.5)).recipe == Recipe(momentum=0.5) != resolve(recipe={"momentum": 0.5}).recipe
    )


def test_images_get_a_conv_encoder_and_a_distortion_that_preserves_classes():
    resolve = partial(resolve_config, DataProfile(3, 500, 0, (0, 255)), (8, 8, 1))
    config = resolve()
    assert (config.encoder, config.distortion.alpha, config.distortion.mirror) == ("conv", 0, False)
    assert resolve(distortion="elastic").distortion == Distortion() and resolve(distortion=None).distortion is None


def test_shaded_images_get_less_label_smoothing_and_a_single_member_gets_none():
    def get_label_smoothing(midtone_fraction, **parameters):
        profile = DataProfile(3, 500, 0, (0, 255), midtone_fraction=midtone_fraction)
        return resolve_config(profile, (28, 28, 1), **parameters).recipe.label_smoothing

    assert get_label_smoothing(0.1) > get_label_smoothing(0.5) > get_label_smoothing(0.5, n_members=1) == 0


def test_shaded_images_train_longer_than_nearly_binary_images():
    profiles = (DataProfile(3, 60_000, 0, (0, 255), midtone_fraction=fraction) for fraction in (0.1, 0.5))
    assert [resolve_config(profile, (28, 28, 1)).epochs for profile in profiles] == [10, 15]


def test_compute_budget_scales_only_an_automatic_epoch_count():
    resolve = partial(resolve_config, DataProfile(3, 500, 0), (4,))
    assert resolve("fast").epochs < resolve("default").epochs < resolve("best").epochs
    assert resolve("best", epochs=7).epochs == 7


def test_a_short_fit_of_dense_networks_on_pixels_has_no_regularisation_unless_it_is_requested():
    resolve = partial(resolve_config, DataProfile(3, 500, 0, (0, 255)), (64,))
    assert (resolve(epochs=3).denoising, resolve(epochs=3).noise) == (None, Noise())
    assert resolve(epochs=30).denoising == "joint"
    assert resolve(epochs=3, denoising="joint").noise == resolve(epochs=30).noise != Noise()


def test_only_nearly_binary_images_get_adversarial_and_strong_input_noise(digits):
    shaded, binary = (
        JuryClassifier(encoder="dense")._plan_fit(FitArguments(X, digits[1])).trainer.plan.network_config.noise
        for X in (digits[0], (digits[0] > digits[0].max() / 2).astype("uint8"))
    )
    assert shaded.adversarial == 0 < binary.adversarial and shaded.inputs < binary.inputs / 2
