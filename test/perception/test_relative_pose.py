import math
from dataclasses import replace

import numpy as np
import pytest

from nav_rl_ros.core.camera import Camera, CameraMount, Picture
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.perception.relative_pose import RelativePoseModel
from nav_rl_ros.storage.model import load_model
from sim_bridge.hardware.base import open_base

CAMERA = Camera(160, 120, 60.0, 1.0)
GOAL_CAMERA_OFFSET = Pose(0.2, 0.1, 0.4)
MOUNTS = [CameraMount(x=0.3), CameraMount(x=-0.1, y=0.25, yaw=math.pi / 2), CameraMount(yaw=math.pi)]


@pytest.fixture(scope="module")
def model():
    return RelativePoseModel(load_model("general"))


@pytest.fixture(scope="module")
def inputs(model):
    """A frame, a scan from its camera's position, and a goal at GOAL_CAMERA_OFFSET."""
    base = open_base("living_room", CAMERA, 0)
    base.set_pose(base.pose._replace(yaw=math.pi / 2))  # a flat wall would confuse rotation with translation
    frame, goal_image = (
        Picture(base.capture_image(pose), CAMERA.vertical_fov_deg)
        for pose in (base.pose, base.pose.compose(GOAL_CAMERA_OFFSET))
    )
    return frame, base.get_scan(), model.describe_goal(goal_image)


def compute_log_ratios(likelihood, poses):
    return likelihood.compute_log_ratios(np.array([[*pose[:3], 1] for pose in poses]).T[None])[0]


def sample_poses(center, count=200):
    offsets = np.random.default_rng(0).normal(0, (0.3, 0.3, 0.2), (count, 3))
    return [center.compose(Pose(*offset)) for offset in offsets]


def test_likelihood_peaks_at_goal_pose(model, inputs):
    peak = model.estimate_likelihood(*inputs).find_best_pose()
    assert peak.distance_to(GOAL_CAMERA_OFFSET) < 0.2 and peak.angle_to(GOAL_CAMERA_OFFSET) < 0.1


def test_mount_above_base_origin_does_not_change_likelihood(model, inputs):
    frame, scan, goal = inputs
    np.testing.assert_equal(
        model.estimate_likelihood(replace(frame, mount=CameraMount(z=1.0)), scan, goal),
        model.estimate_likelihood(frame, scan, goal),
    )


@pytest.mark.parametrize("has_scan", [True, False])
@pytest.mark.parametrize("mount", MOUNTS, ids=["ahead", "facing left", "facing back"])
def test_likelihood_is_over_base_poses_of_mounted_camera(model, inputs, mount, has_scan):
    frame, scan, goal = inputs
    camera_in_base, camera_poses = Pose(mount.x, mount.y, mount.yaw), sample_poses(GOAL_CAMERA_OFFSET)
    base_poses = [
        camera_in_base.compose(pose).compose(Pose().relative_to(camera_in_base)) for pose in camera_poses
    ]
    expected = model.estimate_likelihood(frame, scan if has_scan else None, goal)
    likelihood = model.estimate_likelihood(
        replace(frame, mount=mount), replace(scan, mount=camera_in_base) if has_scan else None, goal
    )
    np.testing.assert_allclose(
        compute_log_ratios(likelihood, base_poses), compute_log_ratios(expected, camera_poses), atol=1e-3
    )
    best_camera_pose = likelihood.find_best_pose().compose(camera_in_base).relative_to(camera_in_base)
    assert best_camera_pose == pytest.approx(expected.find_best_pose(), abs=1e-3)
