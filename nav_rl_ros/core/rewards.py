"""The reward function and the discounted return of a path."""

import math
from dataclasses import dataclass

import numpy as np

GOAL_REWARD = 1.0


@dataclass(frozen=True)
class RewardFunction:
    step_cost: float
    discount: float

    def compute_rewards(self, reached_goal: np.ndarray) -> np.ndarray:
        return np.where(reached_goal, GOAL_REWARD, -self.step_cost)

    def compute_return(self, step_counts: np.ndarray) -> np.ndarray:
        """Return the discounted return of paths that reach the goal after `step_counts` steps."""
        return self._return_without_goal + (GOAL_REWARD - self._return_without_goal) * self.discount ** (
            step_counts - 1
        )

    def estimate_step_count(self, value: float) -> float:
        """Invert `compute_return`."""
        discount_factor = max(
            (value - self._return_without_goal) / (GOAL_REWARD - self._return_without_goal), 1e-6
        )
        return max(1 + math.log(discount_factor, self.discount), 0)

    @property
    def _return_without_goal(self) -> float:
        return -self.step_cost / (1 - self.discount)
