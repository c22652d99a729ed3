"""Recently computed embeddings, which the fits of a study and the predictions of a report would otherwise repeat."""

import threading
from collections import OrderedDict
from collections.abc import Hashable

import numpy as np

MAX_CACHE_BYTES = 2**27


class EmbeddingCache:
    """A thread-safe mapping that evicts its oldest entries above `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self._entries: OrderedDict[Hashable, np.ndarray] = OrderedDict()
        self._max_bytes, self._byte_count, self._lock = max_bytes, 0, threading.Lock()

    def get_embedding(self, key: Hashable) -> np.ndarray | None:
        return self._entries.get(key)

    def add_embedding(self, key: Hashable, embedding: np.ndarray) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = embedding.copy()
                self._byte_count += embedding.nbytes
            while self._byte_count > self._max_bytes:
                self._byte_count -= self._entries.popitem(last=False)[1].nbytes

    def clear_entries(self) -> None:
        with self._lock:
            self._entries.clear()
            self._byte_count = 0


EMBEDDING_CACHE = EmbeddingCache(MAX_CACHE_BYTES)
