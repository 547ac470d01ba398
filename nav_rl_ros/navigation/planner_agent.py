"""The planner agent: hand-written rules follow the subgoals of a task over one map."""

import math
from dataclasses import replace
from typing import Protocol

import numpy as np

from nav_rl_ros.core.observation import Observation
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.status import ErrorCode, NavigationFailure
from nav_rl_ros.localization.robot_localizer import MultiHypothesisLocalizer
from nav_rl_ros.mapping.mapper import Mapper
from nav_rl_ros.navigation.navigator import AgentOutput
from nav_rl_ros.navigation.progress_checker import ProgressChecker
from nav_rl_ros.navigation.settings import PlannerSettings
from nav_rl_ros.planning.costmap import CostmapCache
from nav_rl_ros.planning.local_planner import LocalPlanner
from nav_rl_ros.planning.motion_primitives import MOTIONS, compute_rotation_logits


class Task(Protocol):
    """Selects the subgoals that achieve a goal. Its methods may raise NavigationFailure."""

    is_complete: bool
    subgoal: ProgressChecker | None  # set after `update` and `reject_subgoal`, unless the task is complete
    view_heading: float | None  # a yaw to rotate to before the approach continues

    @property
    def is_searching(self) -> bool: ...

    def initialize(self, observation: Observation) -> None:
        """Called once, before the robot pose is known."""

    def update(self, observation: Observation, pose: Pose, costmaps: CostmapCache) -> None: ...

    def reject_subgoal(self, pose: Pose, costmaps: CostmapCache) -> None:
        """Replace `subgoal`, which the robot cannot approach."""


class PlannerAgent:
    """`localizer` finds the robot in a loaded map; `mapper` then takes its pose as external."""

    def __init__(
        self,
        task: Task,
        mapper: Mapper,
        settings: PlannerSettings,
        localizer: MultiHypothesisLocalizer | None = None,
    ) -> None:
        self._task, self._mapper, self._settings, self._localizer = task, mapper, settings, localizer
        self._costmaps = CostmapCache(mapper, settings.costmap)
        self._is_initialized, self._localization_step_count = False, 0

    def compute_action(self, observation: Observation) -> AgentOutput:
        task, mapper, localizer = self._task, self._mapper, self._localizer
        if not self._is_initialized:
            task.initialize(observation)
            self._is_initialized = True
        if localizer:
            if (pose := localizer.update(observation)) is None:
                return self._rotate_to_localize()
            observation = replace(observation, odometry=pose)
        mapper.update(observation)
        task.update(observation, mapper.pose, self._costmaps)
        while not task.is_complete:
            if output := self._follow_subgoal(observation):
                return output
            task.reject_subgoal(mapper.pose, self._costmaps)
        if localizer and not localizer.verify_pose(observation.picture):
            return self._rotate_to_localize()
        return AgentOutput(np.zeros(len(MOTIONS)), arrived=True, goal_distance=0.0)

    def _rotate_to_localize(self) -> AgentOutput:
        settings = self._settings.localizer
        self._localization_step_count += 1
        if self._localization_step_count > settings.max_rotation_count:
            raise NavigationFailure(
                ErrorCode.LOST,
                f"the robot's observations don't match the map after {settings.max_rotation_count} rotations",
            )
        self._mapper.reset()
        self._task.subgoal = None
        return AgentOutput(compute_rotation_logits(settings.rotation_angle))

    def _follow_subgoal(self, observation: Observation) -> AgentOutput | None:
        """Return the output that approaches the task's subgoal, or None if no motion does."""
        task, subgoal, pose = self._task, self._task.subgoal, self._mapper.pose
        assert subgoal is not None
        distance = pose.distance_to(subgoal.goal)
        subgoal.is_position_reached |= distance < subgoal.settings.xy_goal_tolerance
        if not subgoal.is_position_reached and task.view_heading is None:
            costmap = self._costmaps.get_costmap()
            planner = LocalPlanner(costmap, pose, observation.scan, self._settings.local_planner)
            logits, cost_to_go = planner.score_motions(subgoal.goal)
            is_near = distance < subgoal.settings.occupied_goal_tolerance
            can_approach = subgoal.check_progress(cost_to_go) and np.isfinite(logits).any()
            if can_approach and not (is_near and planner.is_occupied(subgoal.goal)):
                goal_distance = math.nan if task.is_searching else cost_to_go
                return AgentOutput(logits, False, goal_distance, task.is_searching)
            if not is_near:
                return None
            subgoal.is_position_reached = True
        # An aligned robot makes the smallest rotation, so that the next frame triggers verification.
        yaw = (
            subgoal.goal.yaw
            if subgoal.is_position_reached or task.view_heading is None
            else task.view_heading
        )
        return AgentOutput(compute_rotation_logits(yaw - pose.yaw), is_searching=task.is_searching)
