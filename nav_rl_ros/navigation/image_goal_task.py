"""The task of reaching a goal image's viewpoint: approach the best pose of the belief, and verify it."""

from nav_rl_ros.core.observation import Observation
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.status import ErrorCode, NavigationFailure
from nav_rl_ros.localization.goal_belief import GoalPoseBelief
from nav_rl_ros.localization.goal_estimators import GoalEstimator
from nav_rl_ros.navigation.progress_checker import ProgressChecker
from nav_rl_ros.navigation.settings import PlannerSettings
from nav_rl_ros.planning.costmap import Costmap, CostmapCache
from nav_rl_ros.planning.goal_selection import GoalSelector
from nav_rl_ros.planning.next_best_view import NextBestView


class ImageGoalTask:
    def __init__(self, estimator: GoalEstimator, settings: PlannerSettings) -> None:
        self.is_complete = False
        self.subgoal: ProgressChecker | None = None
        self.view_heading: float | None = None
        self._estimator, self._settings = estimator, settings
        self._belief = GoalPoseBelief(settings.belief)
        self._costmap: Costmap | None = None
        self._has_rejected_goal, self._step_rejection_count = False, 0

    @property
    def is_searching(self) -> bool:
        return self._estimator.uses_frames and (self._selector.is_searching or self._has_rejected_goal)

    def initialize(self, observation: Observation) -> None:
        mount = observation.picture.mount
        self._views = NextBestView(mount.yaw if mount else 0.0, self._settings.next_best_view)
        self._estimator.initialize_belief(self._belief, observation)

    def update(self, observation: Observation, pose: Pose, costmaps: CostmapCache) -> None:
        self.is_complete, self._step_rejection_count = False, 0
        costmap = costmaps.get_costmap()
        if is_map_updated := costmap is not self._costmap:
            self._costmap = costmap
            self._selector = GoalSelector(costmap, pose, self._belief, self._settings.goal_selector)
        was_at_subgoal = self._is_at_subgoal(pose)
        # Confirmation frames follow no motion. They are checked, but not fused: they are not independent.
        if observation.last_motion if was_at_subgoal else self._is_frame_informative(pose):
            self._estimator.update_belief(self._belief, observation, pose, was_at_subgoal)
            self._select_subgoal(pose)
        elif is_map_updated and not was_at_subgoal:
            self._select_subgoal(pose)
        if was_at_subgoal and self._is_at_subgoal(pose):
            probability = self._selector.get_probability_near(pose)
            self.is_complete = self._estimator.verify_arrival(observation, pose, probability)
            if not self.is_complete:
                self.reject_subgoal(pose, costmaps)
        tolerance = self._settings.search.view_heading_tolerance
        if self.view_heading is not None and pose.angle_to(Pose(yaw=self.view_heading)) < tolerance:
            self.view_heading = None

    def reject_subgoal(self, pose: Pose, costmaps: CostmapCache) -> None:
        assert self.subgoal is not None
        self._step_rejection_count += 1
        if self._step_rejection_count > (limit := self._settings.search.max_rejected_goals_per_step):
            raise NavigationFailure(ErrorCode.STUCK, f"the paths to {limit} candidate goals are all blocked")
        self._belief.penalize_pose(self.subgoal.goal)
        self.subgoal, self._has_rejected_goal = None, True
        self._select_subgoal(pose)

    def _is_at_subgoal(self, pose: Pose) -> bool:
        return self.subgoal is not None and self.subgoal.is_goal_reached(pose)

    def _is_frame_informative(self, pose: Pose) -> bool:
        """Return whether to encode the frame, which takes longer than the rest of a decision."""
        settings = self._settings.search
        return (
            self._estimator.uses_frames
            and self._belief.compute_viewpoint_similarity(pose) < settings.max_viewpoint_similarity
            and self._views.compute_visibility(self._selector.samples, pose)
            > settings.min_visibility_probability
        )

    def _select_subgoal(self, pose: Pose) -> None:
        """Update the posterior, the subgoal and the next best view. Raise if no candidate remains."""
        selector, settings, subgoal = self._selector, self._settings.search, self.subgoal
        selector.update_posterior()
        if not self._estimator.uses_frames and selector.is_searching:
            raise NavigationFailure(
                ErrorCode.STUCK, "the goal pose is occupied, or every path to it is blocked"
            )
        if (
            selector.log_odds < settings.not_found_log_odds
            and selector.get_unvisited_fraction() < settings.min_unvisited_fraction
        ):
            raise NavigationFailure(
                ErrorCode.NOT_FOUND,
                "the reachable area has been searched, and no view matches the goal image",
            )
        goal = selector.select_goal(subgoal.goal if subgoal else None)
        if not (subgoal and subgoal.update_goal(goal)):
            self.subgoal = ProgressChecker(goal, self._settings.progress)
        if self._estimator.uses_frames:
            self.view_heading = self._views.select_heading(
                selector.samples, pose, self._belief.viewpoints, selector.is_searching
            )
