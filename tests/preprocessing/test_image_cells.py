"""Images as the cells of a column."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from deepjury.preprocessing.image_cells import parse_image_column


def test_transparent_pillow_image_equals_its_file(tmp_path):
    pixels = np.zeros((8, 8, 4), np.uint8)
    pixels[2:5, :, 3] = 255
    Image.fromarray(pixels).save(path := tmp_path / "image.png")
    file_cell, memory_cell = parse_image_column(pd.Series([path, Image.fromarray(pixels)]))
    np.testing.assert_array_equal(memory_cell.load_pixels(8), file_cell.load_pixels(8))


def test_16_bit_pillow_image_is_rejected():
    with pytest.raises(ValueError, match="row 0.*more than 8 bits; pass its path"):
        parse_image_column(pd.Series([Image.new("I;16", (8, 8))]))
