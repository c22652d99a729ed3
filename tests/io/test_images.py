"""Directories and archives of images."""

import os
import shutil
import sys

import numpy as np
import pytest
from io_helpers import read_path
from PIL import Image

from deepjury.io.sources import Source

PIXELS = np.repeat(np.array([200, 0], np.uint8), 120).reshape(20, 12)


def write_images(root, *names, pixels=PIXELS):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name)


def test_directory_of_mixed_sizes_and_modes(tmp_path):
    image, exif = Image.fromarray(PIXELS), Image.Exif()
    exif[0x0112] = 6
    write_images(tmp_path, "cat/grey.png", "cat/._grey.png", "dog/.cache/x.png", "dog/young/new.avif")
    image.convert("P").save(tmp_path / "cat/palette.PNG")
    image.resize((120, 200), Image.Resampling.NEAREST).convert("CMYK").save(tmp_path / "dog/large.jpeg")
    image.rotate(90, expand=True).save(tmp_path / "dog/young/rotated.jpg", exif=exif)
    (tmp_path / "dog/notes.txt").write_text("not an image")

    dataset = read_path(tmp_path)
    assert dataset.y.tolist() == ["cat"] * 2 + ["dog"] * 3 and dataset.ids.iloc[-1] == "dog/young/rotated.jpg"
    assert dataset.X.shape == (5, 20, 12, 3) and dataset.X.dtype == np.uint8
    assert np.abs(dataset.X.astype(int) - PIXELS[..., None]).mean((1, 2, 3)).max() < 6
    assert Source(str(tmp_path), image_shape=(9, 9)).read().X.shape == (5, 9, 9, 3)
    assert dataset.notes == ("skipped files that are not images: 2 hidden, 1 .txt",)

    (tmp_path / "dog/broken.png").write_bytes((tmp_path / "cat/grey.png").read_bytes()[:50])
    with pytest.raises(ValueError, match="broken.png cannot be read"):
        read_path(tmp_path)


def test_depths_mix_only_on_one_scale(tmp_path):
    write_images(tmp_path, "a/8.png")
    write_images(tmp_path, "b/16.png", pixels=PIXELS.astype(np.uint16) * 257)
    assert np.array_equal(read_path(tmp_path).X[..., 0], [PIXELS, PIXELS])
    write_images(tmp_path, "b/16.png", pixels=PIXELS.astype(np.uint16) * 16)
    with pytest.raises(ValueError, match="different scales.*b/16.png.*a/8.png"):
        read_path(tmp_path)


@pytest.mark.parametrize(("colour", "background"), [(255, 0), (0, 255), (128, 255)])
def test_content_stays_visible_on_a_transparent_background(tmp_path, colour, background):
    write_images(tmp_path, "a/0.png", pixels=np.dstack([np.full_like(PIXELS, colour), PIXELS // 200 * 255]))
    assert np.array_equal(read_path(tmp_path).X[0, ..., 0], np.where(PIXELS, colour, background))


@pytest.mark.parametrize(
    "directories",
    [
        "train/cat test/cat",
        "train test",
        "seg_train/cat seg_test/cat seg_pred",
        "train2017 val2017",
        "data/TrainSet/cat data/TestSet/cat",
        "fold1/cat fold2/cat",
    ],
)
def test_splits_are_not_classes(tmp_path, directories):
    write_images(tmp_path, *(f"{name}/0.png" for name in directories.split()))
    with pytest.raises(ValueError, match="parts of a data set, not classes"):
        read_path(tmp_path)
    assert len(read_path(tmp_path, labelled=False).X) == len(directories.split())


def test_a_class_may_be_named_train(tmp_path):
    write_images(tmp_path, "bus/0.png", "test_tube/0.png", "train/0.png")
    assert read_path(tmp_path).y.tolist() == ["bus", "test_tube", "train"]


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_each_linked_file_counts_once(tmp_path):
    root = tmp_path / "images"
    write_images(tmp_path, "images/cat/0.png", "images/dog/0.png", "elsewhere/0.png")
    links = {"all": "dog", "cat/1.png": "dog/0.png", "cat/cycle": ".", "fox": "../elsewhere"}
    for name, target in links.items():
        (root / name).symlink_to(root / target)
    assert read_path(root).ids.tolist() == ["cat/0.png", "dog/0.png", "fox/0.png"]
    (root / "wolf").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ValueError, match="fox/0.png and wolf/0.png are links to one file"):
        read_path(root)


@pytest.mark.parametrize("base_directory", [".", "photos"])
def test_zip_archive_of_class_directories(tmp_path, base_directory):
    write_images(tmp_path / "root", f"{base_directory}/cat/0.png", f"{base_directory}/dog/0.png")
    dataset = read_path(shutil.make_archive(tmp_path / "photos", "zip", tmp_path / "root"))
    assert dataset.y.tolist() == ["cat", "dog"] and np.array_equal(dataset.X[1, ..., 0], PIXELS)


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_latin_1_file_name(tmp_path):
    write_images(tmp_path, os.fsdecode(b"a/caf\xe9.png"))
    assert read_path(tmp_path).ids.tolist() == ["a/caf\\xe9.png"]


def test_16_bit_tiff_in_which_white_is_zero(tmp_path):
    write_images(tmp_path, "a/8.png")
    Image.fromarray((255 - PIXELS).astype(np.uint16) * 257).save(tmp_path / "a/16.tif", tiffinfo={262: 0})
    assert np.array_equal(read_path(tmp_path).X[..., 0], [PIXELS, PIXELS])


def test_trash_and_thumbnail_directories_are_not_classes(tmp_path):
    write_images(tmp_path, "a/1.png", "b/1.png", "$RECYCLE.BIN/S-1/1.png", "#recycle/1.png", "a/@__thumb/1.png")
    assert read_path(tmp_path).y.tolist() == ["a", "b"]
