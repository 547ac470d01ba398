"""A simulator that replays a recorded lattice."""

import math
from functools import lru_cache
from pathlib import Path

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.lattice import BLOCKED, Lattice
from nav_rl_ros.core.motion import LATTICE_MOTIONS, LATTICE_STEP, Action, Motion, Outcome, Result
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import read_recording
from sim_bridge.backends.checks import validate_pose

FRAME_CACHE_BYTES = 64 * 2**20
_AHEAD, _RIGHT, _LEFT, _BACK = range(len(LATTICE_MOTIONS))
# The sequence of lattice transitions that implements one step of each action.
_TRANSITION_SEQUENCES = {
    Action.MOVE_AHEAD: (_AHEAD,),
    Action.MOVE_BACK: (_BACK,),
    Action.MOVE_LEFT: (_LEFT, _AHEAD, _RIGHT),
    Action.MOVE_RIGHT: (_RIGHT, _AHEAD, _LEFT),
    Action.ROTATE_LEFT: (_LEFT,),
    Action.ROTATE_RIGHT: (_RIGHT,),
}
_OFF_LATTICE_REASON = f"a recording allows only multiples of {LATTICE_STEP} m and 90 degrees, at zero pitch"


class RecordingSimulator:
    def __init__(self, path: Path) -> None:
        recording = read_recording(path)
        if recording.transitions is None:
            raise SceneError(f"{path} is a survey, which has no lattice to simulate; train on it instead")
        self.camera = recording.camera
        self.lattice = Lattice(recording.poses, recording.transitions)
        self._state = 0
        frame_bytes = 3 * self.camera.width * self.camera.height
        self._read_frame = lru_cache(FRAME_CACHE_BYTES // frame_bytes)(recording.frames.__getitem__)

    @property
    def pose(self) -> Pose:
        return self.lattice.poses[self._state]

    def set_pose(self, pose: Pose) -> None:
        self._state = self._get_state(pose)

    def move(self, motion: Motion) -> Result:
        if motion.action == Action.STOP:
            return Result(Outcome.DONE)
        step_count = motion.amount / LATTICE_MOTIONS[_AHEAD if motion.action.translates else _LEFT].amount
        if (
            motion.action not in _TRANSITION_SEQUENCES
            or not 0.5 < step_count < math.inf
            or abs(step_count - round(step_count)) > 1e-2
        ):
            return Result(Outcome.REJECTED, f"unsupported motion {motion}: {_OFF_LATTICE_REASON}")
        state = self._state
        for _ in range(round(step_count)):
            for motion_index in _TRANSITION_SEQUENCES[motion.action]:
                state = int(self.lattice.transitions[state, motion_index])
                if state == BLOCKED:
                    return Result(Outcome.BLOCKED, "an obstacle blocks the path")
        self._state = state
        return Result(Outcome.DONE)

    def render(self, pose: Pose | None = None) -> Image:
        return self._read_frame(self._state if pose is None else self._get_state(pose))

    def close(self) -> None:
        self._read_frame.cache_clear()

    def _get_state(self, pose: Pose) -> int:
        return self.lattice.get_state(validate_pose(pose))
