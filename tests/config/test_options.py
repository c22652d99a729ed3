"""Validation of the parameters."""

import pytest
from helpers import make_small_classifier
from sklearn.preprocessing import StandardScaler


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_members": 0}, "n_members: input should be greater than or equal to 1; got 0"),
        ({"n_members": 10**5, "hidden_layer_sizes": (5000, 5000)}, "lower n_members"),
        ({"epochs": 2.5}, "epochs"),
        ({"hidden_layer_sizes": (8, -1)}, "hidden_layer_sizes"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"encoder": "cnn"}, "encoder must be"),
        ({"encoder": "conv"}, "needs images"),
        ({"denoising": "yes"}, "'layerwise' or 'joint'"),
        ({"recipe": {"speed": 3}}, "no setting 'recipe.speed'"),
        ({"noise": {"kind": "masking", "inputs": 2}}, "must be below 1"),
        ({"split_code": True}, "needs a code"),
        ({"bootstrap": 0}, "bootstrap"),
        ({"emphasis": (2, 0)}, "emphasis"),
        ({"emphasis": "some"}, "emphasis"),
        ({"emphasis": (0.5, 0.5), "guide": StandardScaler()}, "predict_proba"),
        ({"voting": "loud"}, "'soft' or 'hard'"),
        ({"image_shape": (2, 2)}, "has 4 values"),
        ({"class_weight": {9: 2}}, "names 9"),
        ({"time_limit": -1}, "time_limit"),
        ({"device": "tpu"}, "device must be"),
        ({"device": "cuda:99"}, "GPUs"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": "x"}, "random_state"),
    ],
    ids=str,
)
def test_the_error_names_an_invalid_parameter(blobs, change, message):
    with pytest.raises(ValueError, match=message):
        make_small_classifier(**change).fit(*blobs)
