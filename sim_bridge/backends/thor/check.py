"""A self-test of every THOR feature that the bridge uses."""

import math
from contextlib import closing

import numpy as np

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.motion import LATTICE_MOTIONS, Action, Motion, Outcome
from sim_bridge.backends.thor.simulator import ThorSimulator, is_same_pose
from sim_bridge.settings import ThorSettings

TEST_SCENE = "FloorPlan1"
TEST_STATE_COUNT = 20
TEST_DISTANCE, TEST_ANGLE, BLOCKED_DISTANCE = 0.1, math.radians(15), 50.0


def check_thor(settings: ThorSettings) -> list[str]:
    """Return one message per failed check; the list is empty for a working build."""
    try:
        with closing(ThorSimulator(TEST_SCENE, Camera(), settings)) as simulator:
            return _check_frames(simulator) + _check_motions(simulator) + _check_lattice(simulator)
    except SceneError as error:
        return [str(error)]


def _check_frames(simulator: ThorSimulator) -> list[str]:
    first_frame, rotated_frame = (simulator.render(pose) for pose in simulator.lattice.poses[:2])
    if np.ptp(first_frame, axis=(0, 1)).max() == 0:
        return ["THOR's frames are blank; check the GPU driver"]
    return (
        ["THOR's frame does not change when the robot rotates"]
        if np.array_equal(first_frame, rotated_frame)
        else []
    )


def _check_motions(simulator: ThorSimulator) -> list[str]:
    transition_counts = (simulator.lattice.transitions >= 0).sum(axis=1).reshape(-1, 4).sum(axis=1)
    start, failures = simulator.lattice.poses[4 * int(transition_counts.argmax())], []
    for action in list(Action)[1:]:
        motion = Motion(action, TEST_DISTANCE if action.translates else TEST_ANGLE)
        simulator.set_pose(start)
        result = simulator.move(motion)
        if not is_same_pose(simulator.pose, start.after(motion)):
            failures.append(f"{motion} from {start} ended at {simulator.pose}. {result.message}".strip())
    simulator.set_pose(start)
    if simulator.move(Motion(Action.MOVE_AHEAD, BLOCKED_DISTANCE)).outcome != Outcome.BLOCKED:
        failures.append(f"MOVE_AHEAD by {BLOCKED_DISTANCE:g} m through a wall was not blocked")
    return failures


def _check_lattice(simulator: ThorSimulator) -> list[str]:
    lattice, mismatches = simulator.lattice, []
    for state in np.random.default_rng(0).permutation(len(lattice))[:TEST_STATE_COUNT]:
        for motion, expected_state in zip(LATTICE_MOTIONS, lattice.transitions[state], strict=True):
            if expected_state >= 0:
                simulator.set_pose(lattice.poses[state])
                simulator.move(motion)
                if lattice.find_state(simulator.pose) != expected_state:
                    mismatches.append(f"{motion} from {lattice.poses[state]}")
    return (
        [f"{len(mismatches)} lattice moves ended in an unexpected state, such as {mismatches[0]}"]
        if mismatches
        else []
    )
