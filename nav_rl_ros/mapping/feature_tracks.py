"""Keypoint matching between survey frames, and triangulation of the resulting feature tracks."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from nav_rl_ros.core.pose import wrap_angle
from nav_rl_ros.perception.camera_geometry import (
    YAW,
    get_rotation_matrices,
    project_into_frames,
    unproject_points,
)
from nav_rl_ros.perception.keypoints import Keypoints, match_mutual_nearest

COVISIBLE_FRAME_COUNT = 10  # each frame is matched with this many others
CANDIDATE_FRAME_COUNT = 60  # nearest frames, from which the covisible frames are selected
NOMINAL_DEPTH = 2.0  # meters
PREFERRED_BASELINE = 0.6  # meters
MIN_POINT_RANGE = 0.25  # meters
MAX_POINT_RANGE = 15.0  # meters
RATIO_THRESHOLD = 0.85
RANSAC_ITERATIONS = 6  # two-view triangulations per track
TRACK_ROUNDS = 4  # each round forms tracks from the observations that are still unassigned


class PoseTolerance(NamedTuple):
    """The maximum error of the relative pose of two frames."""

    angle: float  # radians
    distance: float  # meters


class KeypointObservations(NamedTuple):
    """The keypoints of all frames of a survey, ordered by frame."""

    frame_indices: np.ndarray
    image_points: np.ndarray
    stds: np.ndarray

    @classmethod
    def from_keypoints(cls, keypoints_by_frame: list[Keypoints]) -> "KeypointObservations":
        image_points, stds, _ = zip(*keypoints_by_frame, strict=True)
        frame_indices = np.repeat(np.arange(len(keypoints_by_frame)), list(map(len, image_points)))
        return cls(frame_indices, np.concatenate(image_points), np.concatenate(stds))

    def select(self, indices: np.ndarray) -> "KeypointObservations":
        return KeypointObservations(*(column[indices] for column in self))


def select_covisible_frames(camera_poses: np.ndarray, frame_index: int, look_at_tree: KDTree) -> np.ndarray:
    """Return frames that overlap frame `frame_index` and have enough baseline for triangulation."""
    distances, candidates = look_at_tree.query(
        look_at_tree.data[frame_index], min(CANDIDATE_FRAME_COUNT, len(camera_poses))
    )
    distances, candidates = np.atleast_1d(distances), np.atleast_1d(candidates)
    baselines = np.linalg.norm(camera_poses[candidates, :2] - camera_poses[frame_index, :2], axis=1)
    yaw_offsets = wrap_angle(camera_poses[candidates, YAW] - camera_poses[frame_index, YAW])
    costs = (distances / NOMINAL_DEPTH) ** 2 + yaw_offsets**2 / 2 + (baselines - PREFERRED_BASELINE) ** 2 / 2
    ranked = candidates[np.argsort(costs)]
    return ranked[ranked != frame_index][:COVISIBLE_FRAME_COUNT]


def select_frame_pairs(camera_poses: np.ndarray) -> list[tuple[int, int]]:
    look_at_tree = KDTree(camera_poses[:, :3] + NOMINAL_DEPTH * get_rotation_matrices(camera_poses)[:, 2])
    pairs = {
        (min(frame_index, other_index), max(frame_index, other_index))
        for frame_index in range(len(camera_poses))
        for other_index in select_covisible_frames(camera_poses, frame_index, look_at_tree).tolist()
    }
    return sorted(pairs)


def _check_epipolar_constraint(
    first_rays: np.ndarray, second_rays: np.ndarray, baseline: np.ndarray, tolerance: PoseTolerance
) -> np.ndarray:
    """Return for every pair of unit rays whether they can intersect in front of both cameras."""
    baseline_length = float(np.linalg.norm(baseline))
    cosines = first_rays @ second_rays.T
    parallax = np.sqrt(np.maximum(2 - 2 * cosines, 0))
    max_error = baseline_length * tolerance.angle + tolerance.distance * parallax
    is_coplanar = np.abs(np.cross(baseline, first_rays) @ second_rays.T) < max_error
    is_converging = (first_rays @ baseline)[:, None] - second_rays @ baseline > -max_error
    max_parallax = min(tolerance.angle + (baseline_length + tolerance.distance) / MIN_POINT_RANGE, 1)
    return is_coplanar & is_converging & (parallax < max_parallax)


def match_frames(
    keypoints_by_frame: list[Keypoints], camera_poses: np.ndarray, tolerance: PoseTolerance
) -> np.ndarray:
    """Return (M, 2) observation indices of the descriptor matches that satisfy the epipolar constraint."""
    frame_offsets = np.cumsum([0] + [len(keypoints.image_points) for keypoints in keypoints_by_frame])
    rays = [
        unproject_points(camera_pose, keypoints.image_points).astype(np.float32)
        for camera_pose, keypoints in zip(camera_poses, keypoints_by_frame, strict=True)
    ]
    matches = [np.empty((0, 2), np.intp)]
    for first, second in select_frame_pairs(camera_poses):
        baseline = (camera_poses[second, :3] - camera_poses[first, :3]).astype(np.float32)
        similarity = (
            keypoints_by_frame[first].compute_descriptors()
            @ keypoints_by_frame[second].compute_descriptors().T
        )
        similarity *= _check_epipolar_constraint(rays[first], rays[second], baseline, tolerance)
        rows, columns = match_mutual_nearest(similarity, RATIO_THRESHOLD)
        matches.append(np.stack([frame_offsets[first] + rows, frame_offsets[second] + columns], axis=1))
    return np.concatenate(matches)


def _triangulate_pairs(pairs: KeypointObservations, camera_poses: np.ndarray) -> np.ndarray:
    """Return for (M, 2) observation `pairs` the point on the first ray that is closest to the second ray."""
    origins = camera_poses[pairs.frame_indices, :3]
    first_rays, second_rays = np.moveaxis(
        unproject_points(camera_poses[pairs.frame_indices], pairs.image_points[..., None, :])[..., 0, :], 1, 0
    )
    baselines, normals = origins[:, 1] - origins[:, 0], np.cross(first_rays, second_rays)
    ranges = (np.cross(baselines, second_rays) * normals).sum(axis=1) / ((normals**2).sum(axis=1) + 1e-12)
    ranges = np.where(ranges > 0, ranges, MAX_POINT_RANGE).clip(MIN_POINT_RANGE, MAX_POINT_RANGE)
    return origins[:, 0] + first_rays * ranges[:, None]


def triangulate_tracks(
    observations: KeypointObservations,
    matches: np.ndarray,
    camera_poses: np.ndarray,
    tolerance: PoseTolerance,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the 3-D points, and each observation's point index (-1 if it has none).

    One false match merges two tracks. So RANSAC selects each track's point with the most inliers, and the
    outliers form new tracks in the next round.
    """
    rng, observation_count = np.random.default_rng(0), len(observations.frame_indices)
    point_indices, points = np.full(observation_count, -1), np.empty((0, 3))
    baselines = np.linalg.norm(
        np.diff(camera_poses[observations.frame_indices[matches], :2], axis=1)[:, 0], axis=1
    )
    for _ in range(TRACK_ROUNDS):
        is_unassigned = (point_indices[matches] < 0).all(axis=1)
        matches, baselines = matches[is_unassigned], baselines[is_unassigned]
        graph = coo_array(
            (np.ones(len(matches)), tuple(matches.T.astype(np.int32))),
            shape=(observation_count, observation_count),
        )
        labels = connected_components(graph, directed=False)[1]
        seed_pairs = matches[baselines > 2 * tolerance.distance]
        if not len(seed_pairs):
            break
        seed_pairs = seed_pairs[np.argsort(labels[seed_pairs[:, 0]], kind="stable")]
        track_labels, seed_offsets, seed_counts = np.unique(
            labels[seed_pairs[:, 0]], return_index=True, return_counts=True
        )
        member_indices = np.flatnonzero(np.isin(labels, track_labels))
        track_indices = np.searchsorted(track_labels, labels[member_indices])
        members = observations.select(member_indices)
        best_counts, best_points = np.zeros(len(track_labels)), np.zeros((len(track_labels), 3))
        best_inliers = np.zeros(len(member_indices), bool)
        for _ in range(RANSAC_ITERATIONS):
            hypotheses = _triangulate_pairs(
                observations.select(seed_pairs[seed_offsets + rng.integers(seed_counts)]), camera_poses
            )
            projected = project_into_frames(camera_poses, members.frame_indices, hypotheses[track_indices])
            reprojection_errors = np.linalg.norm(projected - members.image_points, axis=1)
            is_inlier = reprojection_errors < tolerance.angle + 2 * members.stds
            inlier_counts = np.bincount(track_indices, is_inlier, len(track_labels))
            is_better = inlier_counts > best_counts
            best_counts[is_better], best_points[is_better] = inlier_counts[is_better], hypotheses[is_better]
            best_inliers = np.where(is_better[track_indices], is_inlier, best_inliers)
        is_valid = best_counts >= 2
        best_inliers &= is_valid[track_indices]
        point_indices[member_indices[best_inliers]] = (
            len(points) + (np.cumsum(is_valid) - 1)[track_indices[best_inliers]]
        )
        points = np.concatenate([points, best_points[is_valid]])
    return points, point_indices
