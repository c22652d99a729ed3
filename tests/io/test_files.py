"""Atomic output, and tensor files."""

import os
import stat
import sys

import pytest
import torch

from deepjury.io.files import write_atomically
from deepjury.io.tensor_files import read_tensors, write_tensors


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_overwriting_keeps_the_mode(tmp_path, mode):
    path = tmp_path / "model.jury"
    path.write_text("old")
    path.chmod(mode)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert stat.S_IMODE(temporary_path.stat().st_mode) == 0o600
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_tensor_file_with_a_latin_1_name(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.jury")
    write_tensors(path, {"weight": torch.arange(3)}, {})
    assert read_tensors(path)[0]["weight"].tolist() == [0, 1, 2]
