import numpy as np
import pytest
import torch

from nav_rl_ros.navigation import embedding_cache
from nav_rl_ros.navigation.embedding_cache import EmbeddingCache
from nav_rl_ros.networks.base import Shape
from nav_rl_ros.networks.default import EMBEDDING_SIZE, DefaultNetwork

FRAME_STACKS = np.random.default_rng(0).normal(size=(6, 2, 8)).astype(np.float32)


class CountingNetwork(DefaultNetwork):
    embedded_count = 0

    def embed(self, frames):
        self.embedded_count += len(frames)
        return super().embed(frames)


@pytest.fixture
def network():
    return CountingNetwork(Shape(features=8, history=2, motions=4, scenes=1, targets=1)).requires_grad_(False)


def test_cache_embeds_each_frame_stack_once_and_preserves_row_order(network):
    expected, cache = network.embed(torch.from_numpy(FRAME_STACKS)), EmbeddingCache(network)
    network.embedded_count = 0
    for rows in ([2, 0, 2], [5, 0, 1, 5], [1]):
        torch.testing.assert_close(cache(FRAME_STACKS[rows]), expected[rows])
    assert network.embedded_count == 4


def test_cache_key_depends_on_frame_order(network):
    cache = EmbeddingCache(network)
    assert not torch.allclose(cache(FRAME_STACKS), cache(FRAME_STACKS[:, ::-1]))


def test_cache_is_unaffected_by_in_place_changes_to_its_output(network):
    cache = EmbeddingCache(network)
    expected = cache(FRAME_STACKS).clone()
    with torch.inference_mode():
        cache(FRAME_STACKS).zero_()
    assert torch.equal(cache(FRAME_STACKS), expected)


def test_cache_evicts_oldest_rows_of_batch_over_capacity(network, monkeypatch):
    monkeypatch.setattr(embedding_cache, "CAPACITY_BYTES", 3 * EMBEDDING_SIZE * 4)
    cache = EmbeddingCache(network)
    expected = cache(FRAME_STACKS)
    assert torch.equal(cache(FRAME_STACKS), expected)
    assert network.embedded_count == len(FRAME_STACKS) + 3
