"""Conversion of state-graph node ids to network inputs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nav_rl_ros.perception.feature_cache import FeatureCache
from nav_rl_ros.training.buffers.state_graph import StateGraph
from nav_rl_ros.training.device import to_tensor
from nav_rl_ros.training.settings import TrainSettings

DROPPED_FRAME = -1  # Sentinel node id of a frame that `flicker` replaced with a black one.


@dataclass(frozen=True)
class InputPipeline:
    settings: TrainSettings
    state_graph: StateGraph
    feature_cache: FeatureCache
    device: torch.device

    def apply_flicker(self, node_ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self.settings.flicker:
            return node_ids
        return np.where(rng.random(node_ids.shape) < self.settings.flicker, DROPPED_FRAME, node_ids)

    def get_features(self, node_ids: np.ndarray) -> Tensor:
        features = self.state_graph.features[node_ids]
        if self.settings.flicker:
            features[node_ids == DROPPED_FRAME] = self.feature_cache.encode_black_frame()
        return to_tensor(features, self.device)

    def make_goal_stacks(self, goals: np.ndarray) -> np.ndarray:
        """Repeat (N,) `goals` into (N, history) frame stacks, the input format of `Network.embed`."""
        return goals[:, None].repeat(self.settings.history, axis=1)
