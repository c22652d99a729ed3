"""Elastic and affine distortion of a whole batch at once."""

import math

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor
from torch.nn.functional import grid_sample

from deepjury.config.schema import Distortion
from deepjury.training.noise import PrecomputedNoise

REFERENCE_SIDE = 28
FINAL_STRENGTH = 0.2


class Distorter:
    """Warps (member, row, height, width, channel) images, each with a new random displacement field.

    The classic field is white Uniform(-1, 1) noise under a Gaussian blur. The blur has only a few significant
    eigenvectors along each axis, so sampling their coefficients gives a field with the same covariance from
    a few dozen random numbers, at any image size.
    """

    def __init__(self, settings: Distortion, height: int, width: int, device: torch.device) -> None:
        self.settings, self._short_side = settings, min(height, width)
        zoom = self._short_side / REFERENCE_SIDE
        amplitude = settings.alpha * zoom**2 / math.sqrt(3)  # Uniform(-1, 1) has variance 1/3
        self._row_basis = amplitude * _compute_blur_basis(height, settings.sigma * zoom).to(device)
        self._column_basis = _compute_blur_basis(width, settings.sigma * zoom).T.to(device)
        y, x = torch.meshgrid(*(torch.arange(n) - (n - 1) / 2 for n in (height, width)), indexing="ij")
        self._coordinates = torch.stack([x, y, torch.ones_like(x)]).flatten(1).to(device)
        self._grid_scale = torch.tensor([2 / width, 2 / height], device=device).view(2, 1, 1)
        self._strength = torch.ones((), device=device)  # a tensor, so that a CUDA graph sees its changes
        # Interpolation blurs fine texture, so training images would be less sharp than test images.
        self._mode = "bilinear" if settings.alpha or settings.rotation or settings.scale else "nearest"

    def set_progress(self, progress: float) -> None:
        """Apply `settings.fade` for the completed fraction of training."""
        if self.settings.fade:
            remaining = max(0.0, 1 - progress) / self.settings.fade
            self._strength.fill_(min(1.0, FINAL_STRENGTH + (1 - FINAL_STRENGTH) * remaining))

    def sample_coordinates(self, member_count: int, row_count: int, noise: PrecomputedNoise) -> Tensor:
        """Return (image, 2, height, width) source x and y coordinates, in pixels from the centre."""
        settings = self.settings
        uniform = noise.sample_values("uniform", (member_count, row_count, 6), dtype=torch.float32).flatten(0, 1)
        uniform = self._strength * uniform
        angle = uniform[:, 0] * math.radians(settings.rotation)
        cos, sin = angle.cos(), angle.sin()
        linear = torch.stack([cos, -sin, sin, cos], 1).view(-1, 2, 2)
        linear = linear * (1 + settings.scale * uniform[:, None, 1:3])
        if settings.mirror:
            linear[:, :, 0] *= torch.where(uniform[:, 3:4] < 0, -1.0, 1.0)
        affine = torch.cat([linear, uniform[:, 4:, None] * (settings.shift * self._short_side)], 2)
        coordinates = (affine @ self._coordinates).view(-1, 2, len(self._row_basis), self._column_basis.shape[1])
        if settings.alpha:
            shape = (member_count, row_count, 2, self._row_basis.shape[1], len(self._column_basis))
            coefficients = self._strength * noise.sample_values("normal", shape, dtype=torch.float32).flatten(0, 1)
            coordinates.add_(self._row_basis @ (coefficients @ self._column_basis))
        return coordinates

    def __call__(self, images: Tensor, noise: PrecomputedNoise) -> Tensor:
        coordinates = self.sample_coordinates(images.shape[0], images.shape[1], noise)
        grid = coordinates.mul_(self._grid_scale).permute(0, 2, 3, 1)
        planes = images.flatten(0, 1).permute(0, 3, 1, 2)
        warped = grid_sample(planes, grid, self._mode, padding_mode="border", align_corners=False)
        return warped.permute(0, 2, 3, 1).reshape(images.shape)


def _compute_blur_basis(length: int, sigma: float) -> Tensor:
    """Return the (pixel, component) factor of a Gaussian blur, without eigenvalues below 2% of the largest."""
    blur = gaussian_filter1d(np.eye(length), sigma, axis=0, mode="constant")
    eigenvalues, eigenvectors = np.linalg.eigh(blur)
    is_significant = eigenvalues > 0.02 * eigenvalues.max()
    return torch.tensor(eigenvectors[:, is_significant] * eigenvalues[is_significant], dtype=torch.float32)
