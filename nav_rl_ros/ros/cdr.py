"""CDR serialization of the lock-step messages, for raw subscriptions and publishers.

rclpy takes 30 to 90 microseconds to construct or convert one message, and a step has four messages.
"""

import struct
from functools import lru_cache

import numpy as np
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image as ImageMessage

from nav_rl_ros.control.commands import Command
from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.motion import Motion, Outcome, Result
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.ros.images import message_to_image
from nav_rl_ros.ros.messages import pose_to_quaternion, quaternion_to_pose

_ENCAPSULATION_HEADER = b"\0\1\0\0"  # little-endian CDR; alignment is relative to the end of these bytes
_PREFIX = struct.Struct("<4siI")  # the encapsulation header and the stamp
_RGB_ENCODING = b"rgb8"
_memoize = lru_cache(maxsize=4096)  # on a lattice, every field except the stamp and the id recurs


def serialize_command(command_id: int, stamp_ns: int, motion: Motion) -> bytes:
    return _pack_prefix(stamp_ns) + _pack_string("") + struct.pack("<IB3xf", command_id, *motion)


def deserialize_command(data: bytes) -> Command:
    command_id, action, amount = _unpack_fields(data, "IB3xf", _get_body_offset(data))
    return Command(command_id, read_stamp_ns(data) * 1e-9, action, amount)


def serialize_result(command_id: int, stamp_ns: int, result: Result) -> bytes:
    return (
        _pack_prefix(stamp_ns)
        + _pack_string("")
        + struct.pack("<IB3x", command_id, result.outcome)
        + _pack_string(result.message)
    )


def deserialize_result(data: bytes) -> tuple[int, Result]:
    """Return (command id, result) from a serialized MotionResult."""
    offset = _get_body_offset(data)
    command_id, outcome, length = _unpack_fields(data, "IB3xI", offset)
    return command_id, Result(
        Outcome(outcome), data[offset + 12 : offset + 11 + length].decode(errors="replace")
    )


def serialize_pose(stamp_ns: int, frame_id: str, pose: Pose) -> bytes:
    """Serialize `pose` as a PoseStamped."""
    return _pack_prefix(stamp_ns) + _pack_pose_fields(frame_id, pose)


@_memoize
def _pack_pose_fields(frame_id: str, pose: Pose) -> bytes:
    packed_frame_id = _pack_string(frame_id)
    return (
        packed_frame_id
        + bytes(-len(packed_frame_id) % 8)
        + struct.pack("<7d", pose.x, pose.y, 0.0, *pose_to_quaternion(pose))
    )


def deserialize_pose(data: bytes) -> Pose:
    offset = _get_body_offset(data)
    x, y, _, *quaternion = _unpack_fields(data, "7d", offset + (len(_ENCAPSULATION_HEADER) - offset) % 8)
    return quaternion_to_pose(x, y, quaternion)


def serialize_image(stamp_ns: int, frame_id: str, image: Image) -> bytes:
    return b"".join(
        (
            _pack_prefix(stamp_ns),
            _pack_image_fields(frame_id, *image.shape[:2]),
            np.ascontiguousarray(image).data,
        )
    )


@_memoize
def _pack_image_fields(frame_id: str, height: int, width: int) -> bytes:
    step_and_size = 3 * width, 3 * width * height
    return _pack_string(frame_id) + struct.pack(
        "<III5s?2xII", height, width, len(_RGB_ENCODING) + 1, _RGB_ENCODING, False, *step_and_size
    )


def deserialize_image(data: bytes) -> Image:
    """Return the image at full resolution. For unpadded rgb8, it is a read-only view of `data`."""
    offset = _get_body_offset(data)
    height, width, encoding_length, encoding = _unpack_fields(data, "III4s", offset)
    if (encoding_length, encoding) == (len(_RGB_ENCODING) + 1, _RGB_ENCODING):
        step, size = _unpack_fields(data, "II", offset + 20)
        if step == 3 * width and size == step * height > 0:
            return np.ndarray((height, width, 3), np.uint8, data, offset + 28)
    return message_to_image(deserialize_message(data, ImageMessage))


def read_stamp_ns(data: bytes) -> int:
    """Return the stamp of any serialized message whose first field is a Header."""
    sec, nanosec = _unpack_fields(data, "iI", len(_ENCAPSULATION_HEADER))
    return sec * 10**9 + nanosec


def _pack_prefix(stamp_ns: int) -> bytes:
    return _PREFIX.pack(_ENCAPSULATION_HEADER, stamp_ns // 10**9, stamp_ns % 10**9)


@_memoize
def _pack_string(text: str) -> bytes:
    """Encode `text` as a CDR string, padded to a multiple of four bytes."""
    encoded = text.encode() + b"\0"
    return struct.pack("<I", len(encoded)) + encoded + bytes(-len(encoded) % 4)


def _unpack_fields(data: bytes, struct_format: str, offset: int) -> tuple:
    return struct.unpack_from(("<" if data[1] & 1 else ">") + struct_format, data, offset)


def _get_body_offset(data: bytes) -> int:
    """Return the byte offset of the first field after the Header."""
    (frame_id_length,) = _unpack_fields(data, "I", _PREFIX.size)
    return _PREFIX.size + 4 + frame_id_length + -frame_id_length % 4
