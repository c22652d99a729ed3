"""Test-time views."""

import numpy as np
import pytest
from helpers import build_custom_encoder, have_equal_weights, make_small_classifier
from scipy.special import softmax

from deepjury import load


@pytest.mark.parametrize("encoder", ["dense", "conv", build_custom_encoder])
def test_views_average_the_logits_of_shifted_images_and_do_not_affect_training(digits, encoder):
    X, y = digits[0][:64, :, :7], digits[1][:64]
    reference, with_views = (
        make_small_classifier(n_members=1, encoder=encoder, distortion={"views": v}).fit(X, y) for v in (False, True)
    )
    padded = np.pad(X, ((0, 0), (1, 1), (1, 1)), "edge")
    shifts = [X, *(padded[:, top : top + 8, left : left + 7] for top in (0, 2) for left in (0, 2))]
    expected = softmax(np.mean([np.log(reference.predict_proba(view)) for view in shifts], 0), 1)
    assert have_equal_weights(reference, with_views)
    np.testing.assert_allclose(with_views.predict_proba(X), expected, atol=1e-5)
    with pytest.raises(ValueError, match="views.*share_encoder"):
        with_views.set_params(share_encoder=True).fit(X, y)


@pytest.mark.parametrize("encoder", ["dense", "conv"])
def test_the_mirror_view_averages_the_logits_of_an_image_and_its_reflection(digits, encoder, tmp_path):
    X, y = digits[0][:64, :, :7], digits[1][:64]
    reference, with_views = (
        make_small_classifier(n_members=1, encoder=encoder, distortion={"mirror": True, "views": views}).fit(X, y)
        for views in (False, "mirror")
    )
    expected = softmax(np.mean([np.log(reference.predict_proba(view)) for view in (X, X[:, :, ::-1])], 0), 1)
    with_views.save(tmp_path / "model.jury")
    np.testing.assert_allclose(load(tmp_path / "model.jury").predict_proba(X), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("views", "message"),
    [
        ("mirror", "needs distortion.mirror"),
        ("flip", "distortion.views: input should be a boolean or 'mirror'; got 'flip'"),
    ],
)
def test_invalid_views_are_rejected(digits, views, message):
    with pytest.raises(ValueError, match=message):
        make_small_classifier(distortion={"views": views}).fit(*digits)
