"""An in-process Robot adapter for a Simulator, with the same observations as the lock-step bridge."""

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.motion import Motion, Result
from nav_rl_ros.core.observation import Observation
from nav_rl_ros.core.simulator import Simulator


class LockStepRobot:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._start_pose = simulator, simulator.pose

    def get_observation(self) -> Observation:
        picture = Picture(self._simulator.render(), self._simulator.camera.vertical_fov_deg)
        return Observation(picture, self._simulator.pose.relative_to(self._start_pose))

    def move(self, motion: Motion) -> Result:
        return self._simulator.move(motion)

    def get_time(self) -> float:
        return 0.0
