"""Inference of the relative-pose network: the pose of a goal image relative to a camera frame."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.networks.feature_batch import FeatureBatch
from nav_rl_ros.networks.pose_likelihood import PoseLikelihood
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.perception.image_checks import get_half_fov_tangent
from nav_rl_ros.perception.onnx_inference import load_onnx_functions
from nav_rl_ros.storage.model import Model


class GoalDescription(NamedTuple):
    picture: Picture
    descriptors: np.ndarray


class RelativePoseModel:
    """The encoder and the relative-pose network of a general model."""

    def __init__(self, model: Model, encoder_folder: str = "") -> None:
        self._compute_descriptors, self._predict_likelihood = load_onnx_functions(model)
        self.encoder = Encoder(model.config.encoder, encoder_folder)

    def describe_goal(self, picture: Picture) -> GoalDescription:
        """Encode the goal image once, for all calls of `estimate_likelihood`."""
        features = FeatureBatch.from_feature_map(
            self.encoder.compute_feature_map(picture.image), get_half_fov_tangent(picture)
        )
        return GoalDescription(picture, *self._compute_descriptors(features.quantized_features))

    def estimate_likelihood(self, frame: Picture, scan: Scan | None, goal: GoalDescription) -> PoseLikelihood:
        """Return the likelihood of the base pose that puts the robot's camera at the goal's viewpoint.

        The pose is relative to the base at `frame`. The pitch of `frame.mount` is not corrected: the goal's
        pitch is unknown, and neither rectified frames nor rotated patch rays are more accurate.
        """
        if (mount := frame.mount) is None or (camera_pose := Pose(mount.x, mount.y, mount.yaw)) == Pose():
            return self._estimate_camera_likelihood(frame, scan, goal)
        camera_scan = scan and replace(scan, mount=scan.mount.relative_to(camera_pose))
        return self._estimate_camera_likelihood(frame, camera_scan, goal).convert_to_base_frame(camera_pose)

    def _estimate_camera_likelihood(
        self, frame: Picture, scan: Scan | None, goal: GoalDescription
    ) -> PoseLikelihood:
        """`scan` and the result are in the camera's planar frame."""
        half_fov_tangent = get_half_fov_tangent(frame)
        quantized_features, half_fov_tangents, scan_depths = FeatureBatch.from_feature_map(
            self.encoder.compute_feature_map(frame.image), half_fov_tangent, scan
        )
        goal_tangents = get_half_fov_tangent(goal.picture, half_fov_tangent).astype(np.float32)[None]
        outputs = self._predict_likelihood(
            *self._compute_descriptors(quantized_features),
            half_fov_tangents,
            scan_depths,
            goal.descriptors,
            goal_tangents,
        )
        return PoseLikelihood(*outputs)
