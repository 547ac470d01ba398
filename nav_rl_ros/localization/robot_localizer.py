"""Global localization and pose tracking in a prebuilt map, with no initial pose."""

import math
from dataclasses import dataclass

import numpy as np

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.observation import Observation
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.status import ErrorCode, NavigationFailure
from nav_rl_ros.mapping.occupancy import get_points_in_range
from nav_rl_ros.mapping.scan_matcher import ScanMatcher
from nav_rl_ros.vision.places import PlaceMemory


@dataclass(frozen=True)
class RobotLocalizerSettings:
    """Lengths are in metres and angles in radians."""

    scan_candidate_count: int = 6
    min_scan_fitness: float = 0.4  # inlier fraction; low enough to tolerate moved furniture and people
    min_visual_agreement: float = 0.25  # between a frame and the map; less is evidence against the pose
    convergence_margin: float = 0.3  # of the best hypothesis's score over every other score
    merge_distance: float = 0.3
    merge_angle: float = math.radians(15)
    visual_correction_gain: float = 0.4  # weight of one visual pose estimate against odometry
    max_consecutive_misses: int = 3
    max_dead_reckoning_distance: float = 3.0
    # Until the hypotheses converge, the robot only rotates in place.
    rotation_angle: float = math.radians(45)
    max_rotation_count: int = 10


@dataclass
class _Hypothesis:
    pose: Pose
    score: float = 0.0
    miss_count: int = 0  # consecutive scans or visual estimates that contradicted `pose`


class MultiHypothesisLocalizer:
    """Pose hypotheses, propagated by odometry and corrected by scan matching or, with no scan, by vision."""

    def __init__(
        self, visual_map: PlaceMemory, scan_matcher: ScanMatcher | None, settings: RobotLocalizerSettings
    ) -> None:
        self._visual_map, self._scan_matcher, self._settings = visual_map, scan_matcher, settings
        self._hypotheses: list[_Hypothesis] = []
        self._last_odometry: Pose | None = None
        self._is_converged = False
        self._dead_reckoning_distance = 0.0

    def update(self, observation: Observation) -> Pose | None:
        """Return the robot pose in the map frame, or None until the hypotheses converge."""
        if observation.odometry is None:
            raise NavigationFailure(
                ErrorCode.BASE_SILENT, "localization in a map requires odometry, but none was received"
            )
        odometry_delta = observation.odometry.relative_to(self._last_odometry or observation.odometry)
        self._last_odometry = observation.odometry
        self._dead_reckoning_distance += math.hypot(odometry_delta.x, odometry_delta.y)
        for hypothesis in self._hypotheses:
            hypothesis.pose = hypothesis.pose.compose(odometry_delta)
        if observation.scan is not None and self._scan_matcher is not None:
            self._update_from_scan(
                get_points_in_range(observation.scan), observation.picture, self._scan_matcher
            )
        else:
            self._update_from_image(observation.picture)
        self._prune_hypotheses()
        return self._hypotheses[0].pose if self._is_converged else None

    def verify_pose(self, frame: Picture) -> bool:
        """Return whether `frame` agrees with the converged pose. If it does not, start again."""
        (agreement,) = self._visual_map.agreement(frame, [self._hypotheses[0].pose])
        if agreement < self._settings.min_visual_agreement:
            self.reset()
        return self._is_converged

    def reset(self) -> None:
        self._hypotheses, self._is_converged = [], False

    def _update_from_scan(self, points: np.ndarray, picture: Picture, scan_matcher: ScanMatcher) -> None:
        if not self._hypotheses:
            self._hypotheses = [
                _Hypothesis(pose)
                for pose, _ in scan_matcher.find_candidate_poses(points, self._settings.scan_candidate_count)
            ]
            if estimate := self._visual_map.locate(picture):
                self._hypotheses.append(_Hypothesis(estimate.pose))
        for hypothesis in self._hypotheses:
            pose, fitness = scan_matcher.refine_pose(points, hypothesis.pose)
            hypothesis.score += fitness - self._settings.min_scan_fitness
            hypothesis.miss_count = (
                0 if fitness >= self._settings.min_scan_fitness else hypothesis.miss_count + 1
            )
            if fitness >= self._settings.min_scan_fitness:
                hypothesis.pose, self._dead_reckoning_distance = pose, 0.0
        if self._hypotheses and not self._is_converged:
            agreements = self._visual_map.agreement(
                picture, [hypothesis.pose for hypothesis in self._hypotheses]
            )
            for hypothesis, agreement in zip(self._hypotheses, agreements, strict=True):
                hypothesis.score += 2 * (agreement - self._settings.min_visual_agreement)

    def _update_from_image(self, picture: Picture) -> None:
        estimate = self._visual_map.locate(picture)
        if estimate is None:
            return
        if not any(self._is_near(hypothesis.pose, estimate.pose) for hypothesis in self._hypotheses):
            self._hypotheses.append(_Hypothesis(estimate.pose))
        for hypothesis in self._hypotheses:
            if self._is_near(hypothesis.pose, estimate.pose):
                correction = self._settings.visual_correction_gain * np.array(
                    estimate.pose.relative_to(hypothesis.pose)
                )
                hypothesis.pose = hypothesis.pose.compose(Pose(*correction.tolist()))
                hypothesis.score += self._settings.convergence_margin / 2.5  # three estimates converge
                hypothesis.miss_count, self._dead_reckoning_distance = 0, 0.0
            else:
                hypothesis.miss_count += 1

    def _is_near(self, pose: Pose, other: Pose) -> bool:
        settings = self._settings
        return (
            pose.distance_to(other) < settings.merge_distance and pose.angle_to(other) < settings.merge_angle
        )

    def _prune_hypotheses(self) -> None:
        retained: list[_Hypothesis] = []
        for hypothesis in sorted(self._hypotheses, key=lambda hypothesis: -hypothesis.score):
            if hypothesis.miss_count < self._settings.max_consecutive_misses and not any(
                self._is_near(other.pose, hypothesis.pose) for other in retained
            ):
                retained.append(hypothesis)
        best_score, second_score = [*(hypothesis.score for hypothesis in retained), 0.0, 0.0][:2]
        self._is_converged = best_score - max(second_score, 0.0) >= self._settings.convergence_margin
        self._hypotheses = retained[:1] if self._is_converged else retained
        if self._dead_reckoning_distance > self._settings.max_dead_reckoning_distance:
            self._dead_reckoning_distance = 0.0
            self.reset()
