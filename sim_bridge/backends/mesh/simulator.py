"""The Simulator implementation for mesh scenes."""

import math
from collections.abc import Sequence

import numpy as np

from nav_rl_ros.core.camera import Camera, Image
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.lattice import Lattice
from nav_rl_ros.core.motion import Action, Motion, Outcome, Result
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.storage.scene_set import Room
from sim_bridge.backends.checks import get_motion_rejection, validate_pose
from sim_bridge.backends.mesh.renderer import SceneInstance
from sim_bridge.backends.mesh.scene import load_scene

MAX_PITCH_UP_DEG, MAX_PITCH_DOWN_DEG = 30, 60  # THOR's limits


class MeshSimulator:
    """Simulates a robot in a `.glb` file or a built-in room."""

    def __init__(self, room: Room, camera: Camera) -> None:
        self._scene = load_scene(room)
        self.camera, self.free_space = camera, self._scene.free_space
        self.lattice: Lattice = self.free_space.lattice
        self.pose = self.lattice.poses[0]

    def set_pose(self, pose: Pose) -> None:
        if not _is_pitch_within_limits(validate_pose(pose)):
            raise SceneError(
                f"pitch={math.degrees(pose.pitch):g} degrees is outside "
                f"[-{MAX_PITCH_UP_DEG}, {MAX_PITCH_DOWN_DEG}]"
            )
        if not self.free_space.is_pose_free(pose):
            raise SceneError(f"pose={pose} is not in free space")
        self.pose = pose

    def move(self, motion: Motion) -> Result:
        if rejection := get_motion_rejection(motion):
            return rejection
        if motion.action in (Action.LOOK_UP, Action.LOOK_DOWN) and not _is_pitch_within_limits(
            self.pose.after(motion)
        ):
            return Result(Outcome.BLOCKED, "the camera pitch would exceed its limit")
        if (end_pose := self._scene.compute_end_pose(self.pose, motion)) is None:
            return Result(Outcome.BLOCKED, "an obstacle blocks the path")
        self.pose = end_pose
        return Result(Outcome.DONE)

    def render(
        self, pose: Pose | None = None, camera: Camera | None = None, instances: Sequence[SceneInstance] = ()
    ) -> Image:
        """Render from any `pose`, in free space or not, with any `camera`. Both default to the robot's.

        `instances` are added to the scene for this frame.
        """
        pose, camera = validate_pose(pose) if pose else self.pose, camera or self.camera
        if instances:
            return self._scene.render_scene.render(pose, camera, instances)
        return self._scene.render(pose, camera)

    def render_depth(
        self, pose: Pose, camera: Camera | None = None, instances: Sequence[SceneInstance] = ()
    ) -> np.ndarray:
        """Like `render`, for `RenderScene.render_depth`."""
        return self._scene.render_scene.render_depth(validate_pose(pose), camera or self.camera, instances)

    def get_occupancy_grid(self, max_height: float) -> OccupancyGrid:
        """Return the occupancy grid for a robot that is `max_height` meters tall."""
        return self.free_space.get_occupancy_grid(max_height)

    def close(self) -> None:
        """Do nothing: the scene is shared and stays cached for other simulators."""


def _is_pitch_within_limits(pose: Pose) -> bool:
    return -MAX_PITCH_UP_DEG <= round(math.degrees(pose.pitch), 3) <= MAX_PITCH_DOWN_DEG
