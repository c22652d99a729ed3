"""The views of text columns that need no backbone: TF-IDF of hashed word and character n-grams."""

import unicodedata
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.preprocessing import normalize
from torch import Tensor

from deepjury.preprocessing.base import LabelledRows, Preprocessor
from deepjury.preprocessing.rows import Matrix, ParsedRows, concatenate

BUCKET_COUNT = 2**22
MAX_FEATURES, MAX_MEMBER_WEIGHTS = 2**17, 2**21  # the second bounds features × classes
MAX_CHARACTERS, MAX_FIT_ROWS, CHUNK_ROWS = 20_000, 50_000, 10_000
PROJECTION_SIZE = 1024

_HASHING: dict[str, Any] = {"n_features": BUCKET_COUNT, "alternate_sign": False, "norm": None, "dtype": np.float32}
_WORD_HASHER = HashingVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", **_HASHING)
_CHARACTER_HASHER = HashingVectorizer(analyzer="char_wb", ngram_range=(1, 4), **_HASHING)


class NgramPreprocessor(Preprocessor):
    """Each text column has a block of word and a block of character n-grams, each with unit norm.

    The tensors are each block's most frequent hash buckets and their inverse document frequencies, so no text
    is stored.
    """

    view = "ngrams"

    @classmethod
    def fit(cls, data: LabelledRows) -> Self:
        texts = data.get_fit_rows().texts
        assert texts is not None
        texts = texts[:: -(-len(texts) // MAX_FIT_ROWS)]
        max_block_size = min(MAX_FEATURES, MAX_MEMBER_WEIGHTS // data.class_count) // (2 * texts.shape[1])
        tensors = {}
        for index, counts in enumerate(count_ngrams(texts)):
            frequencies = np.bincount(counts.indices, minlength=1)
            buckets = np.flatnonzero(frequencies >= 2)
            buckets = np.sort(buckets[np.argsort(-frequencies[buckets], kind="stable")[:max_block_size]])
            buckets = buckets if len(buckets) else np.zeros(1, np.int64)
            idf = 1 + np.log((1 + len(texts)) / (1 + frequencies[buckets]))
            tensors[f"{index}.buckets"], tensors[f"{index}.idf"] = torch.tensor(buckets), torch.tensor(idf).float()
        return cls(tensors=tensors)

    @property
    def shape(self) -> tuple[int]:
        return (sum(map(len, self.tensors.values())) // 2,)

    def compute_view(self, numbers: Tensor, codes: Tensor) -> Tensor:
        raise NotImplementedError("n-grams have no ONNX graph")

    def transform(self, rows: ParsedRows) -> Matrix:
        assert rows.texts is not None
        starts = range(0, len(rows), CHUNK_ROWS)
        return concatenate([self.transform_texts(rows.texts[start : start + CHUNK_ROWS]) for start in starts], 0)

    def transform_texts(self, texts: np.ndarray) -> Matrix:
        blocks = []
        for index, counts in enumerate(count_ngrams(texts)):
            block = counts[:, self.tensors[f"{index}.buckets"].numpy()]
            block.data = (1 + np.log(block.data)) * self.tensors[f"{index}.idf"].numpy()[block.indices]
            blocks.append(normalize(block, copy=False))
        return concatenate(blocks, 1)


class ProjectedNgramPreprocessor(NgramPreprocessor):
    """A count sketch of the n-grams, which is the dense input of networks if there is no text backbone."""

    view = "projected_ngrams"

    @property
    def shape(self) -> tuple[int]:
        return (PROJECTION_SIZE,)

    @cached_property
    def projection(self) -> scipy.sparse.csr_array:
        buckets = np.concatenate([self.tensors[f"{i}.buckets"].numpy() for i in range(len(self.tensors) // 2)])
        values = np.where(buckets // PROJECTION_SIZE % 2, 1, -1) * np.sqrt(PROJECTION_SIZE / len(self.tensors))
        indices = np.arange(len(buckets)), buckets % PROJECTION_SIZE
        return scipy.sparse.csr_array((values.astype(np.float32), indices), (len(buckets), PROJECTION_SIZE))

    def transform_texts(self, texts: np.ndarray) -> Matrix:
        return (super().transform_texts(texts) @ self.projection).toarray()


def count_ngrams(texts: np.ndarray) -> Iterator[scipy.sparse.csr_array]:
    """Yield the (row, bucket) counts of word n-grams, and then of character n-grams, for each column of `texts`."""
    for column in texts.T:
        documents = [unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]) for text in column]
        yield scipy.sparse.csr_array(_WORD_HASHER.transform(documents))
        # Character n-grams stay within a word, so hashing each distinct word once gives the same counts faster.
        # The extra document keeps the vocabulary from being empty.
        vectorizer = CountVectorizer(analyzer=str.split, dtype=np.float32)
        word_counts = vectorizer.fit_transform([*documents, "."])[:-1]
        yield scipy.sparse.csr_array(word_counts @ _CHARACTER_HASHER.transform(vectorizer.get_feature_names_out()))
