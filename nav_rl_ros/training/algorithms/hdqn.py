"""h-DQN (Kulkarni et al. 2016): a meta-controller selects subgoals, and a controller learns to reach them."""

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from nav_rl_ros.networks.base import Network
from nav_rl_ros.networks.variants import MAX_OPTION_STEPS, SUBGOAL_COUNT, HierarchicalNetwork
from nav_rl_ros.storage.model import add_prefixes, strip_prefix
from nav_rl_ros.training.algorithms.dqn import DQN
from nav_rl_ros.training.algorithms.exploration import select_epsilon_greedy
from nav_rl_ros.training.buffers.replay import ReplayBuffer
from nav_rl_ros.training.envs.vector_env import GoalConditionedVecEnv
from nav_rl_ros.training.forward import compute_embeddings
from nav_rl_ros.training.state import TrainingState

SUBGOAL_CANDIDATE_COUNT = 4 * SUBGOAL_COUNT


class HDQN(DQN):
    """The controller is a DQN conditioned on the subgoal, so its goal reward is the intrinsic reward."""

    def __init__(self, state: TrainingState) -> None:
        super().__init__(state)
        self.meta_replay_buffer = ReplayBuffer(self.replay_buffer.capacity, state.settings.history)
        self.scene_subgoals = np.zeros((0, SUBGOAL_COUNT), np.int64)  # Node ids, one row per scene.
        # The active option of each simulator. An option length of 0 triggers a new selection.
        self._options, self._subgoals, self._start_states, self._option_lengths = np.zeros(
            (4, state.simulator_count), np.int64
        )
        self._start_observations = np.zeros((state.simulator_count, state.settings.history), np.int64)

    def learn(self, env: GoalConditionedVecEnv) -> None:
        state = self.state
        if not len(self.scene_subgoals):
            self.scene_subgoals = np.array(
                [self._sample_subgoals(env, scene_index) for scene_index in range(len(state.rooms))]
            )
            state.network.get_buffer("places").copy_(state.inputs.get_features(self.scene_subgoals))
            env.reset()
        super().learn(env)

    def _sample_subgoals(self, env: GoalConditionedVecEnv, scene_index: int) -> list[int]:
        """Return SUBGOAL_COUNT node ids, selected by farthest-point sampling among random nodes."""
        node_ids = [
            env.teleport_robot(scene_index, int(seed))
            for seed in env.rng.integers(2**32, size=SUBGOAL_CANDIDATE_COUNT)
        ]
        positions, selected = self.state.state_graph.poses[node_ids, :2], [0]
        while len(selected) < SUBGOAL_COUNT:
            selected.append(int(cdist(positions, positions[selected]).min(axis=1).argmax()))
        return [node_ids[index] for index in selected]

    def collect_and_compute_loss(self, env: GoalConditionedVecEnv) -> Tensor:
        state = self.state
        if (needs_option := self._option_lengths == 0).any():
            self._select_options(env, needs_option)
        batch = self.collect_step(env, self._subgoals)
        self._option_lengths += 1
        controller_batch = batch._replace(
            goals=self._subgoals, truncated=batch.done | (self._option_lengths >= MAX_OPTION_STEPS)
        )
        meta_batch = batch._replace(
            states=self._start_states,
            observations=self._start_observations,
            actions=self._options,
            durations=self._option_lengths,
        )
        with state.lock:
            self.replay_buffer.add(controller_batch)
            self.meta_replay_buffer.add(meta_batch.select_rows(controller_batch.done))
        self._option_lengths[controller_batch.done] = 0
        loss = self.compute_replay_loss(self.compute_q, self.replay_buffer, env.rng, state.settings.hindsight)
        if len(self.meta_replay_buffer):
            loss += self.compute_replay_loss(
                self._compute_meta_q, self.meta_replay_buffer, env.rng, hindsight_fraction=0
            )
        return loss

    @torch.no_grad()
    def _select_options(self, env: GoalConditionedVecEnv, env_mask: np.ndarray) -> None:
        state, goals = self.state, env.goals[env_mask]
        options = select_epsilon_greedy(
            self._compute_meta_q(state.network, env.observations[env_mask], goals).cpu().numpy(),
            state.epsilon,
            env.rng,
        )
        candidates = np.column_stack([self.scene_subgoals[state.state_graph.scenes[goals]], goals])
        self._options[env_mask] = options
        self._subgoals[env_mask] = candidates[np.arange(len(goals)), options]
        self._start_states[env_mask] = env.states[env_mask]
        self._start_observations[env_mask] = env.observations[env_mask]

    def _compute_meta_q(self, network: Network, observations: np.ndarray, goals: np.ndarray) -> Tensor:
        assert isinstance(network, HierarchicalNetwork)
        return network.compute_option_values(*compute_embeddings(self.state, network, observations, goals))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return add_prefixes(inner=super().to_arrays(), outer=self.meta_replay_buffer.to_arrays()) | {
            "places": self.scene_subgoals
        }

    def load_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        super().load_arrays(strip_prefix(arrays, "inner"))
        self.meta_replay_buffer.load_arrays(strip_prefix(arrays, "outer"), self.state.simulator_count)
        self.scene_subgoals = arrays["places"]
