"""Batches of transitions between state-graph nodes, and their rewards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nav_rl_ros.training.state import TrainingState


class TransitionBatch(NamedTuple):
    """N transitions. States, observations and goals are node ids in the `StateGraph`."""

    states: np.ndarray  # Ground truth.
    observations: np.ndarray  # Network input: (N, history) frame stacks, oldest frame first.
    goals: np.ndarray
    actions: np.ndarray
    next_states: np.ndarray
    next_observations: np.ndarray
    truncated: np.ndarray  # The episode reached its step limit; the next state is not terminal.
    durations: np.ndarray  # In steps: 1, or the option length for h-DQN's meta-controller.

    @property
    def terminated(self) -> np.ndarray:
        return self.next_states == self.goals

    @property
    def done(self) -> np.ndarray:
        return self.terminated | self.truncated

    def select_rows(self, indices: np.ndarray) -> "TransitionBatch":
        return TransitionBatch(*(column[indices] for column in self))

    @staticmethod
    def concatenate(batches: Sequence["TransitionBatch"]) -> "TransitionBatch":
        return TransitionBatch(*map(np.concatenate, zip(*batches, strict=True)))

    def compute_rewards(self, training_state: TrainingState) -> np.ndarray:
        settings = training_state.settings
        rewards = settings.rewards.compute_rewards(self.terminated) - settings.step_cost * (
            self.durations - 1
        )
        if settings.shaping:
            positions = training_state.state_graph.poses[:, :2]
            distances, next_distances = (
                np.linalg.norm(positions[states] - positions[self.goals], axis=1)
                for states in (self.states, self.next_states)
            )
            # Potential-based shaping preserves the optimal policy (Ng et al. 1999).
            rewards += settings.shaping * (distances - settings.discount * next_distances)
        return rewards
