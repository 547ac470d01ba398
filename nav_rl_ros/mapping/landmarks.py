"""Structure from motion: the 3-D landmarks of a survey."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from nav_rl_ros.mapping.bundle_adjustment import (
    Reconstruction,
    compute_point_covariances,
    compute_point_jacobians,
    compute_residuals,
    run_bundle_adjustment,
)
from nav_rl_ros.mapping.feature_tracks import (
    KeypointObservations,
    PoseTolerance,
    match_frames,
    triangulate_tracks,
)
from nav_rl_ros.perception.keypoints import DESCRIPTOR_SIZE, MAX_KEYPOINTS, Keypoints, l2_normalize

# (keypoints per frame, pose tolerance, loss scales). The first pass matches the strongest keypoints with the
# recorded poses. The second matches all keypoints with the refined poses and a tighter tolerance.
MATCHING_PASSES = (
    (150, PoseTolerance(0.035, 0.08), (10, 6, 4, 3, 3)),
    (MAX_KEYPOINTS, PoseTolerance(0.01, 0.025), (4, 3)),
)
MAX_REPROJECTION_ERROR = 3.0  # standard deviations
DESCRIPTOR_SCALE = 60  # maps descriptor values to the 4-bit range


@dataclass(frozen=True, eq=False)
class Landmarks:
    points: np.ndarray  # (N, 3)
    covariances: np.ndarray  # (N, 3, 3)
    packed_descriptors: np.ndarray  # (N, 64) uint8: the mean descriptor, two 4-bit values per byte
    visible_indices: np.ndarray  # the landmark indices of all frames, ordered by frame
    frame_offsets: np.ndarray  # (frames + 1,), into `visible_indices`

    @cached_property
    def descriptors(self) -> np.ndarray:
        return l2_normalize(
            np.hstack([self.packed_descriptors >> 4, self.packed_descriptors & 15]).astype(np.float32)
        )

    def get_visible_indices(self, frame_index: int) -> np.ndarray:
        return self.visible_indices[self.frame_offsets[frame_index] : self.frame_offsets[frame_index + 1]]


def _pack_descriptors(descriptors: np.ndarray) -> np.ndarray:
    high, low = np.hsplit((DESCRIPTOR_SCALE * descriptors).round().clip(0, 15).astype(np.uint8), 2)
    return high << 4 | low


def reconstruct_landmarks(
    keypoints_by_frame: list[Keypoints], base_poses: np.ndarray, extrinsics: np.ndarray
) -> tuple[Landmarks, Reconstruction]:
    """Return the landmarks, and the reconstruction with refined `base_poses` and `extrinsics`."""
    reconstruction = prior = Reconstruction(base_poses, extrinsics, np.empty((0, 3)))
    for keypoint_count, tolerance, loss_scales in MATCHING_PASSES:
        strongest = [
            Keypoints(*(column[:keypoint_count] for column in keypoints)) for keypoints in keypoints_by_frame
        ]
        observations = KeypointObservations.from_keypoints(strongest)
        matches = match_frames(strongest, reconstruction.camera_poses, tolerance)
        points, point_indices = triangulate_tracks(
            observations, matches, reconstruction.camera_poses, tolerance
        )
        inliers = np.flatnonzero(point_indices >= 0)
        reconstruction = run_bundle_adjustment(
            reconstruction._replace(points=points),
            prior,
            observations.select(inliers),
            point_indices[inliers],
            loss_scales,
        )

    residuals = compute_residuals(reconstruction, observations.select(inliers), point_indices[inliers])
    inliers = inliers[np.linalg.norm(residuals, axis=1) < MAX_REPROJECTION_ERROR]
    inliers = inliers[np.bincount(point_indices[inliers])[point_indices[inliers]] >= 2]
    valid_indices, point_indices = np.unique(point_indices[inliers], return_inverse=True)
    reconstruction = reconstruction._replace(points=reconstruction.points[valid_indices])
    covariances = compute_point_covariances(
        compute_point_jacobians(reconstruction, observations.select(inliers), point_indices),
        point_indices,
        len(valid_indices),
    )
    frame_indices = observations.frame_indices[inliers]
    frame_offsets = np.searchsorted(frame_indices, np.arange(len(base_poses) + 1))
    keypoint_indices = inliers - np.searchsorted(
        observations.frame_indices, frame_indices
    )  # within each frame
    descriptor_sums = np.zeros((len(valid_indices), DESCRIPTOR_SIZE), np.float32)
    for keypoints, (start, end) in zip(keypoints_by_frame, pairwise(frame_offsets), strict=True):
        np.add.at(
            descriptor_sums,
            point_indices[start:end],
            keypoints.compute_descriptors()[keypoint_indices[start:end]],
        )
    landmarks = Landmarks(
        points=reconstruction.points.astype(np.float32),
        covariances=covariances.astype(np.float32),
        packed_descriptors=_pack_descriptors(l2_normalize(descriptor_sums)),
        visible_indices=point_indices.astype(np.int32),
        frame_offsets=frame_offsets,
    )
    return landmarks, reconstruction
