"""Property tests: a random table or image, written in a random dialect, is read back unchanged."""

import csv

import numpy as np
import pandas as pd
import pytest
from io_helpers import encode_rgb16_png, read_path
from PIL import Image

from deepjury.io import delimited
from deepjury.io.cells import TEXT_DTYPE

WORDS = ["red", "Köln", "日本", "a,b", "a;b", "a|b", "a\tb", 'say "hi"', '"quoted"', "two\nlines", "=1", "NA"]


def generate_table(rng):
    """Return numeric and text columns with missing values, followed by a label column."""
    row_count, columns = int(rng.choice([3, 30, 250])), {}
    for index in range(rng.integers(1, 6)):
        if rng.random() < 0.6:
            values = rng.normal(0, 10.0 ** rng.integers(5), row_count).round(rng.integers(5))
        else:
            values = rng.choice(rng.choice(WORDS[:-2], 3), row_count)
        is_present = (rng.random(row_count) > 0.1) | (np.arange(row_count) == 0)
        columns[f"column{rng.choice([' ', ', ', '_'])}{index}"] = pd.Series(values).where(is_present)
    return pd.DataFrame(columns).assign(label=rng.choice(["cat", "dog", "NA"], row_count))


def write_table(table, directory, rng):
    """Write `table` with some empty rows. Return the path, the decimal mark and the rows' numbers."""
    row_numbers = np.cumsum(1 + (rng.random(len(table)) < rng.choice([0, 0.1])))
    table = table.set_axis(row_numbers).reindex(range(1, row_numbers[-1] + 1))
    path = directory / f"data.{rng.choice(['csv', 'csv.gz', 'xlsx', 'parquet'], p=[0.7, 0.1, 0.1, 0.1])}"
    decimal = str(rng.choice([".", ","]))
    if path.suffix == ".xlsx":
        table.to_excel(path, index=False, startrow=rng.integers(3), startcol=rng.integers(3))
    elif path.suffix == ".parquet":
        table.to_parquet(path)
    else:
        table.to_csv(
            path,
            index=False,
            decimal=decimal,
            sep=str(rng.choice([",", ";", "\t", "|"])),
            quoting=int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])),
            lineterminator=str(rng.choice(["\n", "\r\n"])),
            encoding=str(rng.choice(["utf-8", "utf-8-sig"])),
        )
    return path, decimal, row_numbers


@pytest.mark.parametrize("seed", range(150))
def test_table_round_trip(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", int(rng.choice([200, 10**6])))
    table = generate_table(rng)
    path, decimal, row_numbers = write_table(table, tmp_path, rng)
    try:
        dataset = read_path(path)
    except ValueError as error:
        assert "give the decimal mark with --decimal" in str(error)
        dataset = read_path(path, decimal=decimal)
    actual = dataset.X.assign(label=dataset.y).replace("", np.nan)
    expected = table.astype({name: TEXT_DTYPE for name in table if table[name].dtype == object}).set_axis(row_numbers)
    pd.testing.assert_frame_equal(actual, expected, check_index_type=False, rtol=1e-12)
    assert len(actual) + len(dataset.skipped_rows) == row_numbers[-1]


#: A file suffix, and a Pillow mode or a dtype with the factor that scales 8-bit values to the stored ones.
IMAGE_FORMATS = [
    *(("png", mode, 1) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
    *(("tif", mode, 1) for mode in ("1", "L", "P", "RGB", "RGBA", "CMYK")),
    *(("bmp", "RGB", 1), ("gif", "P", 1), ("pgm", "L", 1), ("ppm", "RGB", 1)),
    *((suffix, "uint16", factor) for suffix in ("png", "tif", "pgm") for factor in (1, 4, 16, 257)),
    *(("png", "rgb16", factor) for factor in (4, 16, 257)),
    *(("tif", "int32", factor) for factor in (1, 257, 2**23)),
    *(("tif", "float32", factor) for factor in (1e-6, 1 / 255, 1000)),
]


@pytest.mark.parametrize(("suffix", "mode", "factor"), IMAGE_FORMATS)
def test_image_round_trip_up_to_one_scale_factor(tmp_path, suffix, mode, factor):
    rng = np.random.default_rng(IMAGE_FORMATS.index((suffix, mode, factor)))
    shape = (4, *rng.integers(5, 30, 2), 3 if mode.lower().startswith("rgb") else 1)
    images = (
        255 * rng.integers(2, size=shape)
        if mode == "1"
        else rng.integers(rng.integers(9, 256, (4, 1, 1, 1)), size=shape)
    )
    (tmp_path / "a").mkdir()
    for index, pixels in enumerate(images):
        path = tmp_path / "a" / f"{index}.{suffix}"
        if mode == "rgb16":
            path.write_bytes(encode_rgb16_png(pixels * factor))
        elif mode.islower():
            Image.fromarray((pixels[..., 0] * factor).astype(mode)).save(path)
        else:
            Image.fromarray(pixels.squeeze().astype(np.uint8)).convert(mode).save(path)
    actual = read_path(tmp_path).X
    scale = factor / 257 if mode.endswith("16") else factor
    np.testing.assert_allclose(actual / scale, np.broadcast_to(images, actual.shape), rtol=1e-5)
