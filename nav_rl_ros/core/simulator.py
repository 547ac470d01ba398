"""The interface of a simulator backend."""

from typing import Literal, Protocol

from nav_rl_ros.core.camera import Camera, Image
from nav_rl_ros.core.lattice import Lattice
from nav_rl_ros.core.motion import Motion, Result
from nav_rl_ros.core.pose import Pose

# The sensors of a simulated robot, in addition to its camera and odometry.
SensorSet = Literal["laser", "laser_depth", "depth", "camera", "ideal"]
FrameLighting = Literal["normal", "dim"]
PhotoLighting = Literal["normal", "night"]


class Simulator(Protocol):
    """One robot in one scene, initially at the first lattice state. Failures raise SceneError."""

    @property
    def camera(self) -> Camera: ...

    @property
    def lattice(self) -> Lattice:
        """Ground truth for start poses and metrics. Training algorithms never read it."""

    @property
    def pose(self) -> Pose: ...

    def set_pose(self, pose: Pose) -> None:
        """Teleport the robot. If `pose` is not navigable, raise and leave the robot's pose unchanged."""

    def move(self, motion: Motion) -> Result:
        """Return DONE, BLOCKED (pose unchanged), or REJECTED if the backend does not support `motion`."""

    def render(self, pose: Pose | None = None) -> Image:
        """Render from `pose` (default: the robot's) without moving the robot. Do not modify the image."""

    def close(self) -> None: ...
