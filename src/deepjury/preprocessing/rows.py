"""Input rows after parsing: the common input of all preprocessors."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse

Matrix = Any
"""A NumPy array or a SciPy CSR array, with rows on the first axis."""


@dataclass(frozen=True, eq=False)
class ParsedRows:
    numbers: Matrix
    """(row, number) values of the number and date columns, with NaN where missing; or (row, ...) pixels."""
    codes: np.ndarray
    """(row, category column) category indices, with -1 for an unknown category."""
    texts: np.ndarray | None = None
    """(row, text column) strings."""
    images: np.ndarray | None = None
    """(row, image column) `ImageCell` objects."""

    @classmethod
    def from_numbers(cls, numbers: Matrix) -> Self:
        return cls(numbers, np.zeros((numbers.shape[0], 0), np.int32))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: slice | np.ndarray) -> "ParsedRows":
        return ParsedRows(**{name: values[index] for name, values in vars(self).items() if values is not None})

    def append_rows(self, other: "ParsedRows") -> "ParsedRows":
        names = [name for name, values in vars(self).items() if values is not None]
        return ParsedRows(**{name: concatenate([getattr(self, name), getattr(other, name)], 0) for name in names})

    def compute_hashes(self) -> np.ndarray:
        """Return a 64-bit hash of each row, which is the same in every process."""
        if scipy.sparse.issparse(self.numbers):
            entries = np.column_stack([self.numbers.indices, self.numbers.data])
            values = np.split(entries, self.numbers.indptr[1:-1])
        else:
            values = self.numbers
        hashes = (
            hashlib.blake2b(numbers.tobytes() + codes.tobytes() + self._encode_content(index), digest_size=8).digest()
            for index, (numbers, codes) in enumerate(zip(values, self.codes, strict=True))
        )
        return np.frombuffer(b"".join(hashes), "<i8")

    @property
    def has_content(self) -> bool:
        """Whether there are text or image columns."""
        return self.texts is not None or self.images is not None

    def _encode_content(self, index: int) -> bytes:
        texts = b"" if self.texts is None else "\0".join(self.texts[index]).encode()
        return texts if self.images is None else texts + b"".join(cell.digest for cell in self.images[index])


def concatenate(matrices: list[Matrix], axis: int) -> Matrix:
    """Concatenate along the rows (0) or the features (1). The result is sparse if any matrix is."""
    if len(matrices) == 1:
        return matrices[0]
    if any(map(scipy.sparse.issparse, matrices)):
        stack = scipy.sparse.hstack if axis else scipy.sparse.vstack
        return stack([scipy.sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return np.concatenate(matrices, axis)
