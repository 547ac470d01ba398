"""The Simulator implementation for THOR. If Unity fails, it is restarted and the pose is restored."""

import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from ai2thor.server import Event

from nav_rl_ros.core.camera import Camera, Image
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.lattice import Lattice
from nav_rl_ros.core.motion import Motion, Outcome, Result
from nav_rl_ros.core.pose import Pose
from sim_bridge.backends.checks import get_motion_rejection, validate_pose
from sim_bridge.backends.thor.frames import (
    convert_position,
    get_agent_pose,
    make_motion_action,
    make_teleport_action,
)
from sim_bridge.backends.thor.unity import UnityLostError, UnityProcess
from sim_bridge.settings import ThorSettings

TELEPORT_TOLERANCE = 0.02  # meters and radians

_logger = logging.getLogger(__name__)


def is_same_pose(first: Pose, second: Pose) -> bool:
    return (
        max(first.distance_to(second), first.angle_to(second), abs(first.pitch - second.pitch))
        < TELEPORT_TOLERANCE
    )


class ThorSimulator:
    def __init__(self, scene: str, camera: Camera, settings: ThorSettings) -> None:
        if not math.isclose(camera.mount_height, Camera.mount_height, abs_tol=0.02):
            raise SceneError(
                f"camera_height={camera.mount_height} is unsupported: "
                f"THOR's camera is fixed at {Camera.mount_height} m"
            )
        self.camera = camera
        self._scene, self._settings = scene, settings
        self._unity: UnityProcess | None = None
        self._needs_pose_sync = True  # whether THOR's agent may differ from `pose`
        try:
            event = self._call_with_restart(lambda unity: unity.step({"action": "GetReachablePositions"}))
            reachable = event.metadata["actionReturn"] or []
            self._standing_height = event.metadata["agent"]["position"]["y"]
            self.lattice = Lattice.from_reachable(np.array([convert_position(point) for point in reachable]))
            self.set_pose(self.lattice.poses[0])
        except BaseException:
            self.close()
            raise

    def set_pose(self, pose: Pose) -> None:
        self._update_state(self._call_with_restart(lambda unity: self._teleport(unity, pose)))

    def move(self, motion: Motion) -> Result:
        if rejection := get_motion_rejection(motion):
            return rejection
        action = make_motion_action(motion)
        if action is None:
            return Result(Outcome.DONE)
        event = self._call_with_restart(lambda unity: self._step_from_pose(unity, action))
        if not event:
            self._needs_pose_sync = not is_same_pose(get_agent_pose(event.metadata), self.pose)
            return Result(Outcome.BLOCKED, event.metadata["errorMessage"])
        self._update_state(event)
        return Result(Outcome.DONE)

    def render(self, pose: Pose | None = None) -> Image:
        if pose is None:
            return self._frame
        return self._extract_frame(self._call_with_restart(lambda unity: self._teleport(unity, pose)))

    def close(self) -> None:
        if self._unity is not None:
            self._unity.close()
            self._unity = None

    def _call_with_restart(self, operation: Callable[[UnityProcess], Event], max_restarts: int = 1) -> Event:
        if self._unity is None:
            self._needs_pose_sync = True
            self._unity = UnityProcess(self._scene, self.camera, self._settings)
        try:
            return operation(self._unity)
        except UnityLostError as error:
            self._unity = None
            if not max_restarts:
                raise SceneError(f"{error}, again after a restart") from error
            _logger.warning("%s; restarting it", error)
        return self._call_with_restart(operation, max_restarts - 1)

    def _step_from_pose(self, unity: UnityProcess, action: dict[str, Any]) -> Event:
        if self._needs_pose_sync:
            # Forced: the robot may have driven closer to an obstacle than Teleport allows.
            self._teleport(unity, self.pose, force=True)
        return unity.step(action)

    def _teleport(self, unity: UnityProcess, pose: Pose, force: bool = False) -> Event:
        self._needs_pose_sync = True
        event = unity.step(
            {**make_teleport_action(validate_pose(pose), self._standing_height), "forceAction": force}
        )
        # Teleport can report success without moving the agent.
        if not event or not is_same_pose(get_agent_pose(event.metadata), pose):
            cause = (
                " ".join(event.metadata["errorMessage"].split())
                or "THOR reported success but the agent is at another pose"
            )
            raise SceneError(f"cannot teleport to pose={pose}: {cause}")
        return event

    def _update_state(self, event: Event) -> None:
        self._frame: Image = self._extract_frame(event)
        self.pose: Pose = get_agent_pose(event.metadata)
        self._needs_pose_sync = False

    def _extract_frame(self, event: Event) -> Image:
        if event.frame is None or event.frame.shape != (self.camera.height, self.camera.width, 3):
            raise SceneError(f"THOR returned no frame of size {self.camera.width}x{self.camera.height}")
        return np.ascontiguousarray(event.frame)
