"""Contract tests of the `core.simulator.Simulator` protocol, run against each backend."""

import math
from contextlib import closing

import numpy as np
import pytest

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.lattice import BLOCKED
from nav_rl_ros.core.motion import LATTICE_MOTIONS, Action, Motion, Outcome
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import Recording, write_recording
from sim_bridge.backends import open_scene

CAMERA = Camera(64, 48, 80.0)


@pytest.fixture(scope="module")
def recording_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("contract") / "bathroom.h5"
    with closing(open_scene("bathroom", CAMERA)) as simulator:
        poses = simulator.lattice.poses
        write_recording(
            path,
            Recording(
                CAMERA, [simulator.render(pose) for pose in poses], poses, simulator.lattice.transitions
            ),
        )
    return str(path)


@pytest.fixture(params=["mesh", "recording", "thor"])
def backend(request):
    return request.param


@pytest.fixture
def simulator(backend, request):
    scenes = {"mesh": "bathroom", "thor": "thor:FloorPlan1"}
    scene = request.getfixturevalue("recording_path") if backend == "recording" else scenes[backend]
    thor_settings = request.getfixturevalue("fake_thor_settings") if backend == "thor" else None
    with closing(open_scene(scene, CAMERA, thor_settings)) as simulator:
        yield simulator


def round_to_float32(motion):
    """Round the amount to float32, as a MotionCommand message does."""
    return Motion(motion.action, float(np.float32(motion.amount)))


def teleport_to_free_pose(simulator, motion):
    """Teleport to a pose where one lattice step in the direction of `motion` is free, and return it."""
    lattice, step = simulator.lattice, Motion(motion.action, 0.5 if motion.action.translates else 0)
    for pose in lattice.poses:
        next_state = lattice.find_state(pose.after(step))
        if (
            next_state is not None
            and lattice.compute_step_distances(next_state)[lattice.get_state(pose)] <= 3
        ):
            simulator.set_pose(pose)
            return pose
    raise AssertionError(f"no lattice pose has a free step for motion={motion}")


def test_simulator_starts_at_first_state_with_valid_frame(simulator):
    frame = simulator.render()
    assert simulator.camera == CAMERA and simulator.lattice.get_state(simulator.pose) == 0
    assert frame.shape == (48, 64, 3) and frame.dtype == np.uint8 and frame.std() > 0
    assert np.isfinite(simulator.lattice.compute_step_distances(0)).all()


def test_random_walk_follows_lattice_with_repeatable_frames(simulator):
    lattice, state, frames, blocked_count = simulator.lattice, 0, {}, 0
    for motion_index in np.random.default_rng(0).integers(0, 4, 400):
        next_state = lattice.transitions[state, motion_index]
        outcome = simulator.move(round_to_float32(LATTICE_MOTIONS[motion_index])).outcome
        if next_state == BLOCKED and outcome == Outcome.DONE:  # the lattice may omit free space
            simulator.set_pose(lattice.poses[state])
            continue
        assert outcome == (Outcome.BLOCKED if next_state == BLOCKED else Outcome.DONE)
        state, blocked_count = (
            (state, blocked_count + 1) if next_state == BLOCKED else (next_state, blocked_count)
        )
        assert lattice.get_state(simulator.pose) == state
        assert np.array_equal(frames.setdefault(state, simulator.render().copy()), simulator.render())
    assert blocked_count and len({frame.tobytes() for frame in frames.values()}) > 0.9 * len(frames) > 10


def test_move_supports_lateral_steps_and_half_turns(simulator):
    for motion in (
        Motion(Action.MOVE_LEFT, 0.5),
        Motion(Action.MOVE_RIGHT, 0.5),
        Motion(Action.ROTATE_LEFT, math.pi),
    ):
        start = teleport_to_free_pose(simulator, motion)
        assert simulator.move(round_to_float32(motion)).outcome == Outcome.DONE
        assert simulator.pose.key == start.after(motion).key


def test_move_executes_or_rejects_off_lattice_amounts(simulator, backend):
    for action in list(Action)[1:]:
        motion = Motion(action, 0.12)
        start, initial_frame = teleport_to_free_pose(simulator, motion), simulator.render().copy()
        result = simulator.move(motion)
        if backend == "recording":
            assert result.outcome == Outcome.REJECTED and "0.5 m" in result.message
            assert simulator.pose == start
        else:
            assert result.outcome == Outcome.DONE and simulator.pose.key == start.after(motion).key
            assert not np.array_equal(simulator.render(), initial_frame)


def test_blocked_rejected_and_stop_motions_keep_pose(simulator):
    start = teleport_to_free_pose(simulator, LATTICE_MOTIONS[0])
    initial_frame = simulator.render().copy()
    for motion, outcome in [
        (Motion(Action.MOVE_AHEAD, 20.0), Outcome.BLOCKED),
        (Motion(Action.MOVE_AHEAD, math.nan), Outcome.REJECTED),
        (Motion(Action.ROTATE_LEFT, math.inf), Outcome.REJECTED),
        (Motion(Action.MOVE_BACK, -0.5), Outcome.REJECTED),
        (Motion(Action.STOP), Outcome.DONE),
    ]:
        assert simulator.move(motion).outcome == outcome
        assert simulator.pose.key == start.key and np.array_equal(simulator.render(), initial_frame)


def test_render_at_other_pose_does_not_move_robot(simulator):
    start, other_pose = teleport_to_free_pose(simulator, LATTICE_MOTIONS[0]), simulator.lattice.poses[-1]
    current_frame, other_frame = simulator.render().copy(), simulator.render(other_pose)
    assert np.array_equal(simulator.render(), current_frame) and not np.array_equal(
        current_frame, other_frame
    )
    simulator.move(LATTICE_MOTIONS[0])
    assert simulator.pose.key == start.after(LATTICE_MOTIONS[0]).key
    simulator.set_pose(other_pose)
    assert np.array_equal(simulator.render(), other_frame)


def test_set_pose_rejects_invalid_pose_and_keeps_current(simulator):
    start = simulator.pose
    invalid_poses = Pose(40, 40), Pose(1e308, 0), Pose(math.nan, 0)
    for pose in *invalid_poses, start._replace(yaw=math.inf), start._replace(pitch=1.5):
        with pytest.raises(SceneError):
            simulator.set_pose(pose)
        assert simulator.pose == start


def test_close_is_idempotent_and_preserves_returned_frame(simulator):
    frame = simulator.render()
    expected = frame.copy()
    simulator.close()
    simulator.close()
    assert np.array_equal(frame, expected)


def test_open_scene_rejects_survey_recording(tmp_path):
    write_recording(tmp_path / "survey.h5", Recording(CAMERA, [np.zeros((48, 64, 3), np.uint8)], [Pose()]))
    with pytest.raises(SceneError, match="is a survey"):
        open_scene(str(tmp_path / "survey.h5"), CAMERA)
