"""The CDR codec agrees with rclpy's serialization and deserialization."""

import struct

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from nav_rl_ros.msg import MotionCommand, MotionResult
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from nav_rl_ros.core.errors import PictureError
from nav_rl_ros.core.motion import Action, Motion, Outcome, Result
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.ros import cdr
from nav_rl_ros.ros.images import image_to_message
from nav_rl_ros.ros.messages import command_to_message, message_to_command, pose_to_message, result_to_message

STAMP_NS, STAMP = 1_800_000_000_123_456_789, Time(sec=1_800_000_000, nanosec=123_456_789)
PIXELS = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)
parametrize_alignment = pytest.mark.parametrize("frame_id", ["f" * length for length in range(9)])


@parametrize_alignment
def test_command_codec_matches_rclpy(frame_id):
    message = command_to_message(2**32 - 1, STAMP, motion := Motion(Action.MOVE_BACK, 0.25))
    assert deserialize_message(cdr.serialize_command(message.id, STAMP_NS, motion), MotionCommand) == message
    message.header.frame_id = frame_id
    assert cdr.deserialize_command(serialize_message(message)) == pytest.approx(
        message_to_command(message), abs=1e-6
    )


@parametrize_alignment
def test_result_codec_matches_rclpy(frame_id):
    message = result_to_message(7, STAMP, result := Result(Outcome.BLOCKED, "é" * len(frame_id)))
    assert deserialize_message(cdr.serialize_result(7, STAMP_NS, result), MotionResult) == message
    message.header.frame_id = frame_id
    assert cdr.deserialize_result(serialize_message(message)) == (7, result)


@parametrize_alignment
def test_pose_codec_matches_rclpy(frame_id):
    pose = Pose(1.5, -2.0, 2.5, 0.3)
    message = PoseStamped(header=Header(stamp=STAMP, frame_id=frame_id), pose=pose_to_message(pose))
    assert deserialize_message(cdr.serialize_pose(STAMP_NS, frame_id, pose), PoseStamped) == message
    assert cdr.deserialize_pose(serialize_message(message)) == pytest.approx(pose)
    assert cdr.read_stamp_ns(serialize_message(message)) == STAMP_NS


@parametrize_alignment
def test_image_codec_matches_rclpy(frame_id):
    message = image_to_message(PIXELS[:, ::-1], Header(stamp=STAMP, frame_id=frame_id))
    assert deserialize_message(cdr.serialize_image(STAMP_NS, frame_id, PIXELS[:, ::-1]), Image) == message
    assert np.array_equal(cdr.deserialize_image(serialize_message(message)), PIXELS[:, ::-1])


def test_deserialize_image_converts_bgr8_and_rejects_truncated_data():
    message = image_to_message(PIXELS)
    message.encoding = "bgr8"
    assert np.array_equal(cdr.deserialize_image(serialize_message(message)), PIXELS[..., ::-1])
    message.encoding, message.height = "rgb8", 6
    with pytest.raises(PictureError, match="truncated"):
        cdr.deserialize_image(serialize_message(message))


def test_deserialize_command_accepts_big_endian_data():
    assert cdr.deserialize_command(struct.pack(">4xiII4xIB3xf", 3, 0, 1, 9, 2, 0.5)) == (9, 3.0, 2, 0.5)
