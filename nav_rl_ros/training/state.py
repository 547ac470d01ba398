"""State shared by the workers of a training run: its components, counters and schedules."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.observation_spec import ObservationSpec
from nav_rl_ros.networks.base import Shape
from nav_rl_ros.networks.registry import build_network
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.perception.feature_cache import FeatureCache
from nav_rl_ros.storage.scene_set import Room
from nav_rl_ros.training.buffers.state_graph import StateGraph
from nav_rl_ros.training.device import select_device, to_tensor
from nav_rl_ros.training.envs.scene_scheduler import SceneScheduler
from nav_rl_ros.training.envs.tasks import get_fixed_targets
from nav_rl_ros.training.huge_pages import allocate_on_huge_pages
from nav_rl_ros.training.inputs import InputPipeline
from nav_rl_ros.training.optimizers.rmsprop import RMSpropTFLike
from nav_rl_ros.training.settings import MAX_SIMULATORS, TrainSettings
from nav_rl_ros.training.transfer import transfer_shared_layers

FRAME_BUDGET_PER_NODE = 35
MIN_IMITATION_FRAME_BUDGET = 10_000
DEFAULT_FRAME_BUDGET = 100_000
PRETRAINING_FRACTION = 0.25
EXPLORATION_FRACTION = 0.4
# Maximum frames for one step plus one reset. Rotating to the canonical heading takes 1 and a panorama 4.
MAX_FRAMES_PER_STEP = {"frames": 2, "pose": 2, "position": 3, "panorama": 11}


class EpisodeRecord(NamedTuple):
    end_frame: int  # `TrainingState.frame_count` when the episode ended.
    goal: int
    length: int
    success: bool


class TrainingState:
    def __init__(self, settings: TrainSettings, rooms: Sequence[Room], encoder: Encoder) -> None:
        self.settings, self.rooms = settings, rooms
        self.observation_spec = ObservationSpec(settings.state, len(rooms))
        self.motions, self.feature_cache = self.observation_spec.motions, FeatureCache(encoder)
        target_count = sum(len(get_fixed_targets(room, settings.targets)) for room in rooms)
        self.simulator_count = target_count if settings.worker_per_target else settings.simulators
        if self.simulator_count > MAX_SIMULATORS:
            raise SettingsError(
                f"worker_per_target needs {target_count} simulators; the maximum is {MAX_SIMULATORS}"
            )
        feature_size = self.observation_spec.get_feature_size(encoder.feature_size)
        self.network_shape = Shape(
            feature_size, settings.history, len(self.motions), len(rooms), target_count
        )
        self.state_graph = StateGraph(feature_size, self.network_shape.motions)
        self.device = select_device(settings.device)
        self.to_tensor = partial(to_tensor, device=self.device)
        self.inputs = InputPipeline(settings, self.state_graph, self.feature_cache, self.device)
        self.scene_scheduler = SceneScheduler(self.state_graph, len(rooms), settings.stay)
        torch.manual_seed(settings.seed)
        self.network = build_network(settings.network_name, self.network_shape).to(self.device)
        for parameter in self.network.parameters():
            parameter.data = allocate_on_huge_pages(parameter).copy_(parameter.data)
        if settings.transfer:
            transfer_shared_layers(self.network, settings)
        self.optimizer = self._make_optimizer()
        self.scene_targets: list[list[int]] = []  # Node ids of each scene's fixed targets.
        self.episodes: list[EpisodeRecord] = []
        self.frame_count = self.update_count = 0
        self.elapsed_seconds = 0.0
        self.metrics: dict[str, float] = {}
        self.stop_event = threading.Event()
        self.lock = threading.RLock()
        self.adapted_node_count = 0  # The node count at the last call of `Network.adapt`.

    def _make_optimizer(self) -> torch.optim.Optimizer:
        # `TableNetwork` has no parameters, and torch accepts an empty list only inside a group.
        param_groups = [{"params": list(self.network.parameters())}]
        if self.settings.optimiser == "rmsprop":
            return RMSpropTFLike(param_groups, self.settings.gradient_clip)
        return torch.optim.Adam(param_groups, betas=(0.9, 0.99), fused=True)

    @property
    def worker_count(self) -> int:
        if self.settings.worker_per_target:
            return self.simulator_count
        return min(self.settings.workers, self.simulator_count) if self.settings.algo == "a3c" else 1

    @property
    def all_targets(self) -> list[int]:
        return [node_id for node_ids in self.scene_targets for node_id in node_ids]

    @property
    def uses_imitation(self) -> bool:
        """Whether frontier exploration and shortest-path imitation are currently enabled."""
        guidance = self.settings.guidance
        return guidance == "on" or (guidance == "pretrain" and self.progress < PRETRAINING_FRACTION)

    @property
    def frame_budget(self) -> int:
        imitation_budget = max(
            FRAME_BUDGET_PER_NODE * self.state_graph.node_count, MIN_IMITATION_FRAME_BUDGET
        )
        return self.settings.frames or (
            imitation_budget if self.settings.guidance == "on" else DEFAULT_FRAME_BUDGET
        )

    @property
    def progress(self) -> float:
        return min(self.frame_count / self.frame_budget, 1.0)

    @property
    def epsilon(self) -> float:
        """The current probability of a random action."""
        return float(np.interp(self.progress, [0, EXPLORATION_FRACTION], [1, self.settings.epsilon]))

    @property
    def is_budget_exhausted(self) -> bool:
        # Each simulator may execute one step and one reset before its worker checks this again.
        return (
            self.frame_count + MAX_FRAMES_PER_STEP[self.observation_spec.kind] * self.simulator_count
            > self.frame_budget
        )

    @property
    def is_running(self) -> bool:
        return not (self.is_budget_exhausted or self.stop_event.is_set())

    def count_frame(self, scene_index: int) -> None:
        with self.lock:
            self.frame_count += 1
            self.scene_scheduler.frame_counts[scene_index] += 1
