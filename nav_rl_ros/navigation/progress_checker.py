"""Progress and goal checking for one attempt to reach a subgoal pose."""

import math
from dataclasses import dataclass

from nav_rl_ros.core.pose import Pose


@dataclass(frozen=True)
class ProgressSettings:
    """Lengths are in metres and angles in radians."""

    xy_goal_tolerance: float = 0.15
    occupied_goal_tolerance: float = 0.45  # applies if the robot cannot get closer
    yaw_goal_tolerance: float = math.radians(7)
    max_goal_update_distance: float = 0.35  # an estimate further from the goal is a different goal
    restart_distance: float = 0.15  # the goal drift after which a stopped robot resumes its approach
    max_restarts: int = 3
    min_progress: float = 0.1
    max_steps_without_progress: int = 12


class ProgressChecker:
    """The caller latches `is_position_reached`, after which only the rotation to the goal yaw remains."""

    def __init__(self, goal: Pose, settings: ProgressSettings) -> None:
        self.goal, self.settings, self.is_position_reached = goal, settings, False
        self._approached_goal, self._min_distance = goal, math.inf
        self._steps_without_progress, self._restart_count = 0, 0

    def update_goal(self, goal: Pose) -> bool:
        """Accept `goal` as a refined estimate. Return False, with no change, if it is a different goal."""
        settings = self.settings
        if goal.distance_to(self.goal) > settings.max_goal_update_distance:
            return False
        if not self.is_position_reached:
            self._approached_goal = goal
        elif (
            goal.distance_to(self._approached_goal) > settings.restart_distance
            and self._restart_count < settings.max_restarts
        ):
            self.is_position_reached, self._min_distance = False, math.inf
            self._restart_count += 1
        self.goal = goal
        return True

    def check_progress(self, goal_distance: float) -> bool:
        """Count one decision. Return False once `goal_distance` has stalled for too many of them."""
        self._steps_without_progress += 1
        if goal_distance < self._min_distance - self.settings.min_progress:
            self._min_distance, self._steps_without_progress = goal_distance, 0
        return self._steps_without_progress <= self.settings.max_steps_without_progress

    def is_goal_reached(self, pose: Pose) -> bool:
        return self.is_position_reached and pose.angle_to(self.goal) < self.settings.yaw_goal_tolerance
