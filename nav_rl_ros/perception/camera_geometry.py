"""Vectorized pinhole camera geometry.

A *camera pose* is (x, y, z, yaw, pitch, roll, zoom) in the survey's coordinate frame. Pitch is positive
downward, and zoom is log(true focal length / nominal focal length). An *image point* is in normalized image
coordinates: right and down from the image center, in nominal focal lengths.
"""

import numpy as np

X, Y, Z, YAW, PITCH, ROLL, ZOOM = range(7)
CAMERA_POSE_SIZE = 7
PLANAR_INDICES = [X, Y, YAW]
NEAR_PLANE = 0.1  # meters; points at a smaller depth are not visible
INVALID_COORDINATE = 1e3  # image coordinate of a point behind the near plane
FINITE_DIFFERENCE_STEP = 1e-5


def get_rotation_matrices(camera_poses: np.ndarray) -> np.ndarray:
    """Return (..., 3, 3) world-to-camera rotations. The rows are the right, down and forward axes."""
    angles = camera_poses[..., YAW : ROLL + 1].T
    (cy, cp, cr), (sy, sp, sr) = np.cos(angles), np.sin(angles)
    right = np.array([sy, -cy, 0 * cy])
    down = np.array([-sp * cy, -sp * sy, -cp])
    forward = np.array([cp * cy, cp * sy, -sp])
    return np.array([cr * right + sr * down, cr * down - sr * right, forward]).T.swapaxes(-1, -2)


def get_projection_matrices(camera_poses: np.ndarray) -> np.ndarray:
    """Return (..., 3, 3) matrices K @ R, which map an offset from the camera to depth * (u, v, 1)."""
    matrices = get_rotation_matrices(camera_poses)
    matrices[..., :2, :] *= np.exp(camera_poses[..., ZOOM, None, None])
    return matrices


def dehomogenize(homogeneous_points: np.ndarray) -> np.ndarray:
    """Convert (..., 3) `homogeneous_points` to (..., 2) image points by the perspective divide."""
    depths = homogeneous_points[..., 2:]
    return np.where(
        depths > NEAR_PLANE, homogeneous_points[..., :2] / np.maximum(depths, NEAR_PLANE), INVALID_COORDINATE
    )


def project_points(camera_poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Project (..., N, 3) `points` into (..., 7) `camera_poses`, and return (..., N, 2) image points."""
    return dehomogenize(
        (points - camera_poses[..., None, :3]) @ np.swapaxes(get_projection_matrices(camera_poses), -1, -2)
    )


def project_into_frames(
    camera_poses: np.ndarray, frame_indices: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Project each `points[n]` into `camera_poses[frame_indices[n]]`, and return (N, 2) image points."""
    matrices = get_projection_matrices(camera_poses)[frame_indices]
    return dehomogenize(np.einsum("nij,nj->ni", matrices, points - camera_poses[frame_indices, :3]))


def compute_projection_jacobians(projection_matrices: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return (N, 2, 3) Jacobians of image points with respect to 3-D points at `offsets` from the camera."""
    homogeneous_points = np.einsum("...ij,...j->...i", projection_matrices, offsets)
    depths = np.maximum(homogeneous_points[:, 2, None, None], NEAR_PLANE)
    image_points = homogeneous_points[:, :2, None] / depths
    return (projection_matrices[..., :2, :] - image_points * projection_matrices[..., 2:, :]) / depths


def unproject_points(camera_poses: np.ndarray, image_points: np.ndarray) -> np.ndarray:
    """Return the (..., N, 3) unit rays of (..., 7) `camera_poses` through (..., N, 2) `image_points`."""
    image_points = image_points * np.exp(-camera_poses[..., ZOOM, None, None])
    rays = np.concatenate([image_points, np.ones_like(image_points[..., :1])], axis=-1)
    return rays / np.linalg.norm(rays, axis=-1, keepdims=True) @ get_rotation_matrices(camera_poses)


def apply_extrinsics(base_poses: np.ndarray, extrinsics: np.ndarray) -> np.ndarray:
    """Convert `base_poses` to camera poses. `extrinsics` is the camera pose in the base frame.

    A base pose is (x, y, yaw, pitch), optionally followed by (roll, z). The last three add to `extrinsics`.
    """
    cos, sin = np.cos(base_poses[..., 2]), np.sin(base_poses[..., 2])
    camera_poses = np.tile(extrinsics, (*base_poses.shape[:-1], 1))
    camera_poses[..., X] = base_poses[..., 0] + cos * extrinsics[X] - sin * extrinsics[Y]
    camera_poses[..., Y] = base_poses[..., 1] + sin * extrinsics[X] + cos * extrinsics[Y]
    camera_poses[..., [YAW, PITCH, ROLL, Z][: base_poses.shape[-1] - 2]] += base_poses[..., 2:]
    return camera_poses


def sum_by_group(group_indices: np.ndarray, values: np.ndarray, group_count: int) -> np.ndarray:
    """Return the (group_count, ...) sums of the `values` that have the same group index."""
    totals = np.zeros((group_count, *values.shape[1:]), values.dtype)
    np.add.at(totals, group_indices, values)
    return totals
