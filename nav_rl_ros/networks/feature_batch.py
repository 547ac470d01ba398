"""Inputs of the relative-pose network: quantized patch features, field of view and laser scan depths."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nav_rl_ros.core.encoder_spec import DEFAULT_ENCODER
from nav_rl_ros.core.observation import Scan

RELATIVE_POSE_ENCODER = DEFAULT_ENCODER.model_copy(update={"size": 128})
GRID_SIZE, FEATURE_SIZE = 8, 256  # the encoder's feature map is (GRID_SIZE, GRID_SIZE, FEATURE_SIZE)
QUANTIZATION_SCALE = 512
MIN_DEPTH, MAX_DEPTH = 0.2, 8.0  # meters
# The image spans -1 to 1. A padded convolution centers each patch on its first pixel.
PATCH_CENTERS = np.arange(GRID_SIZE, dtype=np.float32) * 2 / GRID_SIZE - 1
COLUMN_RAY_OFFSETS = np.array([-1, 0, 1], np.float32) * 2 / GRID_SIZE / 3
MAX_BEARING_ERROR = 0.05  # radians; a ray with no scan point within this angle gets MAX_DEPTH


class FeatureBatch(NamedTuple):
    """The network inputs for N images."""

    quantized_features: np.ndarray  # (N, GRID_SIZE * GRID_SIZE, FEATURE_SIZE) uint8
    half_fov_tangents: np.ndarray  # (N, 2): horizontal and vertical tan(FOV / 2)
    scan_depths: np.ndarray  # (N, GRID_SIZE, 3): sorted depths of each column's rays in meters; 0 if unknown

    @classmethod
    def from_feature_map(
        cls, feature_map: np.ndarray, half_fov_tangent: np.ndarray, scan: Scan | None = None
    ) -> "FeatureBatch":
        patch_features = np.maximum(feature_map.reshape(1, -1, FEATURE_SIZE), 0)
        root_normalized = np.sqrt(patch_features / (patch_features.sum(axis=2, keepdims=True) + 1e-6))
        quantized_features = np.minimum(QUANTIZATION_SCALE * root_normalized + 0.5, 255).astype(np.uint8)
        return cls(
            quantized_features,
            half_fov_tangent.astype(np.float32)[None],
            _compute_column_depths(scan, half_fov_tangent[0])[None],
        )

    @classmethod
    def concatenate(cls, batches: Iterable["FeatureBatch"]) -> "FeatureBatch":
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def select(self, indices: np.ndarray) -> "FeatureBatch":
        return FeatureBatch(*(column[indices] for column in self))


def _compute_column_depths(scan: Scan | None, horizontal_tangent: float) -> np.ndarray:
    points = np.empty((0, 2)) if scan is None else scan.points()
    points = points[points[:, 0] > 0]
    if not len(points):
        return np.zeros((GRID_SIZE, len(COLUMN_RAY_OFFSETS)), np.float32)
    ray_bearings = np.arctan((PATCH_CENTERS[:, None] + COLUMN_RAY_OFFSETS) * horizontal_tangent)
    bearing_errors = np.abs(ray_bearings[..., None] + np.arctan2(points[:, 1], points[:, 0]))
    depths = np.where(
        bearing_errors.min(axis=2) < MAX_BEARING_ERROR, points[bearing_errors.argmin(axis=2), 0], MAX_DEPTH
    )
    return np.sort(depths.clip(MIN_DEPTH, MAX_DEPTH)).astype(np.float32)
