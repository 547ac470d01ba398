"""Embedding cache keyed by frame stack. The first layer dominates the network's inference time."""

from operator import attrgetter
from threading import Lock

import numpy as np
import torch
from cachetools import LRUCache

from nav_rl_ros.networks.base import Network
from nav_rl_ros.perception.feature_cache import hash_array

CAPACITY_BYTES = 4 * 2**20


class EmbeddingCache:
    """Memoizes `network.embed`. The weights of `network` must not change."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._embeddings: LRUCache[int, np.ndarray] = LRUCache(CAPACITY_BYTES, attrgetter("nbytes"))
        self._lock = Lock()

    @torch.inference_mode()
    def __call__(self, frame_stacks: np.ndarray) -> torch.Tensor:
        """Return the embeddings of `frame_stacks` (N, history, features)."""
        digests = list(map(hash_array, frame_stacks))
        with self._lock:
            # A local mapping, because an insertion can evict another row of this batch.
            batch = {digest: self._embeddings[digest] for digest in digests if digest in self._embeddings}
        if missing_rows := {digest: row for row, digest in enumerate(digests) if digest not in batch}:
            embeddings = self._network.embed(torch.from_numpy(frame_stacks[list(missing_rows.values())]))
            with self._lock:
                for digest, embedding in zip(missing_rows, embeddings.numpy(), strict=True):
                    # A view would keep all of `embeddings` allocated.
                    batch[digest] = self._embeddings[digest] = embedding.copy()
        return torch.from_numpy(np.array([batch[digest] for digest in digests]))
