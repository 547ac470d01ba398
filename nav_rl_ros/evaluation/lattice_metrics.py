"""Per-episode, per-target and per-room results of the lattice protocol, and their metrics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.lattice import Lattice
from nav_rl_ros.evaluation.metrics import compute_mean, compute_spl
from nav_rl_ros.storage.scene_set import Room


class LatticeEpisodeResult(NamedTuple):
    success: bool
    step_count: int
    shortest_path_steps: int
    path: Sequence[int] = ()  # visited lattice states; recorded only for fixed targets

    @property
    def spl(self) -> float:
        return compute_spl(self.success, self.shortest_path_steps, self.step_count)

    @property
    def collision_count(self) -> int:
        return int((np.diff(self.path) == 0).sum())

    @property
    def revisit_count(self) -> int:
        """The number of steps that return to a visited state, excluding collisions."""
        return len(self.path) - len(set(self.path)) - self.collision_count


@dataclass(frozen=True)
class TargetResult:
    goal_state: int
    goal_image: Image
    episodes: list[LatticeEpisodeResult]
    # Indexed by state, and evaluated as the first step of an episode:
    greedy_actions: np.ndarray
    values: np.ndarray
    q_values: np.ndarray | None  # None for an actor-critic
    optimal_q_values: np.ndarray

    @property
    def non_goal_mask(self) -> np.ndarray:
        return np.arange(len(self.greedy_actions)) != self.goal_state

    @property
    def optimal_action_mask(self) -> np.ndarray:
        """Shape (states, actions)."""
        return np.isclose(
            self.optimal_q_values, self.optimal_q_values.max(axis=1, keepdims=True), rtol=0, atol=1e-9
        )

    @property
    def is_greedy_action_optimal(self) -> np.ndarray:
        return self.optimal_action_mask[np.arange(len(self.greedy_actions)), self.greedy_actions]

    @property
    def value_errors(self) -> np.ndarray:
        """V - V* for each state; positive where the network overestimates."""
        return self.values - self.optimal_q_values.max(axis=1)

    @property
    def q_errors(self) -> np.ndarray:
        """The mean of |Q - Q*| over actions for each state, or |V - V*| for an actor-critic."""
        if self.q_values is None:
            return np.abs(self.value_errors)
        return np.abs(self.q_values - self.optimal_q_values).mean(axis=1)


@dataclass(frozen=True)
class RoomResult:
    room: Room
    lattice: Lattice
    targets: list[TargetResult]
    random_target_episodes: list[LatticeEpisodeResult]


def build_target_row(room_result: RoomResult, target: TargetResult) -> dict[str, Any]:
    pose = room_result.lattice.poses[target.goal_state]
    location = {
        "room": room_result.room.name,
        "x": pose.x,
        "y": pose.y,
        "yaw_deg": round(math.degrees(pose.yaw)),
    }
    return location | compute_target_metrics([target])


def compute_target_metrics(targets: list[TargetResult]) -> dict[str, Any]:
    episodes = [episode for target in targets for episode in target.episodes]
    total_steps = sum(episode.step_count for episode in episodes)
    return {
        "episodes": len(episodes),
        "success": compute_mean(episode.success for episode in episodes),
        "spl": compute_mean(episode.spl for episode in episodes),
        "mean_steps": compute_mean(episode.step_count for episode in episodes),
        "mean_shortest": compute_mean(episode.shortest_path_steps for episode in episodes),
        "steps_over_shortest": total_steps / sum(episode.shortest_path_steps for episode in episodes),
        "collisions": compute_mean(episode.collision_count for episode in episodes),
        "loops": compute_mean(episode.revisit_count for episode in episodes),
        "optimal_actions": compute_mean(
            target.is_greedy_action_optimal[target.non_goal_mask].mean() for target in targets
        ),
        "value_bias": compute_mean(target.value_errors[target.non_goal_mask].mean() for target in targets),
        "q_error": compute_mean(target.q_errors[target.non_goal_mask].mean() for target in targets),
    }
