"""IDX, .amat and NumPy files."""

import gzip

import numpy as np
import pytest
from helpers import generate_mutations
from io_helpers import encode_amat, encode_idx, read_path, write_and_read

from deepjury.io.sources import Source


def test_every_format_gives_the_same_arrays(digits, tmp_path):
    X, y = digits[0][:5], digits[1][:5]
    (tmp_path / "a-labels-idx1-ubyte.gz").write_bytes(gzip.compress(encode_idx(y)))
    np.savez(tmp_path / "plain.npz", X=X, y=y)
    np.savez(tmp_path / "keras.npz", x_train=X[:2], y_train=y[:2], x_test=X, y_test=y)
    for dataset in (
        write_and_read(tmp_path / "a-images-idx3-ubyte.gz", gzip.compress(encode_idx(X))),
        write_and_read(tmp_path / "a.amat", encode_amat(X, y)),
        read_path(tmp_path / "plain.npz"),
        Source(str(tmp_path / "keras.npz"), "test").read(),
    ):
        assert np.array_equal(dataset.X, X) and np.array_equal(dataset.y, y)


def test_pickled_arrays_are_rejected(tmp_path):
    np.savez(tmp_path / "pickled.npz", X=np.array([{}]), y=[1])
    with pytest.raises(ValueError, match="allow_pickle"):
        read_path(tmp_path / "pickled.npz")


@pytest.mark.parametrize("name", ["a-idx3-ubyte", "a-idx3-ubyte.gz", "a.amat"])
def test_corrupted_file_gives_an_error_or_an_array(digits, tmp_path, name):
    X, y = digits[0][:3], digits[1][:3]
    content = encode_amat(X, y).encode() if name.endswith("amat") else encode_idx(X)
    content = gzip.compress(content) if name.endswith("gz") else content
    error_count = 0
    for corrupted in generate_mutations(content, np.random.default_rng(0), 300):
        try:
            assert write_and_read(tmp_path / name, corrupted, labelled=False).X.size <= 2 * X.size
        except ValueError as error:
            assert str(error).startswith("cannot read")
            error_count += 1
    assert error_count > 150
