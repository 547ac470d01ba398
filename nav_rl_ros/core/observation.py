"""The observations and the robot interface available to a deployed policy or a survey."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from nav_rl_ros.core.camera import CameraMount, Picture
from nav_rl_ros.core.motion import Motion, Outcome, Result
from nav_rl_ros.core.pose import Pose


@dataclass(frozen=True)
class Scan:
    """One planar laser scan. A range is +inf for no return and NaN for an invalid measurement."""

    angles: np.ndarray
    ranges: np.ndarray
    mount: Pose = field(default_factory=Pose)  # scanner pose in the base frame

    def points(self) -> np.ndarray:
        """Return the (N, 2) endpoints of the finite ranges in the base frame."""
        is_hit = np.isfinite(self.ranges)
        directions = np.stack([np.cos(self.angles[is_hit]), np.sin(self.angles[is_hit])], axis=1)
        return self.mount.transform(directions * self.ranges[is_hit, None])


@dataclass(frozen=True)
class DepthImage:
    """A depth image from a pinhole camera with square pixels and a centred principal point."""

    depths: np.ndarray  # (height, width) float32 metres along the optical axis; NaN for no measurement
    vertical_fov_deg: float
    mount: CameraMount


@dataclass(frozen=True)
class Observation:
    picture: Picture
    odometry: Pose | None = None
    scan: Scan | None = None
    last_motion: tuple[Motion, Outcome] | None = None  # set by the navigator once after each motion
    depth: DepthImage | None = None


class Robot(Protocol):
    """A robot accessed through ROS topics or simulated in-process."""

    def get_observation(self) -> Observation:
        """Return an observation captured at standstill after the last motion."""

    def move(self, motion: Motion) -> Result:
        """Execute `motion` and block until it ends."""

    def get_time(self) -> float:
        """Return the time in seconds on the robot's clock, which may be simulated."""
