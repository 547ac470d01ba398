"""A nearest-neighbor index of a lattice model's training views, used for arrival detection."""

from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cachedmethod

from nav_rl_ros.perception.feature_cache import hash_array

# Cosine similarities of mean-centered features. With the default encoder, a view has a similarity of 0.9
# to itself after JPEG compression or int8 quantization.
MIN_TARGET_SIMILARITY = 0.8
MIN_KNOWN_SIMILARITY = 0.6
DUPLICATE_SIMILARITY = 0.9
MAX_DISTANCE_RATIO = 0.6  # cosine distance to the nearest view, over that to the second nearest
CACHE_CAPACITY = 8192  # queries


class _Match(NamedTuple):
    view_index: int
    similarity: float
    second_similarity: float  # to the second-nearest view


class ViewIndex:
    def __init__(self, features: np.ndarray) -> None:
        self._features = features
        self._mean = features.mean(axis=0, dtype=np.float32)
        self._normalized_features = self._normalize_features(features)
        self._match_cache: LRUCache[int, _Match] = LRUCache(CACHE_CAPACITY)
        self._cache_lock = Lock()

    def find_nearest(self, features: np.ndarray) -> int:
        return self._find_match(features).view_index

    def is_known(self, features: np.ndarray) -> bool:
        return self._find_match(features).similarity >= MIN_KNOWN_SIMILARITY

    def snap_to_nearest(self, features: np.ndarray) -> np.ndarray:
        """Return the nearest training view's features if the match is unambiguous, else `features`.

        Networks overfit to the exact features of their training views.
        """
        view_index, similarity, second_similarity = self._find_match(features)
        if similarity >= MIN_KNOWN_SIMILARITY and 1 - similarity < MAX_DISTANCE_RATIO * (
            1 - second_similarity
        ):
            return self._get_features(view_index)
        return features

    def matches_target(self, features: np.ndarray, target_features: np.ndarray) -> bool:
        """Return whether `features` is similar to `target_features`, and more so than to any other view."""
        similarity = float(self._normalize_features(features) @ self._normalize_features(target_features))
        if similarity < MIN_TARGET_SIMILARITY:
            return False
        match, target_index = self._find_match(features), self.find_nearest(target_features)
        threshold = match.second_similarity if match.view_index == target_index else match.similarity
        # With another precision or camera, two bare walls are more similar to each other than to any
        # indexed view.
        neighbor_similarity = self._find_match(self._get_features(target_index)).second_similarity
        if neighbor_similarity > DUPLICATE_SIMILARITY:
            threshold = max(threshold, 1 - (1 - neighbor_similarity) / 4)
        return similarity >= threshold - 1e-5

    def _get_features(self, view_index: int) -> np.ndarray:
        return self._features[view_index].astype(np.float32)

    @cachedmethod(
        lambda self: self._match_cache,
        key=lambda _, features: hash_array(features),
        lock=lambda self: self._cache_lock,
    )
    def _find_match(self, features: np.ndarray) -> _Match:
        """Search all views of all scenes. The search is exhaustive, so its result is cached."""
        similarities = self._normalized_features @ self._normalize_features(features)
        view_index = int(similarities.argmax())
        second_similarity = np.delete(similarities, view_index).max(initial=-1)
        return _Match(view_index, float(similarities[view_index]), float(second_similarity))

    def _normalize_features(self, features: np.ndarray) -> np.ndarray:
        centered = features - self._mean
        centered /= np.sqrt(np.einsum("...i,...i", centered, centered))[..., None] + 1e-9
        return centered
