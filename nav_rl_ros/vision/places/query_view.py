"""Rectification of a query image to the survey camera's field of view, pitch and roll.

Encoder features are not invariant to perspective, and their whitening depends on the position in the image,
so a query is comparable with the survey's frames only after this warp.
"""

from typing import NamedTuple

import cv2
import numpy as np

from nav_rl_ros.core.camera import Image
from nav_rl_ros.mapping.dense_features import DenseFeatureDatabase, PCAWhitening, PlaneSweepScorer
from nav_rl_ros.perception.camera_geometry import dehomogenize
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.perception.image_checks import SAME_CAMERA_TOLERANCE


class QueryView(NamedTuple):
    scorer: PlaneSweepScorer
    overlap: float  # the number of valid patches, relative to the view with no rotation


def compute_patch_mask(rays: np.ndarray, half_fov_tangent: np.ndarray) -> np.ndarray:
    """Return which of the (N, 3) `rays`, in the query camera's frame, are inside its field of view."""
    return (np.abs(dehomogenize(rays)) <= half_fov_tangent * (1 + 1e-6)).all(axis=1)


def rectify_query(
    image: Image,
    half_fov_tangent: np.ndarray,
    rotation: np.ndarray,
    encoder: Encoder,
    whitening: PCAWhitening,
    database: DenseFeatureDatabase,
) -> QueryView:
    """Warp and encode `image`. `rotation` maps a ray of the survey camera to the query camera's frame."""
    size, fov_ratios = encoder.spec.size, half_fov_tangent / database.half_fov_tangent
    is_same_fov = np.allclose(fov_ratios, 1, rtol=SAME_CAMERA_TOLERANCE)
    if is_same_fov:
        half_fov_tangent, fov_ratios = database.half_fov_tangent, np.ones(2)
    if not (is_same_fov and np.allclose(rotation, np.eye(3))):
        # Resize first, to the survey's pixels per radian, because the warp does not filter.
        resized_size = np.maximum(np.rint(size * fov_ratios), 1).astype(int)
        focal_lengths = size / (2 * database.half_fov_tangent)
        center = np.full(2, (size - 1) / 2)
        homography = (
            _get_intrinsics(focal_lengths, center - (size - resized_size) // 2)
            @ rotation
            @ np.linalg.inv(_get_intrinsics(focal_lengths, center))
        )
        image = cv2.warpPerspective(
            cv2.resize(image, resized_size.tolist(), interpolation=cv2.INTER_AREA),
            homography,
            (size, size),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
    patch_features = whitening.transform(encoder.compute_feature_map(image))
    rays = database.patch_rays @ rotation.T
    is_valid = compute_patch_mask(rays, half_fov_tangent)
    patch_features[~is_valid.reshape(patch_features.shape[:2])] = 0
    unrotated_count = compute_patch_mask(database.patch_rays, half_fov_tangent).sum()
    overlap = min(is_valid.sum() / max(unrotated_count, 1), 1)
    return QueryView(PlaneSweepScorer(database, patch_features, rays), float(overlap))


def _get_intrinsics(focal_lengths: np.ndarray, principal_point: np.ndarray) -> np.ndarray:
    return np.vstack([np.column_stack([np.diag(focal_lengths), principal_point]), [0, 0, 1]])
