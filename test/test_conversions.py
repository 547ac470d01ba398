"""Property-based tests of coordinate frame and image message conversions."""

import math
from array import array
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image

from nav_rl_ros.core.errors import PictureError
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.ros.images import message_to_image
from nav_rl_ros.ros.messages import message_to_pose, pose_to_message, pose_to_quaternion, quaternion_to_pose
from sim_bridge.backends.thor.frames import get_agent_pose, make_teleport_action

coordinates = st.floats(-100, 100)
poses = st.builds(Pose, coordinates, coordinates, st.floats(-10, 10), st.floats(-1.1, 1.1))


def assert_poses_close(pose, expected, tolerance=1e-6):
    assert (
        max(pose.distance_to(expected), pose.angle_to(expected), abs(pose.pitch - expected.pitch)) < tolerance
    )


@given(poses, poses)
def test_pose_compose_is_consistent_with_relative_to_and_transform(origin, step):
    end = origin.compose(step)
    assert_poses_close(end.relative_to(origin), step)
    assert origin.transform(np.array(step[:2])) == pytest.approx(end[:2], abs=1e-6)


@given(poses, st.floats(0.1, 10), st.sampled_from([-1, 1]))
def test_quaternion_conversions_match_scipy_for_any_norm(pose, norm, sign):
    rotation = Rotation.from_euler("ZY", [pose.yaw, pose.pitch])
    assert rotation.approx_equal(Rotation.from_quat(pose_to_quaternion(pose)), atol=1e-6)
    assert_poses_close(quaternion_to_pose(pose.x, pose.y, sign * norm * rotation.as_quat()), pose)
    assert_poses_close(message_to_pose(pose_to_message(pose)), pose)


@given(poses)
def test_thor_forward_and_right_translation_matches_ros_frame(pose):
    agent = make_teleport_action(pose, 0.9)
    position, yaw = agent["position"], math.radians(agent["rotation"]["y"])
    # In Unity's (x, z), forward is (sin, cos) and right is (cos, -sin).
    position["x"] += 2 * math.sin(yaw) + math.cos(yaw)
    position["z"] += 2 * math.cos(yaw) - math.sin(yaw)
    moved_pose = get_agent_pose({"agent": agent | {"cameraHorizon": agent["horizon"]}})
    assert_poses_close(moved_pose, pose.compose(Pose(2, -1)), 1e-3)


@pytest.mark.parametrize("encoding", ["rgb8", "bgra16", "mono16", "bayer_rggb8", "yuyv", "nv12"])
@given(st.integers(0, 9), st.integers(0, 9), st.integers(0, 40), st.integers(0, 400))
def test_message_to_image_returns_declared_size_or_raises_picture_error(encoding, width, height, step, size):
    message = Image(width=width, height=height, step=step, encoding=encoding, data=array("B", bytes(size)))
    with suppress(PictureError):
        image = message_to_image(message)
        assert (image.shape, image.dtype) == ((height, width, 3), np.uint8)
