"""Recognizing pixels, and checking their scale."""

import numpy as np
import pytest

from deepjury.preprocessing.schema import infer_schema


def test_permuted_pixels_are_recognized(digits):
    X = digits[0].reshape(-1, 64)[:, np.random.default_rng(0).permutation(64)]
    assert infer_schema(X, labels=digits[1]).kind == "pixels"


def test_wide_table_with_many_zeros_is_not_pixels(digits):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=400)
    scores = rng.integers(101, size=(400, 70)) * (rng.random((400, 70)) > 0.4)
    rare_labels = (np.arange(400) < 20).astype(int)
    pixels = 15 * digits[0].reshape(-1, 64)
    assert infer_schema(scores, labels=labels).kind == "table"
    for X, y in ((scores, labels), (pixels, labels), (pixels, rare_labels)):
        assert infer_schema(np.column_stack([X, y]), labels=y).kind == "table"


SCALES = {
    "uint8": lambda X: X * 15,
    "uint16": lambda X: X.astype(np.uint16) * 4000,
    "12-bit": lambda X: X.astype(np.uint16) * 255,
    "10-bit": lambda X: X.astype(np.uint16) * 63,
    "unit": lambda X: X / 16,
    "standardized": lambda X: (X - X.mean()) / X.std(),
}


@pytest.mark.parametrize("training_scale", SCALES)
@pytest.mark.parametrize("scale", SCALES)
def test_only_the_training_scale_is_accepted(digits, training_scale, scale):
    schema, X = infer_schema(SCALES[training_scale](digits[0])), SCALES[scale](digits[0])
    if scale == training_scale:
        assert sum(len(schema.parse_rows(image[None])) for image in X) == len(schema.parse_rows(X))
    else:
        low, high = schema.range
        with pytest.raises(ValueError, match=f"from {low:g} to {high:g}.* from {X.min():g} to {X.max():g}"):
            schema.parse_rows(X)


def test_dark_blank_and_noisy_images_are_accepted(digits):
    schema, noise = infer_schema(digits[0] * 15), np.random.default_rng(0).normal(0, 25, digits[0].shape)
    for X in (digits[0], digits[0] * 0, digits[0][:1].astype(float), digits[0] * 15 + noise):
        assert len(schema.parse_rows(X)) == len(X)
