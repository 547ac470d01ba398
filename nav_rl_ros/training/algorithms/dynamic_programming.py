"""Policy iteration and value iteration for one goal state."""

import numpy as np

from nav_rl_ros.core.rewards import RewardFunction

CONVERGENCE_TOLERANCE = 1e-10


class TabularMDP:
    """A deterministic MDP whose `goal_state` is terminal and has value 0.

    `transitions` has shape (states, actions) and holds next states. A negative entry is a collision.
    """

    def __init__(self, transitions: np.ndarray, goal_state: int, reward_function: RewardFunction) -> None:
        self._states = np.arange(len(transitions))[:, None]
        self.next_states = np.where(transitions < 0, self._states, transitions)
        self.goal_state, self.reward_function = goal_state, reward_function

    def compute_q(self, values: np.ndarray) -> np.ndarray:
        terminated = self.next_states == self.goal_state
        q_values = self.reward_function.compute_rewards(
            terminated
        ) + self.reward_function.discount * np.where(terminated, 0, values[self.next_states])
        q_values[self.goal_state] = 0
        return q_values

    def make_uniform_policy(self) -> np.ndarray:
        """Return probabilities uniform over each state's collision-free actions, or over all if none is."""
        action_mask = self.next_states != self._states
        action_mask |= ~action_mask.any(axis=1, keepdims=True)
        return action_mask / action_mask.sum(axis=1, keepdims=True)

    def apply_bellman_backup(self, policy: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return `values` after one sweep of policy evaluation."""
        return (policy * self.compute_q(values)).sum(axis=1)

    def run_policy_iteration(self) -> np.ndarray:
        """Return the optimal Q-values, of shape (states, actions)."""
        policy, values = self.make_uniform_policy(), np.zeros(len(self.next_states))
        while True:
            while _exceeds_tolerance(values, new_values := self.apply_bellman_backup(policy, values)):
                values = new_values
            q_values = self.compute_q(values)
            if not _exceeds_tolerance(values, q_values.max(axis=1)):
                return q_values
            policy = np.eye(q_values.shape[1])[q_values.argmax(axis=1)]

    def run_value_iteration(self) -> np.ndarray:
        """Return the optimal Q-values, of shape (states, actions)."""
        values = np.zeros(len(self.next_states))
        while _exceeds_tolerance(values, new_values := self.compute_q(values).max(axis=1)):
            values = new_values
        return self.compute_q(values)


def _exceeds_tolerance(old_values: np.ndarray, new_values: np.ndarray) -> bool:
    return bool(np.abs(new_values - old_values).max() > CONVERGENCE_TOLERANCE)
