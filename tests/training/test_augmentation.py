"""Image distortion."""

import numpy as np
import pytest
import torch
from helpers import CPU, make_noise, make_small_classifier
from scipy.ndimage import gaussian_filter, map_coordinates

from deepjury import Distortion
from deepjury.training.augmentation import Distorter

IDENTITY_DISTORTION = {"alpha": 0, "rotation": 0, "scale": 0, "shift": 0}


def sample_displacements(height, width, count=2000, **settings):
    """Return (image, 2, height, width) displacements along x and y."""
    sources = (
        Distorter(Distortion(**IDENTITY_DISTORTION | settings), height, width, CPU)
        .sample_coordinates(1, count, make_noise())
        .numpy()
    )
    y, x = np.mgrid[:height, :width]
    return sources - np.stack([x - (width - 1) / 2, y - (height - 1) / 2])


def test_the_elastic_field_has_the_covariance_of_blurred_uniform_noise():
    white = np.random.default_rng(0).uniform(-1, 1, (4000, 28, 28))
    classic = 36 * gaussian_filter(white, (0, 5, 5), mode="constant")
    actual = sample_displacements(28, 28, alpha=36, sigma=5).reshape(-1, 28, 28)
    expected, actual = (np.cov(field[:, ::3, ::3].reshape(4000, -1).T) for field in (classic, actual))
    assert np.abs(actual - expected).max() < 0.12 * expected.max()


@pytest.mark.parametrize("size", [(8, 8), (28, 28), (12, 120), (64, 40)])
def test_displacement_is_equal_on_both_axes_and_scales_with_the_image(size):
    centre = sample_displacements(*size, alpha=36)[:, :, size[0] // 2, size[1] // 2]
    at_28 = 36 / np.sqrt(3) / (2 * 5 * np.sqrt(np.pi))
    np.testing.assert_allclose(centre.std(0), at_28 * min(size) / 28, rtol=0.08)


def test_each_affine_setting_is_the_maximum_displacement():
    assert np.abs(sample_displacements(21, 41, shift=0.1)).max((0, 2, 3)) == pytest.approx([2.1, 2.1], rel=0.02)
    assert np.abs(sample_displacements(21, 41, scale=0.2)).max((0, 2, 3)) == pytest.approx([4, 2], rel=0.02)
    assert np.abs(sample_displacements(21, 41, rotation=30)[:, 1, 10, 40]).max() == pytest.approx(10, rel=0.02)
    flips = sample_displacements(21, 41, mirror=True)[:, 0, 0, 0]
    assert set(flips) == {0, 40} and flips.mean() == pytest.approx(20, abs=2)


def test_fade_weakens_every_warp_to_a_fifth_but_not_the_mirror():
    distorter, identity = (Distorter(Distortion(**s), 9, 9, CPU) for s in ({"fade": 0.4}, IDENTITY_DISTORTION))

    def sample_at_progress(distorter, progress, count):
        distorter.set_progress(progress)
        return distorter.sample_coordinates(1, count, make_noise())

    full, *later = (
        sample_at_progress(distorter, p, 500) - sample_at_progress(identity, 0, 1) for p in (0, 0.6, 0.8, 1)
    )
    assert [float(values.std() / full.std()) for values in later] == pytest.approx([1, 0.6, 0.2], abs=0.01)
    mirror = Distorter(Distortion(**IDENTITY_DISTORTION, mirror=True, fade=1), 9, 9, CPU)
    assert torch.equal(sample_at_progress(mirror, 0, 50), sample_at_progress(mirror, 1, 50))


def test_shifts_alone_move_whole_pixels():
    images = torch.rand(1, 20, 10, 10, 1, generator=torch.Generator().manual_seed(0))
    moved = Distorter(Distortion(**IDENTITY_DISTORTION | {"shift": 0.2}), 10, 10, CPU)(images, make_noise())
    assert torch.isin(moved, images).all() and not torch.equal(moved, images)


def test_colour_images_are_sampled_bilinearly_with_one_field_for_all_channels():
    images = torch.rand(1, 3, 10, 17, 3, generator=torch.Generator().manual_seed(0))
    distorter = Distorter(Distortion(), 10, 17, CPU)
    warped, sources = distorter(images, make_noise())[0], distorter.sample_coordinates(1, 3, make_noise()).numpy()
    for image, (x, y), actual in zip(images[0].numpy(), sources, warped, strict=True):
        planes = [map_coordinates(image[..., c], [y + 4.5, x + 8], order=1, mode="nearest") for c in range(3)]
        np.testing.assert_allclose(actual, np.stack(planes, -1), atol=1e-5)


@pytest.mark.parametrize("distortion", ["elastic", Distortion(), {"alpha": 3}])
def test_distortion_is_rejected_on_flat_rows(blobs, distortion):
    with pytest.raises(ValueError, match="distortion needs images.*image_shape"):
        make_small_classifier(distortion=distortion).fit(*blobs)
