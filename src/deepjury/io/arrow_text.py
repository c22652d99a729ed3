"""Single-character operations on Arrow text columns.

They work on a column's whole data buffer, which is about ten times faster than Arrow's per-cell kernels.
"""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.Array | pa.ChunkedArray


def is_text(cells: Cells) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def contains_character(cells: Cells, character: str) -> bool:
    return any(character.encode() in _get_bytes(chunk) for chunk in _get_chunks(cells))


def replace_character(cells: Cells, old: str, new: str) -> Cells:
    """Replace one ASCII character by another."""
    chunks = []
    for chunk in _get_chunks(cells):
        validity, offsets, data = (chunk := pa.concat_arrays([chunk])).buffers()  # a copy without an offset
        data = pa.py_buffer(data.to_pybytes().replace(old.encode(), new.encode()))
        chunks.append(pa.Array.from_buffers(chunk.type, len(chunk), [validity, offsets, data]))
    return pa.chunked_array(chunks, cells.type)


def trim_whitespace(cells: Cells) -> Cells:
    has_whitespace = any(contains_character(cells, character) for character in " \t\n\u00a0\u3000")
    return pc.utf8_trim_whitespace(cells) if has_whitespace else cells


def _get_chunks(cells: Cells) -> list[pa.Array]:
    return [chunk for chunk in (cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]) if len(chunk)]


def _get_bytes(chunk: pa.Array) -> bytes:
    _, offset_buffer, data = chunk.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32 if pa.types.is_string(chunk.type) else np.int64)
    return data[int(offsets[chunk.offset]) : int(offsets[chunk.offset + len(chunk)])].to_pybytes() if data else b""
