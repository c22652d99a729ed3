"""safetensors files with a checksum."""

import os
import re
import zlib
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from deepjury.io.files import write_atomically


def compute_checksum(header: str, tensors: dict[str, Tensor]) -> str:
    checksum = zlib.crc32(header.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"


def write_tensors(
    path: str | os.PathLike[str], tensors: dict[str, Tensor], metadata: dict[str, str], header: str = ""
) -> None:
    """Write CPU tensors atomically. The metadata key `crc32` is the checksum of them and of `header`."""
    tensors = {name: value.contiguous() for name, value in tensors.items()}
    content = safetensors.torch.save(tensors, metadata | {"crc32": compute_checksum(header, tensors)})
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def read_tensors(path: str | os.PathLike[str]) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return the tensors and the metadata of a file. The caller verifies the checksum."""
    has_utf8_name = not re.search("[\udc80-\udcff]", os.fspath(path))  # safetensors opens no other path
    try:
        with (
            Path(path).open("rb") as stream,
            safetensors.safe_open(path if has_utf8_name else f"/dev/fd/{stream.fileno()}", "pt") as file,
        ):
            # A memory-mapped tensor would change or crash if the file were overwritten in place.
            return {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (safetensors.SafetensorError, RuntimeError) as error:
        raise ValueError(str(error)) from None
