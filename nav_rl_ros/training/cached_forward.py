"""A forward pass that caches the siamese network's intermediate results between weight updates."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from nav_rl_ros.networks.base import Network
from nav_rl_ros.networks.q_values import convert_head_outputs
from nav_rl_ros.networks.siamese import OneHeadSiameseNetwork, SiameseNetwork
from nav_rl_ros.training.cached_linear import CachedLinear
from nav_rl_ros.training.forward import compute_outputs
from nav_rl_ros.training.state import TrainingState

# (observations, goals) -> (logits, values)
ForwardFunction = Callable[[np.ndarray, np.ndarray], tuple[Tensor, Tensor]]


def make_cached_forward(
    state: TrainingState, network: Network, precompute_all: bool = False
) -> ForwardFunction:
    """Return an equivalent of `compute_outputs` that is valid until the weights of `network` change.

    `precompute_all` fills the cache for every node of the state graph. Call this only between updates,
    because it reuses the buffer of the last gradient.
    """
    if type(network) not in (SiameseNetwork, OneHeadSiameseNetwork):  # A subclass may override any layer.
        return partial(compute_outputs, state, network)
    assert isinstance(network, SiameseNetwork)
    forward = _CachedSiameseForward(state, network)
    if precompute_all:
        forward.first_layer.cache_terms(
            state.inputs.make_goal_stacks(np.arange(state.state_graph.node_count))
        )
    return forward


class _CachedSiameseForward:
    """Evaluates the first layer once per frame, and the goal half of the fusion layer once per goal."""

    def __init__(self, state: TrainingState, network: SiameseNetwork) -> None:
        self._state, self._network = state, network
        self.first_layer = CachedLinear(network.siamese, state.settings.history, state.inputs.get_features)
        self._goal_terms: LRUCache[bytes, Tensor] = LRUCache(1)  # Goals change only between episodes.

    def __call__(self, observations: np.ndarray, goals: np.ndarray) -> tuple[Tensor, Tensor]:
        state, network, linear = self._state, self._network, torch.nn.functional.linear
        unique_goals, inverse = np.unique(goals, return_inverse=True)
        stacks = np.concatenate([observations, state.inputs.make_goal_stacks(unique_goals)])
        observation_embeddings, goal_embeddings = (
            self.first_layer(stacks).relu().split([len(observations), len(unique_goals)])
        )
        observation_weight, goal_weight = network.fusion.weight.chunk(2, dim=1)
        key = unique_goals.tobytes()
        if torch.is_grad_enabled() or key not in self._goal_terms:
            self._goal_terms[key] = linear(goal_embeddings, goal_weight, network.fusion.bias)
        fused = linear(observation_embeddings, observation_weight) + self._goal_terms[key].index_select(
            0, state.to_tensor(inverse)
        )
        outputs = network.apply_scene_heads(fused.relu(), state.to_tensor(state.state_graph.scenes[goals]))
        return convert_head_outputs(*outputs, state.settings.head)
