"""Planar poses following REP 103: x forward, y left, yaw counter-clockwise."""

import math
from typing import NamedTuple

import numpy as np

from nav_rl_ros.core.motion import Action, Motion

MAX_POSITION_JUMP, MAX_YAW_JUMP = 0.5, 1.5  # m and rad between consecutive odometry poses; more is a reset

# The (x, y, yaw, pitch) displacement per unit amount of each action.
_UNIT_STEPS = {
    Action.STOP: (0, 0, 0, 0),
    Action.MOVE_AHEAD: (1, 0, 0, 0),
    Action.MOVE_BACK: (-1, 0, 0, 0),
    Action.MOVE_LEFT: (0, 1, 0, 0),
    Action.MOVE_RIGHT: (0, -1, 0, 0),
    Action.ROTATE_LEFT: (0, 0, 1, 0),
    Action.ROTATE_RIGHT: (0, 0, -1, 0),
    Action.LOOK_UP: (0, 0, 0, -1),
    Action.LOOK_DOWN: (0, 0, 0, 1),
}


def wrap_angle[Angle: (float, np.ndarray)](angle: Angle) -> Angle:
    """Wrap `angle` to [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi


class Pose(NamedTuple):
    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0
    pitch: float = 0.0  # camera pitch, positive downward

    def compose(self, step: "Pose") -> "Pose":
        """Transform `step` from this pose's frame to the parent frame."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return Pose(
            self.x + cos * step.x - sin * step.y,
            self.y + sin * step.x + cos * step.y,
            wrap_angle(self.yaw + step.yaw),
            self.pitch + step.pitch,
        )

    def relative_to(self, origin: "Pose") -> "Pose":
        """Return this pose in the frame of `origin`."""
        offset = Pose(self.x - origin.x, self.y - origin.y, self.yaw, self.pitch - origin.pitch)
        return Pose(yaw=-origin.yaw).compose(offset)

    def after(self, motion: Motion) -> "Pose":
        return self.compose(Pose(*(motion.amount * unit for unit in _UNIT_STEPS[motion.action])))

    def transform(self, points: np.ndarray) -> np.ndarray:
        """Transform (..., 2) `points` from this pose's frame to the parent frame."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return points @ np.array([[cos, sin], [-sin, cos]]) + (self.x, self.y)

    def distance_to(self, other: "Pose") -> float:
        return math.hypot(self.x - other.x, self.y - other.y)

    def angle_to(self, other: "Pose") -> float:
        return abs(wrap_angle(self.yaw - other.yaw))

    @property
    def key(self) -> tuple[int, int, int, int]:
        """Hash key: the pose rounded to centimetres and degrees."""
        yaw, pitch = round(math.degrees(self.yaw)) % 360, round(math.degrees(self.pitch))
        return round(self.x * 100), round(self.y * 100), yaw, pitch

    def __str__(self) -> str:
        return f"({self.x:.2f}, {self.y:.2f}, {math.degrees(self.yaw):.0f} deg)"
