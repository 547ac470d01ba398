"""The interface to a batch of simulators, over ROS topics or in process."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from nav_rl_ros.core.camera import Camera, Image
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.motion import Motion, Outcome, Result
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.simulator import Simulator
from nav_rl_ros.training.envs.tasks import resolve_pose


class SimulatorObservation(NamedTuple):
    pose: Pose  # Ground truth, used for rewards, state identity and labels.
    decode: Callable[[], Image]  # Lazy: not called for a state whose features are cached.

    @property
    def image(self) -> Image:
        return self.decode()


class Environment(Protocol):
    size: int

    @property
    def camera(self) -> Camera:
        """Available after the first `reset`."""

    def reset(self, index: int, scene: str, start: Pose | int) -> SimulatorObservation:
        """Reset simulator `index` to `start`: a pose, or a seed for sampling a lattice state."""

    def step(self, motions: Sequence[Motion]) -> list[SimulatorObservation]:
        """Execute one motion in each simulator."""

    def close(self) -> None: ...


def check_motion_result(motion: Motion, result: Result) -> None:
    """Raise SceneError unless the outcome is DONE or BLOCKED."""
    if result.outcome not in (Outcome.DONE, Outcome.BLOCKED):
        raise SceneError(f"the simulator {result.outcome.name.lower()} {motion}: {result.message}")


def _get_observation(simulator: Simulator) -> SimulatorObservation:
    frame = simulator.render()
    return SimulatorObservation(simulator.pose, lambda: frame)


class LocalEnvironment:
    def __init__(self, open_scene: Callable[[str], Simulator], simulator_ids: Sequence[int]) -> None:
        self.size, self._open_scene = len(simulator_ids), open_scene
        self._scenes: dict[int, str] = {}
        self._simulators: dict[int, Simulator] = {}

    @property
    def camera(self) -> Camera:
        return self._simulators[0].camera

    def reset(self, index: int, scene: str, start: Pose | int) -> SimulatorObservation:
        if self._scenes.get(index) != scene:
            if index in self._simulators:
                del self._scenes[index]
                self._simulators.pop(index).close()
            self._simulators[index], self._scenes[index] = self._open_scene(scene), scene
        simulator = self._simulators[index]
        simulator.set_pose(resolve_pose(simulator.lattice, start))
        return _get_observation(simulator)

    def step(self, motions: Sequence[Motion]) -> list[SimulatorObservation]:
        observations = []
        for index, motion in enumerate(motions):
            simulator = self._simulators[index]
            check_motion_result(motion, simulator.move(motion))
            observations.append(_get_observation(simulator))
        return observations

    def close(self) -> None:
        for simulator in self._simulators.values():
            simulator.close()
