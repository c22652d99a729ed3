"""The named data sets. They are looked up in `$DEEPJURY_DATA/<name>/`, and downloaded there when absent."""

import gzip
import hashlib
import os
import shutil
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pooch

from deepjury.io.arrays import read_amat, read_idx
from deepjury.io.dataset import Dataset
from deepjury.io.files import open_binary
from deepjury.rng import make_rng

NAMES = ("digits", "mnist", "mnist-basic", "fashion-mnist", "rectangles")

MIRRORS = {
    "mnist": "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "fashion-mnist": "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
}
#: Checksums of the decompressed files, so that a recompressed copy is valid too.
MD5 = {
    "mnist": {
        "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
        "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
        "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
        "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
    },
    "fashion-mnist": {
        "train-images-idx3-ubyte": "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        "train-labels-idx1-ubyte": "9018921c3c673c538a1fc5bad174d6f9",
        "t10k-images-idx3-ubyte": "8181f5470baa50b63fa0f6fddb340f0a",
        "t10k-labels-idx1-ubyte": "15d484375f8d13e6eb1aabb0c3f46965",
    },
}


def get_data_directory() -> Path:
    return Path(os.environ.get("DEEPJURY_DATA") or pooch.os_cache("deepjury")).expanduser()


def load_named(name: str, part: str = "train") -> Dataset:
    """Return the (row, height, width) images and the labels of the set `name`; `part` is "train" or "test"."""
    if name not in NAMES or part not in ("train", "test"):
        raise ValueError(f"the named sets are {', '.join(NAMES)}, each with a 'train' and a 'test' part")
    if name == "digits":
        return _load_digits(part)
    if name in MIRRORS:
        return Dataset(*_load_idx_pair(name, part))
    amat_path = get_data_directory() / name / f"{name.removesuffix('-basic')}_{part}.amat"
    if any(amat_path.with_name(amat_path.name.replace(part, p)).exists() for p in ("train", "test")):
        return read_amat(amat_path)
    return _generate_rectangles(part) if name == "rectangles" else _load_mnist_basic(part)


def _load_digits(part: str) -> Dataset:
    from sklearn.datasets import load_digits  # slow to import, and no other set needs it

    digits = load_digits()
    order = make_rng(0, "digits").permutation(len(digits.target))
    indices = np.sort(order[450:] if part == "train" else order[:450])
    return Dataset(digits.images[indices].astype(np.uint8), digits.target[indices])


def _load_mnist_basic(part: str) -> Dataset:
    """12,000 of MNIST's training images; to test, 40,000 of the others and its 10,000 test images."""
    images, labels = _load_idx_pair("mnist", "train")
    order = make_rng(0, "mnist-basic").permutation(len(labels))
    notes = ("mnist-basic is a fixed split of MNIST here, not the original .amat files",)
    if part == "train":
        return Dataset(images[order[:12_000]], labels[order[:12_000]], notes=notes)
    test_images, test_labels = _load_idx_pair("mnist", "test")
    indices = order[12_000:52_000]
    return Dataset(np.vstack([images[indices], test_images]), np.hstack([labels[indices], test_labels]), notes=notes)


def _generate_rectangles(part: str) -> Dataset:
    """One-pixel outlines, of class 1 if wide and 0 if tall. The sides differ by at least 3."""
    rng, image_count = make_rng(0, f"rectangles-{part}"), 1200 if part == "train" else 50_000
    sides = rng.integers(1, 29, (2 * image_count, 2))
    sides = sides[np.abs(sides[:, 0] - sides[:, 1]) >= 3][:image_count]
    first = rng.integers(0, 29 - sides)[:, :, None]
    last, axis = first + sides[:, :, None] - 1, np.arange(28)
    filled, interior = (first <= axis) & (axis <= last), (first < axis) & (axis < last)
    outline = (filled[:, 0, :, None] & filled[:, 1, None]) & ~(interior[:, 0, :, None] & interior[:, 1, None])
    notes = ("rectangles is generated here, not the original .amat files",)
    return Dataset(outline.astype(np.uint8), (sides[:, 1] > sides[:, 0]).astype(np.int64), notes=notes)


def _load_idx_pair(name: str, part: str) -> tuple[np.ndarray, np.ndarray]:
    prefix = "train" if part == "train" else "t10k"
    images, labels = (read_idx(_fetch_file(name, f"{prefix}-{kind}-ubyte")) for kind in ("images-idx3", "labels-idx1"))
    return images, labels.astype(np.int64)


def _fetch_file(name: str, stem: str) -> Path:
    """Return the path of a verified IDX file, compressed or not. A missing file is downloaded."""
    directory, checksum = get_data_directory() / name, MD5[name][stem]
    for path in (directory / stem, directory / f"{stem}.gz"):
        if path.is_file():
            if _compute_md5(path) != checksum:
                raise ValueError(f"{path} has the wrong checksum; delete it, and it is downloaded again")
            return path
    pooch.get_logger().setLevel("WARNING")
    try:
        url = f"{MIRRORS[name]}{stem}.gz"
        return Path(pooch.retrieve(url, f"md5:{checksum}", stem, directory, downloader=_download_gzip))
    except (ValueError, OSError, EOFError, zlib.error) as error:
        is_checksum_error = isinstance(error, ValueError) and not isinstance(error, OSError)
        cause = "the file has the wrong checksum" if is_checksum_error else type(error).__name__
        raise OSError(
            f"could not download {name} ({cause}).\nPut {', '.join(f'{file}.gz' for file in MD5[name])} from "
            f"{MIRRORS[name]} into {directory}, or set DEEPJURY_DATA to the directory that holds {name}/"
        ) from error


def _download_gzip(url: str, output_file: str, _: object = None) -> None:
    """A pooch downloader that decompresses, so that pooch verifies the decompressed content."""
    with tempfile.TemporaryDirectory() as directory:
        archive_path = Path(directory, "download.gz")
        pooch.HTTPDownloader(timeout=30, chunk_size=2**16)(url, archive_path, None)
        with open_binary(archive_path) as source, Path(output_file).open("wb") as destination:
            shutil.copyfileobj(source, destination)


def _compute_md5(path: Path) -> str | None:
    """Return the MD5 of the decompressed content, which `pooch.file_hash` cannot; None if it is damaged."""
    try:
        with open_binary(path) as file:
            return hashlib.file_digest(file, "md5").hexdigest()  # type: ignore[call-overload]
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return None
