"""Absolute pose estimation from 2D-3D matches, most of which may be outliers."""

from typing import NamedTuple

import numpy as np

from nav_rl_ros.core.pose import wrap_angle
from nav_rl_ros.mapping.landmarks import Landmarks
from nav_rl_ros.perception.camera_geometry import (
    CAMERA_POSE_SIZE,
    FINITE_DIFFERENCE_STEP,
    PITCH,
    PLANAR_INDICES,
    YAW,
    Z,
    compute_projection_jacobians,
    get_projection_matrices,
    project_points,
    unproject_points,
)
from nav_rl_ros.perception.keypoints import MIN_MATCH_SIMILARITY, Keypoints, match_mutual_nearest

FULL_WEIGHT_SIMILARITY = 0.95
RATIO_THRESHOLD = 0.92
RANSAC_SAMPLE_COUNT = 1500  # pairs of matches
RANSAC_THRESHOLD = 0.03  # focal lengths
INLIER_THRESHOLD = 3.0  # standard deviations
# Additional measurement noise in each Gauss-Newton iteration, in focal lengths.
ANNEALING_STDS = (0.02, 0.014, 0.01, 0.006, 0.003, 0.0, 0.0)
NMS_DISTANCE = 0.5  # meters
NMS_ANGLE = 0.25  # radians


class PosePrior(NamedTuple):
    """A Gaussian prior on the camera pose, with diagonal covariance."""

    mean: np.ndarray
    stds: np.ndarray

    def center_on(self, camera_pose: np.ndarray) -> "PosePrior":
        """Return a copy whose mean has the x, y and yaw of `camera_pose`."""
        mean = self.mean.copy()
        mean[PLANAR_INDICES] = camera_pose[PLANAR_INDICES]
        return PosePrior(mean, self.stds)


class Matches(NamedTuple):
    """2D-3D matches, ordered by keypoint index. A keypoint may have several."""

    keypoint_indices: np.ndarray
    image_points: np.ndarray
    stds: np.ndarray
    points: np.ndarray
    covariances: np.ndarray
    weights: np.ndarray  # 0 to 1, increasing with descriptor similarity


class RefinedPose(NamedTuple):
    camera_pose: np.ndarray
    inlier_score: float  # weighted count of inlier keypoints


def match_landmarks(keypoints: Keypoints, landmarks: Landmarks, frame_indices: np.ndarray) -> Matches:
    """Match each frame's landmarks separately. Otherwise repeated structures would fail the ratio test."""
    descriptors, pairs = keypoints.compute_descriptors(), []
    for frame_index in frame_indices:
        visible_indices = landmarks.get_visible_indices(frame_index)
        rows, columns = match_mutual_nearest(
            descriptors @ landmarks.descriptors[visible_indices].T, RATIO_THRESHOLD
        )
        pairs.append(np.stack([rows, visible_indices[columns]], axis=1))
    rows, landmark_indices = np.unique(np.concatenate(pairs), axis=0).T
    similarity = (descriptors[rows] * landmarks.descriptors[landmark_indices]).sum(axis=1)
    weights = np.interp(similarity, (MIN_MATCH_SIMILARITY, FULL_WEIGHT_SIMILARITY), (0.3, 1)) ** 2
    points, covariances = landmarks.points[landmark_indices], landmarks.covariances[landmark_indices]
    return Matches(rows, keypoints.image_points[rows], keypoints.stds[rows], points, covariances, weights)


def _solve_upright_p2p(camera_poses: np.ndarray, image_points: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Solve for position and yaw from (N, 2) matches, given pitch, roll and zoom in (N, 7) `camera_poses`."""
    rays = unproject_points(camera_poses, image_points)
    bearings = rays[..., 0] + 1j * rays[..., 1]
    slopes, bearings = rays[..., 2] / np.abs(bearings), bearings / np.abs(bearings)
    positions = points[..., 0] + 1j * points[..., 1]
    planar_offsets, height_offsets = positions[:, 0] - positions[:, 1], points[:, 0, 2] - points[:, 1, 2]
    # The height offset constrains the two ranges to a line. The planar distance selects two points on it.
    line_origins = (
        height_offsets[:, None] * slopes * (1, -1) / ((slopes**2).sum(axis=1, keepdims=True) + 1e-9)
    )
    line_directions = slopes[:, ::-1] * np.sign(slopes.sum(axis=1, keepdims=True))
    constant_terms, linear_terms = (line_origins * bearings) @ (1, -1), (line_directions * bearings) @ (1, -1)
    a, b = np.abs(linear_terms) ** 2 + 1e-12, (constant_terms * linear_terms.conj()).real
    discriminant = b**2 - a * (np.abs(constant_terms) ** 2 - np.abs(planar_offsets) ** 2)
    solutions = []
    for sign in (1, -1):
        ranges = line_origins + line_directions * ((sign * np.sqrt(np.abs(discriminant)) - b) / a)[:, None]
        yaws = np.angle(planar_offsets) - np.angle((ranges * bearings) @ (1, -1))
        centers = positions[:, 0] - ranges[:, 0] * bearings[:, 0] * np.exp(1j * yaws)
        heights = points[:, 0, 2] - ranges[:, 0] * slopes[:, 0]
        poses = np.column_stack([centers.real, centers.imag, heights, yaws, camera_poses[:, PITCH:]])
        solutions.append(poses[(discriminant > 0) & (ranges > 0).all(axis=1)])
    return np.concatenate(solutions)


def suppress_non_maxima(camera_poses: np.ndarray, scores: np.ndarray, max_count: int) -> np.ndarray:
    """Return up to `max_count` of the highest-scoring `camera_poses`, by greedy non-maximum suppression."""
    selected: list[int] = []
    remaining = np.argsort(-scores)
    while len(remaining) and len(selected) < max_count:
        selected.append(remaining[0])
        offsets = camera_poses[remaining] - camera_poses[remaining[0]]
        is_far = np.hypot(offsets[:, 0], offsets[:, 1]) > NMS_DISTANCE
        remaining = remaining[is_far | (np.abs(wrap_angle(offsets[:, YAW])) > NMS_ANGLE)]
    return camera_poses[selected]


def sample_pose_hypotheses(matches: Matches, prior: PosePrior, max_count: int) -> np.ndarray:
    """Return up to `max_count` camera poses by two-point RANSAC, with pitch, roll and zoom from `prior`."""
    if len(matches.image_points) < 2:
        return np.empty((0, CAMERA_POSE_SIZE))
    rng = np.random.default_rng(0)
    pairs = rng.choice(
        len(matches.image_points), (RANSAC_SAMPLE_COUNT, 2), p=matches.weights**2 / (matches.weights**2).sum()
    )
    prior_samples = rng.normal(prior.mean, 0.7 * prior.stds, (RANSAC_SAMPLE_COUNT, CAMERA_POSE_SIZE))
    prior_samples[:, YAW] = 0
    hypotheses = _solve_upright_p2p(prior_samples, matches.image_points[pairs], matches.points[pairs])
    hypotheses = hypotheses[np.abs(hypotheses[:, Z] - prior.mean[Z]) < 0.1 + 2.5 * prior.stds[Z]]
    squared_errors = ((project_points(hypotheses, matches.points) - matches.image_points) ** 2).sum(axis=2)
    match_scores = matches.weights * np.maximum(1 - squared_errors / RANSAC_THRESHOLD**2, 0)
    keypoint_offsets = np.unique(matches.keypoint_indices, return_index=True)[1]
    return suppress_non_maxima(
        hypotheses, np.maximum.reduceat(match_scores, keypoint_offsets, axis=1).sum(axis=1), max_count
    )


def refine_pose(camera_pose: np.ndarray, matches: Matches, prior: PosePrior) -> RefinedPose:
    """Refine `camera_pose` by Gauss-Newton with an annealed robust loss.

    Residual covariances include the landmark covariances, so a landmark with uncertain depth constrains the
    pose only perpendicular to its ray.
    """
    perturbations = np.vstack([np.zeros(CAMERA_POSE_SIZE), FINITE_DIFFERENCE_STEP * np.eye(CAMERA_POSE_SIZE)])
    prior = prior.center_on(camera_pose)
    prior_information = prior.stds**-2.0
    for annealing_std in ANNEALING_STDS:
        projected = project_points(camera_pose + perturbations, matches.points)
        residuals = projected[0] - matches.image_points
        pose_jacobians = np.moveaxis(projected[1:] - projected[0], 0, 2) / FINITE_DIFFERENCE_STEP
        point_jacobians = compute_projection_jacobians(
            get_projection_matrices(camera_pose), matches.points - camera_pose[:3]
        )
        residual_covariances = point_jacobians @ matches.covariances @ point_jacobians.swapaxes(1, 2)
        residual_covariances += np.eye(2) * (matches.stds**2 + annealing_std**2)[:, None, None]
        precisions = np.linalg.inv(residual_covariances)
        squared_errors = np.einsum("ni,nij,nj->n", residuals, precisions, residuals)
        weights = (
            np.sqrt(matches.weights) * np.maximum(1 - squared_errors / (1.3 * INLIER_THRESHOLD) ** 2, 0) ** 2
        )
        weights /= np.maximum(np.bincount(matches.keypoint_indices, weights), 1)[matches.keypoint_indices]
        weighted_jacobian = (weights[:, None, None] * precisions @ pose_jacobians).reshape(
            -1, CAMERA_POSE_SIZE
        )
        pose_covariance = np.linalg.inv(
            weighted_jacobian.T @ pose_jacobians.reshape(-1, CAMERA_POSE_SIZE) + np.diag(prior_information)
        )
        camera_pose = camera_pose - pose_covariance @ (
            weighted_jacobian.T @ residuals.ravel() + prior_information * (camera_pose - prior.mean)
        )
    is_inlier = (squared_errors < INLIER_THRESHOLD**2) & (
        np.linalg.norm(residuals, axis=1) < 2 * RANSAC_THRESHOLD
    )
    inliers = np.flatnonzero(is_inlier)[np.argsort(-matches.weights[is_inlier])]
    inliers = inliers[np.unique(matches.keypoint_indices[inliers], return_index=True)[1]]
    return RefinedPose(camera_pose, float(matches.weights[inliers].sum()))
