"""Selection of the navigation goal from the goal-pose posterior and the path costs."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from nav_rl_ros.core.pose import Pose, wrap_angle
from nav_rl_ros.localization.goal_belief import GRID_RESOLUTION, YAW_BINS, GoalPoseBelief
from nav_rl_ros.planning.costmap import Costmap


@dataclass(frozen=True)
class GoalSelectorSettings:
    """Lengths are in metres and angles in radians."""

    unknown_cell_log_prior: float = -1.0  # once for an unknown cell, and again per metre from observed space
    visited_distance: float = 1.8
    visited_angle: float = math.radians(50)
    detection_log_odds: float = 2.0
    sample_count: int = 96
    cluster_distance_sigma: float = 0.4
    cluster_yaw_sigma: float = 0.35
    observation_radius: float = 2.0
    # A candidate costs (path_cost_offset + its path cost) ** path_cost_exponent.
    path_cost_offset: float = 1.5
    path_cost_exponent: float = 1.5
    # Log-utility bonus for candidates within the radius of the current goal.
    goal_hysteresis: float = 1.0
    goal_hysteresis_radius: float = 1.0


class GoalSelector:
    """Valid for one `costmap`. Call `update_posterior` after `belief` changes.

    The constructor sets the support of `belief` to the reachable cells.
    """

    def __init__(
        self, costmap: Costmap, robot_pose: Pose, belief: GoalPoseBelief, settings: GoalSelectorSettings
    ) -> None:
        self._costmap, self._belief, self._settings = costmap, belief, settings
        planner = costmap.planner
        belief.set_support(planner.node_positions)
        cells = costmap.grid.get_cell_indices(belief.positions)
        nearest_positions = planner.node_positions[planner.nearest_node_by_cell[cells]]
        self._path_costs = costmap.compute_cost_to_go(robot_pose)[cells]
        unknown_depth = costmap.unknown_depth[cells]
        node_distances = np.hypot(*(nearest_positions - belief.positions).T)
        log_prior = (
            settings.unknown_cell_log_prior * (unknown_depth + (unknown_depth > 0))
            - (node_distances / GRID_RESOLUTION) ** 2 * 2
        )
        self._log_prior = (log_prior - np.log(np.exp(log_prior).sum() * len(YAW_BINS))).astype(np.float32)
        self.update_posterior()

    def update_posterior(self) -> None:
        """Set `samples` (sample_count, 3) of the goal pose, and the `log_odds` that it is in the map."""
        logits = self._belief.log_odds + self._log_prior[:, None]
        max_logit = float(logits.max())
        self._posterior = np.exp(np.maximum(logits - max_logit, -30))
        cumulative = self._posterior.cumsum()
        self._posterior /= cumulative[-1]
        self.log_odds = max_logit + math.log(cumulative[-1])
        # Deterministic systematic resampling.
        count = self._settings.sample_count
        flat_indices = np.searchsorted(
            cumulative, (np.arange(count, dtype=np.float32) + 0.5) / count * cumulative[-1]
        )
        self._position_indices, yaw_indices = np.divmod(flat_indices, len(YAW_BINS))
        self.samples = np.column_stack(
            [self._belief.positions[self._position_indices], YAW_BINS[yaw_indices]]
        )

    @property
    def is_searching(self) -> bool:
        return self.log_odds < self._settings.detection_log_odds

    def get_probability_near(self, pose: Pose) -> float:
        return float((self._posterior * self._belief.compute_pose_kernel(pose)).sum())

    def get_unvisited_fraction(self) -> float:
        """Return the prior mass of the poses that are far, in position or in yaw, from every viewpoint."""
        positions, viewpoints = self._belief.positions, self._belief.viewpoints
        is_near = cdist(positions, viewpoints[:, :2]) < self._settings.visited_distance
        is_aligned = np.abs(wrap_angle(viewpoints[:, 2:] - YAW_BINS)) < self._settings.visited_angle
        unvisited = is_near.astype(np.float32) @ is_aligned == 0
        return float(np.average(unvisited.mean(axis=1), weights=np.exp(self._log_prior)))

    def select_goal(self, current_goal: Pose | None) -> Pose:
        """Return the mode of the sample cluster with the highest ratio of probability to path cost."""
        settings, samples, path_costs = self._settings, self.samples, self._path_costs[self._position_indices]
        # The robot also observes the area around a goal, so the diffuse mass of an unexplored room counts
        # like a peak.
        distances = np.hypot(*(samples[:, axis, None] - samples[:, axis] for axis in (0, 1)))
        distances += np.abs(path_costs[:, None] - path_costs) / 2
        observation_kernel = np.exp(-((distances / settings.observation_radius) ** 2))
        densities = (self._compute_cluster_kernel(samples, samples) + observation_kernel).mean(axis=1)
        utilities = np.log(densities) - settings.path_cost_exponent * np.log(
            settings.path_cost_offset + path_costs
        )
        if current_goal is not None:
            utilities += settings.goal_hysteresis * np.exp(
                -((samples[:, :2] - current_goal[:2]) ** 2).sum(axis=1) / settings.goal_hysteresis_radius**2
            )
        mode = samples[utilities.argmax()]
        for _ in range(2):  # mean-shift iterations
            offsets, weights = samples - mode, self._compute_cluster_kernel(mode[None], samples)[0]
            offsets[:, 2] = wrap_angle(offsets[:, 2])
            mode = mode + weights @ offsets / weights.sum()
        planner, reachable_grid = self._costmap.planner, self._costmap.grid
        if reachable_grid.blocked[reachable_grid.get_cell_indices(mode[:2])]:
            mode[:2] = planner.node_positions[planner.find_nearest_nodes(mode[:2])]
        return Pose(*mode.tolist())

    def _compute_cluster_kernel(self, poses: np.ndarray, other_poses: np.ndarray) -> np.ndarray:
        """Return the (N, M) Gaussian similarities of `poses` (N, 3) and `other_poses` (M, 3)."""
        dx, dy, dyaw = (poses[:, None, axis] - other_poses[:, axis] for axis in range(3))
        position_terms = (dx**2 + dy**2) / self._settings.cluster_distance_sigma**2
        yaw_terms = (2 - 2 * np.cos(dyaw)) / self._settings.cluster_yaw_sigma**2
        return np.exp(-np.minimum(position_terms + yaw_terms, 60) / 2)
