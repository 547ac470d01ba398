"""Dense encoder features of every survey frame, for image retrieval and pose scoring.

They need neither keypoints nor depth, so they also cover textureless walls and the regions of a query image
that match no landmark.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from nav_rl_ros.core.pose import wrap_angle
from nav_rl_ros.perception.camera_geometry import NEAR_PLANE, YAW, get_projection_matrices
from nav_rl_ros.perception.keypoints import l2_normalize

CHANNEL_COUNT = 40
WHITENING_EXPONENT = 0.25  # each component is divided by its variance to this power
QUANTIZATION_SCALE = 127
INVERSE_DEPTHS = np.array([0.12, 0.25, 0.38, 0.52, 0.68, 0.87, 1.1, 1.4, 1.8, 2.4], np.float32)
NEIGHBOR_FRAME_COUNT = 6
NEIGHBOR_DISTANCE_SCALE = 0.6  # meters
NEIGHBOR_ANGLE_SCALE = 0.45  # radians
PRIOR_WEIGHT = 0.15  # of a pseudo-observation with zero similarity


@dataclass(frozen=True, eq=False)
class PCAWhitening:
    """Projects feature maps onto the principal components of one scene's features."""

    mean: np.ndarray  # (rows, columns, features)
    basis: np.ndarray  # (features, CHANNEL_COUNT)

    @classmethod
    def fit(cls, feature_maps: Iterable[np.ndarray]) -> "PCAWhitening":
        features = np.stack([l2_normalize(feature_map) for feature_map in feature_maps])
        mean = features.mean(axis=0)
        centered = (features - mean).reshape(-1, features.shape[-1])
        variances, eigenvectors = np.linalg.eigh(centered.T @ centered / len(centered))
        basis = (
            eigenvectors[:, -CHANNEL_COUNT:]
            / np.maximum(variances[-CHANNEL_COUNT:], 1e-9) ** WHITENING_EXPONENT
        )
        return cls(mean, np.ascontiguousarray(basis))

    def transform(self, feature_map: np.ndarray) -> np.ndarray:
        return l2_normalize((l2_normalize(feature_map) - self.mean) @ self.basis)


def quantize_features(patch_features: np.ndarray) -> np.ndarray:
    return np.rint(QUANTIZATION_SCALE * patch_features).astype(np.int8)


@dataclass(frozen=True, eq=False)
class DenseFeatureDatabase:
    quantized_features: np.ndarray  # (frames, rows, columns, CHANNEL_COUNT) int8
    camera_poses: np.ndarray  # (frames, 7)
    half_fov_tangent: np.ndarray  # (2,): the image point of a frame's lower right corner

    @cached_property
    def patch_rays(self) -> np.ndarray:
        """The (u, v, 1) ray of each patch. A padded convolution centers a patch on its first pixel."""
        row_count, column_count = self.quantized_features.shape[1:3]
        u, v = np.meshgrid(np.arange(column_count) / column_count, np.arange(row_count) / row_count)
        image_points = (2 * np.stack([u, v], axis=-1).reshape(-1, 2) - 1) * self.half_fov_tangent
        return np.column_stack([image_points, np.ones(len(image_points))])

    def compute_retrieval_scores(self, patch_features: np.ndarray) -> np.ndarray:
        """Return for each frame the mean similarity of `patch_features` to their nearest patches in it."""
        query = patch_features[::2, ::2].reshape(-1, CHANNEL_COUNT)
        scores = [
            (batch.reshape(len(batch), -1, CHANNEL_COUNT).astype(np.float32) @ query.T)
            .max(axis=1)
            .mean(axis=1)
            for batch in np.array_split(self.quantized_features, len(self.quantized_features) // 64 + 1)
        ]
        return np.concatenate(scores) / QUANTIZATION_SCALE


class PlaneSweepScorer:
    """Scores camera poses for one query image.

    `patch_features` is zero outside that image's FOV. `rays` are the patches' rays in its camera frame.
    """

    def __init__(self, database: DenseFeatureDatabase, patch_features: np.ndarray, rays: np.ndarray) -> None:
        self._database, self._patch_features = database, patch_features
        self._row_count, self._column_count = row_count, column_count = patch_features.shape[:2]
        self._query_features = patch_features.reshape(-1, CHANNEL_COUNT) / QUANTIZATION_SCALE
        self._valid_mask = self._query_features.any(axis=1)
        self._correlation_cache: dict[int, np.ndarray] = {}
        self._rays = rays.T.astype(np.float32)
        fx, fy = (column_count, row_count) / (2 * database.half_fov_tangent)
        grid_intrinsics = np.array([[fx, 0, column_count / 2], [0, fy, row_count / 2], [0, 0, 1]])
        self._projection_matrices = grid_intrinsics @ get_projection_matrices(database.camera_poses)
        self._row_offsets = row_count * np.arange(row_count * column_count, dtype=np.float32)

    def retrieve_frames(self, count: int) -> np.ndarray:
        """Return the indices of the `count` frames that are most similar to the query."""
        return np.argsort(-self._database.compute_retrieval_scores(self._patch_features))[:count]

    def _sample_similarities(self, frame_index: int, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Interpolate each query patch's similarity to the frame at (..., patches) coordinates `u`, `v`."""
        if frame_index not in self._correlation_cache:
            features = (
                self._database.quantized_features[frame_index].reshape(-1, CHANNEL_COUNT).astype(np.float32)
            )
            self._correlation_cache[frame_index] = (self._query_features @ features.T).reshape(
                -1, self._column_count
            )
        # The correlation maps of all query patches are stacked vertically into one image.
        return cv2.remap(self._correlation_cache[frame_index], u, v + self._row_offsets, cv2.INTER_LINEAR)

    def score_pose(self, camera_pose: np.ndarray) -> float:
        """Return the feature similarity, about 0 to 1, of the query at `camera_pose` to neighboring frames.

        Depth is unknown, so each patch is warped at all INVERSE_DEPTHS and keeps its highest similarity.
        """
        frame_poses, row_count, column_count = (
            self._database.camera_poses,
            self._row_count,
            self._column_count,
        )
        costs = ((frame_poses[:, :2] - camera_pose[:2]) ** 2).sum(axis=1) / NEIGHBOR_DISTANCE_SCALE**2
        costs += (wrap_angle(frame_poses[:, YAW] - camera_pose[YAW]) / NEIGHBOR_ANGLE_SCALE) ** 2
        neighbors = np.argsort(costs)[:NEIGHBOR_FRAME_COUNT]
        matrices = self._projection_matrices[neighbors]
        rotated_rays = (matrices @ np.linalg.inv(get_projection_matrices(camera_pose))).astype(
            np.float32
        ) @ self._rays
        translations = (matrices @ (camera_pose[:3] - frame_poses[neighbors, :3])[..., None]).astype(
            np.float32
        )
        homogeneous_points = rotated_rays[:, :, None] + (translations * INVERSE_DEPTHS)[..., None]
        depths = np.maximum(homogeneous_points[:, 2], NEAR_PLANE)
        u, v = homogeneous_points[:, 0] / depths, homogeneous_points[:, 1] / depths
        margins = np.minimum(np.minimum(u, column_count - 1 - u), np.minimum(v, row_count - 1 - v))
        weights = (margins + 1).clip(0, 1) * (homogeneous_points[:, 2] > NEAR_PLANE)
        weights *= (1 / (1 + costs[neighbors] / 2)).astype(np.float32)[:, None, None]
        u, v = u.clip(0, column_count - 1), v.clip(0, row_count - 1)
        similarities = np.array(list(map(self._sample_similarities, neighbors.tolist(), u, v)))
        score_volume = (similarities * weights).sum(axis=0) / (weights.sum(axis=0) + PRIOR_WEIGHT)
        score_volume = cv2.blur(
            np.ascontiguousarray(score_volume.T).reshape(row_count, column_count, -1), (3, 3)
        )
        return float(
            score_volume.max(axis=2).ravel()[self._valid_mask].sum() / max(self._valid_mask.sum(), 1)
        )
