from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from nav_rl_ros.core.encoder_spec import EncoderSpec
from nav_rl_ros.perception import feature_cache
from nav_rl_ros.perception.feature_cache import FeatureCache

IMAGES = np.random.default_rng(0).integers(256, size=(3, 4, 4, 3), dtype=np.uint8)


@pytest.fixture(autouse=True)
def use_empty_caches_of_two_images(monkeypatch):
    create_cache = feature_cache._caches_by_encoder.default_factory
    monkeypatch.setattr(feature_cache, "_caches_by_encoder", defaultdict(create_cache))
    monkeypatch.setattr(feature_cache, "CACHE_CAPACITY", 2)


def make_encoder(encode=np.ravel, **spec_fields):
    return SimpleNamespace(spec=EncoderSpec(**spec_fields), encode=Mock(side_effect=encode))


def test_cache_evicts_least_recently_used_image():
    cache = FeatureCache(make_encoder())
    for index in (0, 1, 0, 2, 0):
        assert np.array_equal(cache(IMAGES[index]), IMAGES[index].ravel())
    assert cache.encoder.encode.call_count == 3
    cache(IMAGES[1])
    assert cache.encoder.encode.call_count == 4


def test_cache_is_shared_only_by_encoders_with_equal_specs():
    encoders = [make_encoder(), make_encoder(), make_encoder(size=64)]
    for encoder in encoders:
        FeatureCache(encoder)(IMAGES[0])
    assert [encoder.encode.call_count for encoder in encoders] == [1, 0, 1]


def test_threads_encode_concurrently():
    barrier = Barrier(len(IMAGES), timeout=20)

    def encode_after_barrier(image):
        barrier.wait()
        return image.ravel()

    with ThreadPoolExecutor(len(IMAGES)) as executor:
        features = list(executor.map(FeatureCache(make_encoder(encode_after_barrier)), IMAGES))
    assert np.array_equal(features, IMAGES.reshape(len(IMAGES), -1))
