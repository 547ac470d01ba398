"""The task of a survey: visit viewpoints that cover the reachable space, with a full rotation at each."""

import math

from nav_rl_ros.core.observation import Observation
from nav_rl_ros.core.pose import Pose, wrap_angle
from nav_rl_ros.mapping.keyframes import KeyframeBuffer
from nav_rl_ros.navigation.progress_checker import ProgressChecker
from nav_rl_ros.navigation.settings import PlannerSettings
from nav_rl_ros.planning.costmap import CostmapCache
from nav_rl_ros.planning.coverage import select_viewpoint
from nav_rl_ros.planning.motion_primitives import ROTATION_ANGLES_DEG


class CoverageTask:
    is_searching = False

    def __init__(self, keyframes: KeyframeBuffer, settings: PlannerSettings) -> None:
        self.is_complete, self.coverage = False, 0.0
        self.subgoal: ProgressChecker | None = None
        self.view_heading: float | None = None
        self._keyframes, self._settings = keyframes, settings
        self._visited: list[tuple[float, float]] = []  # includes the viewpoints that proved unreachable
        self._last_yaw = self._total_rotation = 0.0

    def initialize(self, observation: Observation) -> None:
        pass

    def update(self, observation: Observation, pose: Pose, costmaps: CostmapCache) -> None:
        self._total_rotation += wrap_angle(pose.yaw - self._last_yaw)
        self._last_yaw = pose.yaw
        if self.is_complete:
            return
        if self.subgoal is None:
            self.subgoal = ProgressChecker(pose, self._settings.progress)
        if not self.subgoal.is_position_reached:
            self._plan_rotation(self.subgoal, pose)
        elif self.subgoal.is_goal_reached(pose) and self._remaining_step_count:
            self._remaining_step_count -= 1
            self.subgoal.goal = self.subgoal.goal.compose(Pose(yaw=self._yaw_step))
        elif self.subgoal.is_goal_reached(pose):
            self._select_next_viewpoint(pose, pose, costmaps)

    def reject_subgoal(self, pose: Pose, costmaps: CostmapCache) -> None:
        assert self.subgoal is not None
        self._select_next_viewpoint(self.subgoal.goal, pose, costmaps)

    def _select_next_viewpoint(self, finished: Pose, pose: Pose, costmaps: CostmapCache) -> None:
        self._visited.append(finished[:2])
        viewpoint, self.coverage = select_viewpoint(
            costmaps.get_costmap(), pose, self._visited, self._settings.coverage
        )
        self.is_complete = viewpoint is None
        if viewpoint is not None:
            self.subgoal = ProgressChecker(viewpoint, self._settings.progress)
            self._plan_rotation(self.subgoal, pose)

    def _plan_rotation(self, subgoal: ProgressChecker, pose: Pose) -> None:
        """Begin the full rotation at `subgoal` from the yaw at which the robot reaches it."""
        spacing_deg = math.degrees(self._keyframes.yaw_spacing)
        step_deg = min(ROTATION_ANGLES_DEG, key=lambda angle: abs(math.log(angle / spacing_deg)))
        # Rotating against the accumulated rotation cancels the odometry's scale error.
        self._yaw_step = math.copysign(math.radians(step_deg), -self._total_rotation)
        self._remaining_step_count = 360 // step_deg - 2  # the yaw at arrival and the first step are done
        subgoal.goal = subgoal.goal._replace(yaw=wrap_angle(pose.yaw + self._yaw_step))
