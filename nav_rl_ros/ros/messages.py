"""Conversions between ROS messages and the core types. Image conversions are in `images`."""

import math
from collections.abc import Sequence

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Quaternion
from geometry_msgs.msg import Pose as PoseMessage
from std_msgs.msg import Header

from nav_rl_ros.control.commands import Command
from nav_rl_ros.core.motion import Motion, Result
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.status import ErrorCode, State, Status
from nav_rl_ros.msg import MotionCommand, MotionResult, NavigationStatus


def stamp_to_seconds(stamp: Time) -> float:
    return stamp.sec + stamp.nanosec * 1e-9


def seconds_to_stamp(seconds: float) -> Time:
    return Time(sec=int(seconds), nanosec=int(seconds % 1 * 1e9))


def pose_to_quaternion(pose: Pose) -> tuple[float, float, float, float]:
    """Return the orientation of `pose` as (x, y, z, w)."""
    cos_yaw, sin_yaw = math.cos(pose.yaw / 2), math.sin(pose.yaw / 2)
    cos_pitch, sin_pitch = math.cos(pose.pitch / 2), math.sin(pose.pitch / 2)
    return -sin_yaw * sin_pitch, cos_yaw * sin_pitch, sin_yaw * cos_pitch, cos_yaw * cos_pitch


def quaternion_to_pose(x: float, y: float, quaternion: Sequence[float]) -> Pose:
    """Return the pose at (`x`, `y`) with the yaw and pitch of `quaternion`, which need not be normalized."""
    i, j, k, w = quaternion
    # The rotated x axis. `**` would raise OverflowError on a very large component.
    axis_x, axis_y = w * w + i * i - j * j - k * k, 2 * (w * k + i * j)
    return Pose(x, y, math.atan2(axis_y, axis_x), math.atan2(2 * (w * j - i * k), math.hypot(axis_x, axis_y)))


def pose_to_message(pose: Pose) -> PoseMessage:
    x, y, z, w = pose_to_quaternion(pose)
    position = Point(x=float(pose.x), y=float(pose.y))
    return PoseMessage(position=position, orientation=Quaternion(x=x, y=y, z=z, w=w))


def message_to_pose(message: PoseMessage) -> Pose:
    q = message.orientation
    return quaternion_to_pose(message.position.x, message.position.y, (q.x, q.y, q.z, q.w))


def command_to_message(command_id: int, stamp: Time, motion: Motion) -> MotionCommand:
    header = Header(stamp=stamp)
    return MotionCommand(header=header, id=command_id, action=int(motion.action), amount=float(motion.amount))


def message_to_command(message: MotionCommand) -> Command:
    return Command(message.id, stamp_to_seconds(message.header.stamp), message.action, message.amount)


def result_to_message(command_id: int, stamp: Time, result: Result) -> MotionResult:
    header = Header(stamp=stamp)
    return MotionResult(header=header, id=command_id, outcome=int(result.outcome), message=result.message)


def status_to_message(status: Status, target_id: int, stamp: Time) -> NavigationStatus:
    return NavigationStatus(
        header=Header(stamp=stamp),
        state=int(status.state),
        error_code=int(status.error),
        message=status.message,
        target_id=target_id,
        steps=status.steps,
        estimated_distance=float(status.estimated_distance),
    )


def message_to_status(message: NavigationStatus) -> Status:
    state, error = State(message.state), ErrorCode(message.error_code)
    return Status(state, error, message.message, message.steps, message.estimated_distance)
