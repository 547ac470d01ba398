"""Search for the highest-scoring camera pose of a query image, and convert its score to a confidence."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nav_rl_ros.mapping.free_space_prior import POINT_SPACING, FreeSpacePrior
from nav_rl_ros.perception.camera_geometry import CAMERA_POSE_SIZE, PITCH, PLANAR_INDICES, YAW, ZOOM, Z
from nav_rl_ros.vision.places.absolute_pose import (
    Matches,
    PosePrior,
    refine_pose,
    sample_pose_hypotheses,
    suppress_non_maxima,
)
from nav_rl_ros.vision.places.query_view import QueryView
from nav_rl_ros.vision.places.settings import LocalizerSettings

TRANSLATION_STEP = 0.2  # meters
ORBIT_RADIUS = 1.5  # meters
PARAMETER_STEPS = {ZOOM: 0.07, PITCH: 0.04, YAW: 0.08, Z: 0.1}


class PoseCandidate(NamedTuple):
    camera_pose: np.ndarray
    score: float
    inlier_score: float = 0.0  # weighted count of inlier keypoints


@dataclass(frozen=True)
class PoseSearch:
    """Generates and scores pose candidates for one query image, under one `prior`."""

    prior: PosePrior
    view: QueryView
    retrieved_poses: np.ndarray  # of the frames that are most similar to `view`
    matches: Matches  # with the landmarks of those frames
    free_space: FreeSpacePrior
    settings: LocalizerSettings

    def run_ransac(self) -> list[PoseCandidate]:
        hypotheses = sample_pose_hypotheses(self.matches, self.prior, self.settings.hypothesis_count)
        return [self._refine_with_matches(hypothesis) for hypothesis in hypotheses]

    def run_coordinate_ascent(self) -> list[PoseCandidate]:
        """Search by appearance from `start_poses`, for a query with few inliers."""
        maxima = [self._refine_by_coordinate_ascent(pose) for pose in self.start_poses]
        return maxima + [self._refine_with_matches(maximum.camera_pose) for maximum in maxima]

    @cached_property
    def start_poses(self) -> np.ndarray:
        """The best poses near `retrieved_poses`, in descending order of appearance score."""
        poses = np.array([self.prior.center_on(pose).mean for pose in self.retrieved_poses])
        yaw_step = np.eye(CAMERA_POSE_SIZE)[YAW]
        poses = np.vstack([poses + yaw_step * offset for offset in self.settings.start_yaw_offsets])
        scores = np.array([self.view.scorer.score_pose(pose) for pose in poses])
        return suppress_non_maxima(poses, scores, self.settings.ascent_start_count)

    def compute_score(self, camera_pose: np.ndarray, inlier_score: float = 0.0) -> float:
        """Combine appearance, inliers and the squared Mahalanobis distance from the prior and free space."""
        settings, prior = self.settings, self.prior
        distance = max(self.free_space.compute_distance(camera_pose) - POINT_SPACING, 0)
        prior_cost = (((camera_pose - prior.center_on(camera_pose).mean) / prior.stds) ** 2).sum()
        prior_cost += min((distance / settings.free_space_std) ** 2, settings.max_free_space_cost)
        return float(
            self.view.scorer.score_pose(camera_pose)
            + settings.inlier_score_weight * math.log(inlier_score + 3)
            - settings.prior_cost_weight * prior_cost
            - settings.overlap_penalty * (1 - self.view.overlap)
        )

    def compute_confidence(self, candidate: PoseCandidate, survey_height: float) -> float:
        settings = self.settings
        height_offset = min(abs(candidate.camera_pose[Z] - survey_height), 1)
        match_count = len(np.unique(self.matches.keypoint_indices))
        margin = np.interp(match_count, settings.aliasing_match_range, (0, settings.max_aliasing_margin))
        threshold = (
            settings.score_threshold + margin * (1 - height_offset) - settings.height_discount * height_offset
        )
        return float(expit(settings.log_odds_per_score * (candidate.score - threshold)))

    def _refine_with_matches(self, camera_pose: np.ndarray) -> PoseCandidate:
        camera_pose, inlier_score = refine_pose(camera_pose, self.matches, self.prior)
        return PoseCandidate(camera_pose, self.compute_score(camera_pose, inlier_score), inlier_score)

    def _refine_by_coordinate_ascent(self, camera_pose: np.ndarray) -> PoseCandidate:
        """Maximize the score without keypoint matches, along one search direction at a time."""
        best = PoseCandidate(camera_pose, self.compute_score(camera_pose))
        for scale in self.settings.ascent_step_scales:
            for step in scale * _get_search_steps(best.camera_pose[YAW], self.prior):
                for trial_pose in (best.camera_pose + step, best.camera_pose - step):
                    if (score := self.compute_score(trial_pose)) > best.score:
                        best = PoseCandidate(trial_pose, score)
                        break
        return best


def find_best_candidate(
    searches: list[PoseSearch], settings: LocalizerSettings
) -> tuple[PoseSearch, PoseCandidate]:
    """Try RANSAC in all `searches`, and coordinate ascent if no candidate has enough inliers."""
    results = [(search, candidate) for search in searches for candidate in search.run_ransac()]
    if not any(candidate.inlier_score > settings.sufficient_inlier_score for _, candidate in results):
        results += [
            (search, candidate) for search in searches for candidate in search.run_coordinate_ascent()
        ]
    return max(results, key=lambda result: result[1].score)


def _get_search_steps(yaw: float, prior: PosePrior) -> np.ndarray:
    """Return a step per parameter that `prior` leaves free, an orbit about the scene, and a forward step."""
    planar_steps = np.zeros((2, CAMERA_POSE_SIZE))
    cos, sin = math.cos(yaw), math.sin(yaw)
    planar_steps[:, PLANAR_INDICES] = TRANSLATION_STEP * np.array(
        [[-sin, cos, -1 / ORBIT_RADIUS], [cos, sin, 0]]
    )
    parameter_steps = [
        size * np.eye(CAMERA_POSE_SIZE)[index]
        for index, size in PARAMETER_STEPS.items()
        if size < prior.stds[index]
    ]
    return np.vstack([*parameter_steps, planar_steps])
