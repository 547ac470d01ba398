"""The path follower: collision checking and scoring of the motion primitives at one pose."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from nav_rl_ros.control.collision_monitor import LATERAL_MARGIN, compute_free_distance
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.planning.costmap import Costmap
from nav_rl_ros.planning.motion_primitives import HEADINGS, STEP_LENGTHS, TURN_COUNTS, compute_motion_logits

_SAMPLE_SPACING = 0.05  # metres between the clearance samples along a step
_SAMPLE_COUNTS = np.rint(np.array(STEP_LENGTHS) / _SAMPLE_SPACING).astype(int)
_SAMPLE_DISTANCES = _SAMPLE_SPACING * np.arange(1, _SAMPLE_COUNTS[-1] + 1)


@dataclass(frozen=True)
class LocalPlannerSettings:
    """Lengths and costs are in metres."""

    motion_cost: float = 0.04  # of each rotation and step
    typical_step: float = 0.3  # converts the remaining path into a number of motions
    temperature: float = 0.02  # the cost difference that equals one logit
    map_tolerance: float = 0.02  # the overlap with mapped obstacles that is allowed if the scan shows none


class LocalPlanner:
    """Valid for one `pose` and `scan`."""

    def __init__(
        self, costmap: Costmap, pose: Pose, scan: Scan | None, settings: LocalPlannerSettings
    ) -> None:
        self._costmap, self._settings, self._position = costmap, settings, np.array([pose[:2]])
        self._scan_points = np.empty((0, 2)) if scan is None else scan.points()
        self._scan_tree = KDTree(pose.transform(self._scan_points))
        directions = np.stack([np.cos(pose.yaw + HEADINGS), np.sin(pose.yaw + HEADINGS)], axis=1)
        samples = self._position + directions[:, None] * _SAMPLE_DISTANCES[:, None]
        self._step_ends = samples[:, _SAMPLE_COUNTS - 1]
        self._clearances = self._compute_clearance(samples)

    def score_motions(self, goal: Pose) -> tuple[np.ndarray, float]:
        """Return the logits of MOTIONS (-inf where masked) and the cost-to-go to `goal`, in metres.

        A primitive costs its inflated length, its motion count, and the cost-to-go from its end.
        """
        costmap, settings = self._costmap, self._settings
        cost_to_go = costmap.compute_cost_to_go(goal)
        goal_distance = float(costmap.grid.interpolate_values(cost_to_go, self._position)[0])
        progress = goal_distance - costmap.grid.interpolate_values(cost_to_go, self._step_ends)
        sample_costs = _SAMPLE_SPACING * (1 + costmap.settings.compute_inflation_cost(self._clearances))
        costs = sample_costs.cumsum(axis=1)[:, _SAMPLE_COUNTS - 1]
        costs += settings.motion_cost * (1 + TURN_COUNTS[:, None])
        costs -= (1 + settings.motion_cost / settings.typical_step) * progress
        scores = np.where(self.compute_action_mask(), -costs / settings.temperature, -np.inf)
        return compute_motion_logits(scores), goal_distance

    def compute_action_mask(self) -> np.ndarray:
        """Return the (HEADINGS, STEP_LENGTHS) mask of the collision-free primitives within the radius."""
        costmap, points = self._costmap, self._scan_points
        # The scan check covers detected obstacles, so with a scan the map check may be more tolerant.
        min_clearance = -self._settings.map_tolerance if len(points) else LATERAL_MARGIN
        # A robot that is too close to an obstacle may move as long as it gets no closer.
        current_clearance = self._compute_clearance(self._position)[0] - costmap.obstacle_grid.resolution / 2
        step_clearances = np.minimum.accumulate(self._clearances, axis=1)[:, _SAMPLE_COUNTS - 1]
        max_range = STEP_LENGTHS[-1] + costmap.robot_radius + costmap.settings.inflation_radius
        nearby_points = points[np.hypot(*points.T) < max_range]
        return (
            (step_clearances >= min(current_clearance, min_clearance))
            & (compute_free_distance(nearby_points, costmap.robot_radius, HEADINGS)[:, None] >= STEP_LENGTHS)
            & costmap.is_within_radius(self._step_ends)
        )

    def is_occupied(self, pose: Pose) -> bool:
        """Return whether a scan point lies within LATERAL_MARGIN of the robot's footprint at `pose`."""
        return bool(self._scan_tree.query(pose[:2])[0] < self._costmap.robot_radius + LATERAL_MARGIN)

    def _compute_clearance(self, positions: np.ndarray) -> np.ndarray:
        costmap = self._costmap
        max_distance = costmap.robot_radius + costmap.settings.inflation_radius
        scan_distances = self._scan_tree.query(positions, distance_upper_bound=max_distance)[0]
        map_distances = costmap.obstacle_grid.interpolate_clearance(positions)
        return np.minimum(map_distances, scan_distances) - costmap.robot_radius
