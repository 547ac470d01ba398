"""Deep Q-learning (Mnih et al. 2015), with optional Double DQN, prioritized replay and hindsight goals."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from nav_rl_ros.networks.base import Network
from nav_rl_ros.networks.q_values import TEMPERATURE
from nav_rl_ros.training.algorithms.exploration import (
    compute_auxiliary_loss,
    override_actions,
    select_epsilon_greedy,
)
from nav_rl_ros.training.buffers.replay import ReplayBuffer
from nav_rl_ros.training.buffers.transitions import TransitionBatch
from nav_rl_ros.training.cached_forward import ForwardFunction, make_cached_forward
from nav_rl_ros.training.envs.vector_env import GoalConditionedVecEnv
from nav_rl_ros.training.forward import compute_outputs
from nav_rl_ros.training.state import TrainingState
from nav_rl_ros.training.updates import sync_network, update_network

QFunction = Callable[[Network, np.ndarray, np.ndarray], Tensor]  # (network, observations, goals) -> Q-values
INITIAL_BETA = 0.4  # Importance-sampling exponent (Schaul et al. 2016), annealed to 1.
MAX_CACHED_NODES = 10_000  # Each node takes 16 kB with the Zhu et al. (2017) network.


class DQN:
    def __init__(self, state: TrainingState) -> None:
        self.state, settings = state, state.settings
        self.replay_buffer = ReplayBuffer(max(settings.replay, state.simulator_count), settings.history)
        self.target_network = copy.deepcopy(state.network) if settings.target_period else state.network
        self._target_forward: ForwardFunction | None = None

    def learn(self, env: GoalConditionedVecEnv) -> None:
        state, target_period = self.state, self.state.settings.target_period
        self._sync_target_network()
        while state.is_running:
            update_network(
                state,
                self.collect_and_compute_loss(env) + compute_auxiliary_loss(env, state.network),
                state.network,
            )
            if target_period and state.update_count % target_period == 0:
                self._sync_target_network()

    def _sync_target_network(self) -> None:
        state, settings = self.state, self.state.settings
        sync_network(state, self.target_network)
        # Precomputing every node is cheaper if the batches until the next sync have more rows than that.
        use_cache = state.state_graph.node_count < min(
            settings.batch * settings.target_period, MAX_CACHED_NODES
        )
        self._target_forward = (
            make_cached_forward(state, self.target_network, precompute_all=True) if use_cache else None
        )

    def collect_and_compute_loss(self, env: GoalConditionedVecEnv) -> Tensor:
        """Step every simulator once and return the TD loss for the next update."""
        batch = self.collect_step(env, env.goals)
        if not self.state.settings.replay:
            return self.compute_td_loss(self.compute_q, batch)[0].mean()
        with self.state.lock:
            self.replay_buffer.add(batch)
        return self.compute_replay_loss(
            self.compute_q, self.replay_buffer, env.rng, self.state.settings.hindsight
        )

    @torch.no_grad()
    def collect_step(self, env: GoalConditionedVecEnv, goals: np.ndarray) -> TransitionBatch:
        actions = select_epsilon_greedy(
            self.compute_q(self.state.network, env.observations, goals).cpu().numpy(),
            self.state.epsilon,
            env.rng,
        )
        override_actions(env, actions)
        return env.step(actions)

    def compute_q(self, network: Network, observations: np.ndarray, goals: np.ndarray) -> Tensor:
        if network is self.target_network and self._target_forward:
            return TEMPERATURE * self._target_forward(observations, goals)[0]
        return TEMPERATURE * compute_outputs(self.state, network, observations, goals)[0]

    def compute_replay_loss(
        self,
        compute_q: QFunction,
        replay_buffer: ReplayBuffer,
        rng: np.random.Generator,
        hindsight_fraction: float,
    ) -> Tensor:
        state, settings = self.state, self.state.settings
        if settings.prioritized:
            beta = INITIAL_BETA + (1 - INITIAL_BETA) * state.progress
            indices, weights = replay_buffer.sample_prioritized(settings.batch, beta, rng)
        else:
            indices, weights = rng.integers(len(replay_buffer), size=settings.batch), np.ones(settings.batch)
        batch = replay_buffer[indices]
        if relabel_count := round(hindsight_fraction * len(indices)):
            batch.goals[:relabel_count] = replay_buffer.sample_future_states(
                indices[:relabel_count], state.simulator_count, rng
            )
        losses, td_errors = self.compute_td_loss(compute_q, batch)
        if settings.prioritized:
            replay_buffer.update_priorities(indices, td_errors)
        return (state.to_tensor(weights) * losses).mean()

    def compute_td_loss(self, compute_q: QFunction, batch: TransitionBatch) -> tuple[Tensor, np.ndarray]:
        """Return the Huber loss and the TD error of each transition in `batch`, both of shape (N,)."""
        state, settings = self.state, self.state.settings
        with torch.no_grad():
            target_q = compute_q(self.target_network, batch.next_observations, batch.goals)
            # Double DQN: the online network selects the action and the target network evaluates it.
            selection_q = (
                compute_q(state.network, batch.next_observations, batch.goals)
                if settings.double
                else target_q
            )
            next_values = target_q.gather(1, selection_q.argmax(dim=1, keepdim=True))[:, 0]
            # Truncated episodes bootstrap; terminated ones do not.
            next_values = next_values * state.to_tensor(~batch.terminated)
            td_targets = state.to_tensor(batch.compute_rewards(state)) + settings.discount * next_values
        q_values = compute_q(state.network, batch.observations, batch.goals)
        action_values = q_values.gather(1, state.to_tensor(batch.actions)[:, None])[:, 0]
        losses = torch.nn.functional.smooth_l1_loss(action_values, td_targets, reduction="none")
        return losses, (td_targets - action_values).detach().cpu().numpy()

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.replay_buffer.to_arrays()

    def load_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.replay_buffer.load_arrays(arrays, self.state.simulator_count)
