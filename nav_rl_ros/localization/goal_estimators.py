"""Goal estimators: each adds evidence about one goal image to the goal belief, and verifies arrival."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nav_rl_ros.core.camera import CameraMount, Picture
from nav_rl_ros.core.observation import Observation, Scan
from nav_rl_ros.core.occupancy_grid import OccupancyGrid, find_largest_component
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.status import ErrorCode, NavigationFailure
from nav_rl_ros.localization.goal_belief import GoalPoseBelief
from nav_rl_ros.networks.pose_likelihood import PoseLikelihood
from nav_rl_ros.perception.image_checks import is_blank
from nav_rl_ros.perception.relative_pose import RelativePoseModel
from nav_rl_ros.vision.places import PlaceMemory, PoseEstimate
from nav_rl_ros.vision.same_place import Place, Verdict


@dataclass(frozen=True)
class GoalCheckerSettings:
    """Lengths are in metres."""

    min_probability: float = 0.5  # of the posterior near the robot pose
    # Of the relative-pose likelihood at the identity pose: at least, and if the image match is inconclusive.
    min_log_ratio: float = 3.5
    confident_log_ratio: float = 5.5
    # For a goal that was localized in the map:
    goal_clearance: float = 0.06  # between the footprint at the goal and any obstacle
    max_goal_offset: float = 0.9  # from the image's viewpoint to the nearest pose that the robot fits
    max_goal_distance: float = 0.5  # from that pose at arrival, which an obstacle may occupy
    max_comparable_distance: float = 0.65  # between two cameras; beyond it, one scene may look like two
    max_mismatch_count: int = 2  # of the frames that confirm an arrival


class GoalEstimator(Protocol):
    uses_frames: bool  # whether new viewpoints add evidence, which makes a search possible

    def initialize_belief(self, belief: GoalPoseBelief, observation: Observation) -> None:
        """Add the evidence that needs no motion."""

    def update_belief(
        self, belief: GoalPoseBelief, observation: Observation, pose: Pose, is_verification: bool
    ) -> None:
        """Add the evidence of `observation`, made at `pose`."""

    def verify_arrival(self, observation: Observation, pose: Pose, probability: float) -> bool:
        """Check one confirmation frame. `probability` is the posterior mass near `pose`."""


class RelativePoseEstimator:
    """Compares each frame with the goal image, through the relative-pose network. It needs no map."""

    uses_frames = True

    def __init__(
        self, model: RelativePoseModel, goal_image: Picture, settings: GoalCheckerSettings | None = None
    ) -> None:
        if is_blank(goal_image.image):
            raise NavigationFailure(
                ErrorCode.NOT_FOUND, "the goal image is blank: it has no features to match"
            )
        self._model, self._settings = model, settings or GoalCheckerSettings()
        self._goal, self._verifier = model.describe_goal(goal_image), Place(goal_image)
        self._last_result: tuple[Picture, PoseLikelihood] | None = None

    def initialize_belief(self, belief: GoalPoseBelief, observation: Observation) -> None:
        pass

    def update_belief(
        self, belief: GoalPoseBelief, observation: Observation, pose: Pose, is_verification: bool
    ) -> None:
        likelihood = self._estimate_likelihood(observation.picture, observation.scan)
        belief.add_measurement(likelihood, pose, is_verification)

    def verify_arrival(self, observation: Observation, pose: Pose, probability: float) -> bool:
        # Only the first confirmation frame, which follows a motion, gets the slower image match.
        return probability > self._settings.min_probability and self.matches_goal(
            observation.picture, observation.scan, compare_images=observation.last_motion is not None
        )

    def matches_goal(self, frame: Picture, scan: Scan | None, compare_images: bool = True) -> bool:
        """Return whether `frame` is from the goal viewpoint. The image match rejects similar places."""
        log_ratio = self._estimate_likelihood(frame, scan).compute_identity_log_ratio()
        if log_ratio <= self._settings.min_log_ratio:
            return False
        verdict = self._verifier.compare(frame) if compare_images else Verdict.SAME
        is_confident = log_ratio > self._settings.confident_log_ratio
        return verdict == Verdict.SAME or (verdict == Verdict.UNSURE and is_confident)

    def _estimate_likelihood(self, frame: Picture, scan: Scan | None) -> PoseLikelihood:
        if self._last_result is None or self._last_result[0] is not frame:
            self._last_result = frame, self._model.estimate_likelihood(frame, scan, self._goal)
        return self._last_result[1]


def locate_goal(visual_map: PlaceMemory, goal_image: Picture, mount: CameraMount | None) -> PoseEstimate:
    """Return the pose of `goal_image` for a robot whose camera is at `mount`, or raise NOT_FOUND."""
    estimate = visual_map.locate(goal_image, robot_mount=mount)
    if estimate is None:
        raise NavigationFailure(ErrorCode.NOT_FOUND, "the goal image matches no view in the map")
    return estimate


class MapGoalEstimator:
    """Localizes the goal image once, in the map's visual features."""

    uses_frames = False

    def __init__(
        self,
        visual_map: PlaceMemory,
        grid: OccupancyGrid,
        robot_radius: float,
        goal_image: Picture,
        settings: GoalCheckerSettings,
    ) -> None:
        self._visual_map, self._grid, self._robot_radius = visual_map, grid, robot_radius
        self._goal_image, self._verifier, self._settings = goal_image, Place(goal_image), settings
        self._mismatch_count = 0

    def initialize_belief(self, belief: GoalPoseBelief, observation: Observation) -> None:
        self._estimate = locate_goal(self._visual_map, self._goal_image, observation.picture.mount)
        clearance = self._grid.clearances - self._robot_radius
        positions = self._grid.get_cell_centers(
            find_largest_component(clearance > 0)
            & (clearance >= min(self._settings.goal_clearance, clearance.max()))
        )
        offsets = np.linalg.norm(positions - self._estimate.pose[:2], axis=1)
        if (offset := offsets.min(initial=math.inf)) > self._settings.max_goal_offset:
            raise NavigationFailure(
                ErrorCode.NOT_FOUND,
                f"the goal image's viewpoint is {offset:.1f} m from the mapped space that a robot of "
                f"radius={self._robot_radius:g} m can reach",
            )
        x, y = positions[offsets.argmin()].tolist()
        self._goal = Pose(x, y, self._estimate.pose.yaw)
        belief.add_pose_estimate(self._goal)

    def update_belief(
        self, belief: GoalPoseBelief, observation: Observation, pose: Pose, is_verification: bool
    ) -> None:
        pass

    def verify_arrival(self, observation: Observation, pose: Pose, probability: float) -> bool:
        settings, estimate = self._settings, self._estimate
        if pose.distance_to(self._goal) > settings.max_goal_distance:
            return False
        if observation.last_motion:
            self._mismatch_count = 0
        if (
            math.hypot(pose.distance_to(estimate.pose), estimate.height_offset)
            <= settings.max_comparable_distance
        ):
            self._mismatch_count += self._verifier.compare(observation.picture) == Verdict.DIFFERENT
        if self._mismatch_count >= settings.max_mismatch_count:
            raise NavigationFailure(
                ErrorCode.NOT_FOUND,
                "the view at the best-matching pose differs from the goal image: the image shows another "
                "room, or this one has changed",
            )
        return True
