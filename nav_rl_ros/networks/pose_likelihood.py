"""The output of the relative-pose network: torch tensors in training, NumPy arrays at inference."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from nav_rl_ros.core.pose import Pose

POSITIVE_COMPONENT_COUNT, NEGATIVE_COMPONENT_COUNT = 4, 3
COMPONENT_COUNT = POSITIVE_COMPONENT_COUNT + NEGATIVE_COMPONENT_COUNT
type Array = Any  # np.ndarray or torch.Tensor


class PoseLikelihood(NamedTuple):
    """For N (frame, goal image) pairs, a mixture model of p(images | goal pose) / p(images | other scene).

    Positive components are at the poses that the correspondences support. Negative components suppress the
    poses at which the images would have had correspondences.
    """

    background_log_ratios: Array  # (N, 1): the log ratio far from all components
    positive_log_ratios: Array  # (N, POSITIVE_COMPONENT_COUNT): the log ratio at each component's center
    negative_weights: Array  # (N, NEGATIVE_COMPONENT_COUNT)
    precision_factors: Array  # (N, COMPONENT_COUNT, 3, 4): maps (x, y, yaw, 1) to a whitened offset

    def compute_log_ratios(self, poses: Array, array_module: ModuleType = np) -> Array:
        """Return (N, P) log ratios for (N, 4, P) goal `poses` (x, y, yaw, 1), relative to each frame."""
        poses = self._append_yaw_terms(poses)
        batch_size, row_count, pose_count = poses.shape
        offsets = (self.precision_factors.reshape(batch_size, -1, row_count) @ poses).reshape(
            batch_size, COMPONENT_COUNT, 3, pose_count
        )
        kernels = array_module.reciprocal((offsets * offsets).sum(axis=2) + 1) ** 2
        positive = (
            array_module.exp(self.positive_log_ratios)[:, None] @ kernels[:, :POSITIVE_COMPONENT_COUNT] ** 2
        )
        negative = self.negative_weights[:, None] @ kernels[:, POSITIVE_COMPONENT_COUNT:]
        return array_module.log(
            positive[:, 0] + array_module.exp(self.background_log_ratios - negative[:, 0])
        )

    def compute_identity_log_ratio(self) -> float:
        """Return the log ratio that the goal is at the frame's own pose. NumPy only, with N = 1."""
        return self.compute_log_ratios(np.array([0, 0, 0, 1], np.float32).reshape(1, 4, 1)).item()

    def convert_to_base_frame(self, camera_pose: Pose) -> "PoseLikelihood":
        """Convert a NumPy likelihood over relative camera poses to one over relative base poses.

        With `camera_pose` = (m, a) in the base frame, a relative base pose (b, yaw) moves the camera by
        R(-a) (b - m + R(yaw) m). That is linear in (b, 1, cos yaw, sin yaw), so the factors gain two columns.
        """
        x, y, yaw, _ = camera_pose
        translation = np.array([[1, 0, 0, -x, x, -y], [0, 1, 0, -y, y, x]])
        transform = np.eye(4, 6, dtype=np.float32)
        transform[:2] = Pose(yaw=-yaw).transform(translation.T).T
        return self._replace(precision_factors=self.precision_factors @ transform)

    def find_best_pose(self) -> Pose:
        """Return the center of the positive component with the highest log ratio. NumPy only, with N = 1."""
        factors = self.precision_factors[0, :POSITIVE_COMPONENT_COUNT]
        coefficients = np.linalg.solve(factors[..., :3], -factors[..., 3:])
        poses = np.ones((1, 4, POSITIVE_COMPONENT_COUNT))
        poses[0, 2] = coefficients[:, 2, 0]  # the positions depend on the yaws
        poses[0, :3] = np.einsum("cij,jc->ic", coefficients, self._append_yaw_terms(poses)[0, 3:])
        return Pose(*poses[0, :3, self.compute_log_ratios(poses).argmax()].tolist())

    def _append_yaw_terms(self, poses: Array) -> Array:
        """Append the rows cos(yaw) and sin(yaw), if `convert_to_base_frame` has added their columns."""
        if self.precision_factors.shape[-1] == poses.shape[1]:
            return poses
        return np.concatenate([poses, np.cos(poses[:, 2:3]), np.sin(poses[:, 2:3])], axis=1)
