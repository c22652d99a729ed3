"""The named sets, and their download from a server on loopback."""

import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest
from io_helpers import encode_amat, encode_idx

from deepjury import load_named
from deepjury.io import named_datasets as named
from deepjury.io.sources import Source


@pytest.fixture
def mirror(digits, tmp_path, monkeypatch):
    """A directory that a local server offers as Fashion-MNIST, with checksums to match."""
    directory, checksums = tmp_path / "mirror", {}
    directory.mkdir()
    for stem in named.MD5["fashion-mnist"]:
        content = encode_idx(digits["labels" in stem][: 30 if "train" in stem else 10])
        (directory / f"{stem}.gz").write_bytes(gzip.compress(content))
        checksums[stem] = hashlib.md5(content).hexdigest()
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setitem(named.MD5, "fashion-mnist", checksums)
    monkeypatch.setitem(named.MIRRORS, "fashion-mnist", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield directory
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once(mirror, digits):
    assert np.array_equal(load_named("fashion-mnist").X, digits[0][:30])
    assert np.array_equal(load_named("fashion-mnist", "test").y, digits[1][:10])
    for file in mirror.iterdir():
        file.unlink()
    assert len(load_named("fashion-mnist").y) == 30


def test_a_download_with_the_wrong_content_is_not_kept(mirror):
    (mirror / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(b"something else"))
    with pytest.raises(OSError, match="wrong checksum"):
        load_named("fashion-mnist")
    assert not list((named.get_data_directory() / "fashion-mnist").iterdir())


def test_a_damaged_local_file_is_named(mirror):
    load_named("fashion-mnist")
    file = named.get_data_directory() / "fashion-mnist" / "train-images-idx3-ubyte"
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(ValueError, match="train-images-idx3-ubyte has the wrong checksum"):
        load_named("fashion-mnist")


def test_without_a_network_the_error_lists_the_expected_paths():
    with pytest.raises(OSError) as failure:
        load_named("mnist")
    assert all(str(part) in str(failure.value) for part in (*named.MD5["mnist"], named.get_data_directory() / "mnist"))


def test_mnist_and_the_basic_split(mnist_directory):
    assert load_named("mnist").X.shape == (60_000, 28, 28) and load_named("mnist", "test").y[:3].tolist() == [7, 2, 1]
    train, test = load_named("mnist-basic"), load_named("mnist-basic", "test")
    assert (len(train.y), len(test.y)) == (12_000, 50_000) and "not the original" in train.notes[0]
    assert not {image.tobytes() for image in train.X} & {image.tobytes() for image in test.X}


def test_the_parts_of_digits_do_not_overlap():
    train, test = (load_named("digits", part).X for part in ("train", "test"))
    assert len({image.tobytes() for image in (*train, *test)}) == 1797


def test_rectangles_are_outlines_labelled_by_their_longer_side():
    data = load_named("rectangles")
    height, width = data.X.any(2).sum(1), data.X.any(1).sum(1)
    assert len(data.y) == 1200 and (data.y == (width > height)).all() and np.abs(width - height).min() == 3
    assert (data.X.sum((1, 2)) == height * width - (height - 2).clip(0) * (width - 2).clip(0)).all()


def test_original_amat_files_are_preferred(digits):
    (named.get_data_directory() / "rectangles").mkdir(parents=True)
    (named.get_data_directory() / "rectangles" / "rectangles_train.amat").write_text(
        encode_amat(digits[0][:4], digits[1][:4])
    )
    assert np.array_equal(load_named("rectangles").X, digits[0][:4])


def test_a_directory_with_the_name_of_a_set_is_ambiguous(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "digits").mkdir()
    with pytest.raises(ValueError, match="write ./digits"):
        Source("digits").read()
