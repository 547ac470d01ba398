"""Asynchronous advantage actor-critic (Mnih et al. 2016)."""

import copy

import numpy as np
import torch
from torch import Tensor

from nav_rl_ros.training.algorithms.exploration import (
    compute_auxiliary_loss,
    compute_optimal_values,
    override_actions,
)
from nav_rl_ros.training.buffers.transitions import TransitionBatch
from nav_rl_ros.training.cached_forward import ForwardFunction, make_cached_forward
from nav_rl_ros.training.envs.vector_env import GoalConditionedVecEnv
from nav_rl_ros.training.state import TrainingState
from nav_rl_ros.training.updates import sync_network, update_network

VALUE_LOSS_WEIGHT = 0.25  # As in Zhu et al. (2017): 0.5 * (0.5 * squared error).


class A3C:
    """Each worker acts and computes gradients with a local network, then updates the shared network."""

    def __init__(self, state: TrainingState) -> None:
        self.state = state

    def learn(self, env: GoalConditionedVecEnv) -> None:
        state = self.state
        with state.lock:
            network = copy.deepcopy(state.network) if state.worker_count > 1 else state.network
        while state.is_running:
            sync_network(state, network)
            forward = make_cached_forward(state, network)
            rollout, on_policy_masks = self._collect_rollout(env, forward)
            if rollout:
                loss = self._compute_loss(forward, rollout, np.concatenate(on_policy_masks))
                update_network(state, loss + compute_auxiliary_loss(env, network), network)
            for _ in range(state.settings.lessons - 1 if state.uses_imitation else 0):
                sync_network(state, network)
                update_network(state, compute_auxiliary_loss(env, network), network)

    @torch.no_grad()
    def _collect_rollout(
        self, env: GoalConditionedVecEnv, forward: ForwardFunction
    ) -> tuple[list[TransitionBatch], list[np.ndarray]]:
        """Return one batch per time step, and masks of the actions that the policy itself selected."""
        rollout: list[TransitionBatch] = []
        on_policy_masks = []
        while len(rollout) < self.state.settings.rollout and self.state.is_running:
            logits = forward(env.observations, env.goals)[0].cpu().numpy()
            actions = (logits + env.rng.gumbel(size=logits.shape)).argmax(axis=1)
            on_policy_masks.append(~override_actions(env, actions))
            rollout.append(env.step(actions))
        return rollout, on_policy_masks

    def _compute_loss(
        self, forward: ForwardFunction, rollout: list[TransitionBatch], on_policy_mask: np.ndarray
    ) -> Tensor:
        state, settings, batch = self.state, self.state.settings, TransitionBatch.concatenate(rollout)
        logits, values = forward(batch.observations, batch.goals)
        if settings.exact_critic:
            value_targets = state.to_tensor(compute_optimal_values(state, batch.states, batch.goals))
            next_values = compute_optimal_values(state, batch.next_states, batch.goals) * ~batch.terminated
            advantages = (
                state.to_tensor(batch.compute_rewards(state) + settings.discount * next_values)
                - value_targets
            )
        else:
            value_targets = state.to_tensor(self._compute_returns(forward, rollout, batch))
            advantages = value_targets - values.detach()

        log_probs = logits.log_softmax(dim=1)
        action_log_probs = log_probs.gather(1, state.to_tensor(batch.actions)[:, None])[:, 0]
        entropy = -(log_probs.exp() * log_probs).sum(dim=1)
        losses = -action_log_probs * advantages - settings.entropy_weight * entropy
        losses += VALUE_LOSS_WEIGHT * (value_targets - values).square()
        state.metrics["entropy"] = entropy.mean().item()
        # Overridden actions are off-policy, so they are masked. As in Zhu et al., the loss sums over time.
        return (losses * state.to_tensor(on_policy_mask)).sum() / len(rollout[0].goals)

    @torch.no_grad()
    def _compute_returns(
        self, forward: ForwardFunction, rollout: list[TransitionBatch], batch: TransitionBatch
    ) -> np.ndarray:
        """Return the n-step return of each transition in `batch`, the concatenation of `rollout`."""
        # Evaluate the critic only where a return bootstraps: at truncation and at the end of the rollout.
        bootstrap_mask, next_values = batch.truncated.copy(), np.zeros(len(batch.goals), np.float32)
        bootstrap_mask[-len(rollout[-1].goals) :] = True
        next_values[bootstrap_mask] = (
            forward(batch.next_observations[bootstrap_mask], batch.goals[bootstrap_mask])[1].cpu().numpy()
        )
        values_by_step = next_values.reshape(len(rollout), -1)
        returns = [values_by_step[-1]]
        for step, bootstrap_values in zip(rollout[::-1], values_by_step[::-1], strict=True):
            next_returns = np.where(
                step.terminated, 0, np.where(step.truncated, bootstrap_values, returns[-1])
            )
            returns.append(step.compute_rewards(self.state) + self.state.settings.discount * next_returns)
        return np.concatenate(returns[:0:-1])

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {}

    def load_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        """Do nothing: A3C has no state outside `TrainingState`."""
