"""Bundle adjustment: refines a survey's base poses and points, and estimates the camera extrinsics."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from nav_rl_ros.mapping.feature_tracks import KeypointObservations
from nav_rl_ros.perception.camera_geometry import (
    CAMERA_POSE_SIZE,
    FINITE_DIFFERENCE_STEP,
    apply_extrinsics,
    compute_projection_jacobians,
    get_projection_matrices,
    project_into_frames,
    sum_by_group,
)

POSE_PRIOR_STDS = np.array([0.02, 0.02, 0.01, 0.003])  # x, y, yaw, and pitch (the base can tilt)
# The camera height is unobservable from planar motion.
EXTRINSICS_PRIOR_STDS = np.array([0.1, 0.05, 1e-4, 0.02, 0.05, 0.02, 0.03])
POINT_STEP_STD = 1.0  # meters; damps the update of points with poorly constrained depth
_POSE_BASIS = np.eye(len(POSE_PRIOR_STDS), 6)  # maps the optimized parameters to a base pose


class Reconstruction(NamedTuple):
    base_poses: np.ndarray  # (frames, 6): x, y, yaw, pitch, roll, z. Roll and z are not optimized
    extrinsics: np.ndarray  # (7,): camera pose in the base frame
    points: np.ndarray  # (points, 3)

    @property
    def camera_poses(self) -> np.ndarray:
        return apply_extrinsics(self.base_poses, self.extrinsics)


def compute_residuals(
    reconstruction: Reconstruction, observations: KeypointObservations, point_indices: np.ndarray
) -> np.ndarray:
    """Return the (observations, 2) reprojection errors, in standard deviations."""
    projected = project_into_frames(
        reconstruction.camera_poses, observations.frame_indices, reconstruction.points[point_indices]
    )
    return (projected - observations.image_points) / observations.stds[:, None]


def compute_point_jacobians(
    reconstruction: Reconstruction, observations: KeypointObservations, point_indices: np.ndarray
) -> np.ndarray:
    """Return the (observations, 2, 3) derivatives of the residuals with respect to their points."""
    camera_poses = reconstruction.camera_poses
    offsets = reconstruction.points[point_indices] - camera_poses[observations.frame_indices, :3]
    return (
        compute_projection_jacobians(
            get_projection_matrices(camera_poses)[observations.frame_indices], offsets
        )
        / observations.stds[:, None, None]
    )


def compute_point_covariances(
    jacobians: np.ndarray, point_indices: np.ndarray, point_count: int
) -> np.ndarray:
    return np.linalg.inv(
        sum_by_group(point_indices, jacobians.swapaxes(1, 2) @ jacobians, point_count)
        + np.eye(3) / POINT_STEP_STD**2
    )


def _build_block_matrix(blocks: np.ndarray, block_columns: np.ndarray, column_count: int) -> sparse.csr_array:
    """Return a matrix of `column_count` block columns, with `blocks[i]` at block (i, `block_columns[i]`)."""
    shape = len(blocks) * blocks.shape[1], column_count * blocks.shape[2]
    # SciPy preserves the index dtype in products, and the indices determine a large survey's peak memory.
    indices = block_columns.astype(np.int32), np.arange(len(blocks) + 1, dtype=np.int32)
    return sparse.bsr_array((blocks, *indices), shape=shape).tocsr()


def _solve_positive_definite(matrix: sparse.csc_array, rhs: np.ndarray) -> np.ndarray:
    """Solve without pivoting, which would let the extrinsics' dense rows fill in the whole factor."""
    return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve(rhs)


def _take_gauss_newton_step(
    reconstruction: Reconstruction,
    prior: Reconstruction,
    observations: KeypointObservations,
    point_indices: np.ndarray,
    loss_scale: float,
) -> Reconstruction:
    base_poses, extrinsics, points = reconstruction
    residuals = compute_residuals(reconstruction, observations, point_indices)
    weights = 1 / (1 + (residuals**2).sum(axis=1) / loss_scale**2)[:, None, None]

    def estimate_jacobians(perturbed: list[Reconstruction]) -> np.ndarray:
        return (
            np.stack(
                [compute_residuals(each, observations, point_indices) - residuals for each in perturbed],
                axis=2,
            )
            / FINITE_DIFFERENCE_STEP
        )

    pose_blocks = estimate_jacobians(
        [
            Reconstruction(base_poses + delta, extrinsics, points)
            for delta in FINITE_DIFFERENCE_STEP * _POSE_BASIS
        ]
    )
    extrinsics_blocks = estimate_jacobians(
        [
            Reconstruction(base_poses, extrinsics + delta, points)
            for delta in FINITE_DIFFERENCE_STEP * np.eye(CAMERA_POSE_SIZE)
        ]
    )
    point_blocks = compute_point_jacobians(reconstruction, observations, point_indices) * weights
    camera_jacobian = sparse.hstack(
        [
            _build_block_matrix(pose_blocks * weights, observations.frame_indices, len(base_poses)),
            (extrinsics_blocks * weights).reshape(-1, CAMERA_POSE_SIZE),
        ],
        format="csr",
    )
    point_jacobian = _build_block_matrix(point_blocks, point_indices, len(points))
    weighted_residuals = (residuals * weights[:, 0]).ravel()

    # Eliminate the points with the Schur complement, which leaves the small reduced camera system.
    inverse_point_hessian = _build_block_matrix(
        compute_point_covariances(point_blocks, point_indices, len(points)),
        np.arange(len(points)),
        len(points),
    )
    cross_hessian = camera_jacobian.T.tocsr() @ point_jacobian
    elimination_matrix = cross_hessian @ inverse_point_hessian
    prior_information = (
        np.concatenate([np.tile(POSE_PRIOR_STDS, len(base_poses)), EXTRINSICS_PRIOR_STDS]) ** -2
    )
    prior_residual = np.concatenate(
        [((base_poses - prior.base_poses) @ _POSE_BASIS.T).ravel(), extrinsics - prior.extrinsics]
    )
    point_gradient = point_jacobian.T @ weighted_residuals
    schur_complement = (
        camera_jacobian.T @ camera_jacobian
        - elimination_matrix @ cross_hessian.T
        + sparse.diags_array(prior_information)
    ).tocsc()
    camera_update = _solve_positive_definite(
        schur_complement,
        elimination_matrix @ point_gradient
        - camera_jacobian.T @ weighted_residuals
        - prior_information * prior_residual,
    )
    point_update = -inverse_point_hessian @ (point_gradient + cross_hessian.T @ camera_update)
    return Reconstruction(
        base_poses + camera_update[:-CAMERA_POSE_SIZE].reshape(len(base_poses), -1) @ _POSE_BASIS,
        extrinsics + camera_update[-CAMERA_POSE_SIZE:],
        points + point_update.reshape(-1, 3),
    )


def run_bundle_adjustment(
    reconstruction: Reconstruction,
    prior: Reconstruction,
    observations: KeypointObservations,
    point_indices: np.ndarray,
    loss_scales: tuple[float, ...],
) -> Reconstruction:
    """Take one Gauss-Newton step for each of `loss_scales`, the outlier scales in standard deviations.

    Base poses and extrinsics are regularized toward `prior`, which fixes the gauge to the survey's frame.
    """
    for loss_scale in loss_scales if len(point_indices) else ():
        reconstruction = _take_gauss_newton_step(
            reconstruction, prior, observations, point_indices, loss_scale
        )
    return reconstruction
