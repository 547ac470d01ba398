"""Conversions between the ROS frame and THOR's (left-handed, y up, yaw clockwise from +z)."""

import math
from collections.abc import Mapping
from typing import Any

from nav_rl_ros.core.motion import Action, Motion
from nav_rl_ros.core.pose import Pose, wrap_angle

_ACTION_NAMES = {
    Action.MOVE_AHEAD: "MoveAhead",
    Action.MOVE_BACK: "MoveBack",
    Action.MOVE_LEFT: "MoveLeft",
    Action.MOVE_RIGHT: "MoveRight",
    Action.ROTATE_LEFT: "RotateLeft",
    Action.ROTATE_RIGHT: "RotateRight",
    Action.LOOK_UP: "LookUp",
    Action.LOOK_DOWN: "LookDown",
}


def convert_position(position: Mapping[str, float]) -> tuple[float, float]:
    """Convert a THOR `position` to ROS (x, y), rounded because Unity computes in float32."""
    return round(position["z"], 4), round(-position["x"], 4)


def get_agent_pose(metadata: Mapping[str, Any]) -> Pose:
    agent = metadata["agent"]
    yaw, pitch = (
        math.radians(round(angle, 3)) for angle in (-agent["rotation"]["y"], agent["cameraHorizon"])
    )
    return Pose(*convert_position(agent["position"]), wrap_angle(yaw), wrap_angle(pitch))


def make_teleport_action(pose: Pose, height: float) -> dict[str, Any]:
    return {
        "action": "Teleport",
        "position": {"x": -pose.y, "y": height, "z": pose.x},
        "rotation": {"x": 0, "y": round(-math.degrees(pose.yaw), 3) % 360, "z": 0},
        "horizon": round(math.degrees(pose.pitch), 3),  # THOR rejects 60.00002
        "standing": True,
    }


def make_motion_action(motion: Motion) -> dict[str, Any] | None:
    """Return the THOR action for `motion`, or None if its amount rounds to 0, which THOR rejects."""
    if motion.action.translates:
        parameter, amount = "moveMagnitude", round(motion.amount, 4)
    else:
        is_pitch = motion.action in (Action.LOOK_UP, Action.LOOK_DOWN)
        parameter, amount = "degrees", round(math.degrees(motion.amount), 1 if is_pitch else 3)
    return (
        {"action": _ACTION_NAMES[motion.action], parameter: amount}
        if amount and motion.action in _ACTION_NAMES
        else None
    )
