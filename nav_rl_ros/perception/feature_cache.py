"""A cache of encoder features, keyed by a hash of the image's pixels."""

from collections import defaultdict
from threading import Lock

import numpy as np
import xxhash
from cachetools import LRUCache, cached

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.encoder_spec import EncoderSpec
from nav_rl_ros.perception.encoder import Encoder

CACHE_CAPACITY = 8192  # images per encoder

# Process-wide, so that all training and evaluation runs in a process encode each scene only once.
_caches_by_encoder: dict[EncoderSpec, LRUCache[int, np.ndarray]] = defaultdict(
    lambda: LRUCache(CACHE_CAPACITY)
)
_cache_lock = Lock()  # held for lookups and insertions only, so threads encode concurrently


def hash_array(array: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(array).data)


class FeatureCache:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self._encode_cached = cached(_caches_by_encoder[encoder.spec], key=hash_array, lock=_cache_lock)(
            encoder.encode
        )

    def __call__(self, image: Image) -> np.ndarray:
        return self._encode_cached(image)

    def encode_black_frame(self) -> np.ndarray:
        return self(np.zeros((self.encoder.spec.size, self.encoder.spec.size, 3), np.uint8))
