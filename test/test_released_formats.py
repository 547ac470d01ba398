"""Backward compatibility with released file formats. The expected values come from that release."""

import numpy as np
import pytest
import safetensors.numpy
from support import FIXTURES

from nav_rl_ros.core.camera import Camera, Picture
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import read_recording
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import State
from nav_rl_ros.evaluation.in_process_robot import InProcessRobot
from nav_rl_ros.evaluation.lock_step_robot import LockStepRobot
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.navigation.navigator import Navigator
from nav_rl_ros.storage.map_file import read_map
from nav_rl_ros.storage.model import WEIGHTS_FILENAME, add_prefixes, load_model, strip_prefix
from sim_bridge.backends import open_scene
from sim_bridge.hardware.base import open_base

V1_DIRECTORY = FIXTURES / "v1"
SURVEY_START_POSE = Pose(1.75, 1.08)


def make_navigator(name, version="v1"):
    return Navigator(make_policy(load_model(FIXTURES / version / name), ModelSettings(), RobotSettings()))


def test_v1_lattice_recording_loads_all_fields():
    lattice = read_recording(V1_DIRECTORY / "lattice.h5")
    assert lattice.camera == Camera(40, 40, 90.0, 1.576)
    assert (len(lattice.poses), lattice.poses[-1].key) == (12, (0, 50, 270, 0))
    assert lattice.transitions[[0, 2, 11]].tolist() == [[4, 3, 1, -1], [-1, 1, 3, 6], [3, 10, 8, -1]]
    assert np.sum(list(lattice.frames)) == 9947116


def test_v1_survey_loads_all_fields():
    survey = read_recording(V1_DIRECTORY / "survey.h5")
    assert (survey.camera, survey.transitions) == (Camera(160, 120, 60.0, 1.0), None)
    assert survey.poses[14] == pytest.approx((-0.954657, -0.216141, -2.392569, 0), abs=1e-6)
    assert survey.odometry[14] == pytest.approx((-0.961979, -0.238963, -2.377134, 0), abs=1e-6)
    assert np.mean(list(survey.frames)) == pytest.approx(194.53, abs=0.1)
    assert [len(scan.ranges) for scan in survey.scans] == [360] * 15
    assert np.nanmin(survey.scans[14].ranges) == pytest.approx(0.6558921)
    grid = survey.floor
    assert (grid.blocked.shape, grid.blocked.sum(), survey.hits.sum()) == ((166, 137), 11927, 524)
    assert (*grid.origin, grid.resolution) == pytest.approx((-2.45, -1.8, 0.025))


def test_v1_lattice_model_loads_all_arrays():
    model = load_model(V1_DIRECTORY / "lattice_model")
    assert (model.config.format_version, model.config.training_frames) == (1, 1497)
    stored_arrays = safetensors.numpy.load_file(V1_DIRECTORY / "lattice_model" / WEIGHTS_FILENAME)
    np.testing.assert_equal(add_prefixes(network=model.weights, memory=model.map_data), stored_arrays)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_surveyed_model_loads_all_map_arrays(version):
    model = load_model(FIXTURES / version / "surveyed_model")
    assert (model.config.training_frames, model.config.scenes) == (15, ["survey"])
    assert (model.map.camera, model.map.encoder.size) == (Camera(160, 120, 60.0, 1.0), 224)
    grid = model.map.grid
    loaded_arrays = add_prefixes(
        places=model.map.visual_features,
        floor={"blocked": grid.blocked, "grid": [*grid.origin, grid.resolution]},
    )
    stored_arrays = safetensors.numpy.load_file(V1_DIRECTORY / "surveyed_model" / WEIGHTS_FILENAME)
    np.testing.assert_equal(loaded_arrays | {"hits": model.map.hits}, strip_prefix(stored_arrays, "memory"))


def test_v1_map_loads_its_keyframes():
    keyframes = read_map(FIXTURES / "v2/surveyed_model/map.h5").keyframes
    survey = read_recording(V1_DIRECTORY / "survey.h5")
    assert (keyframes.camera, keyframes.poses) == (survey.camera, survey.poses)
    assert (keyframes.odometry, keyframes.frames.encoded) == (survey.odometry, survey.frames.encoded)
    np.testing.assert_equal(*([scan.points() for scan in each.scans] for each in (keyframes, survey)))


def test_v1_lattice_model_reproduces_step_counts():
    navigator, scene = make_navigator("lattice_model"), open_scene(str(V1_DIRECTORY / "lattice.h5"), Camera())
    goal_pose, step_counts = scene.lattice.poses[5], []
    for start_pose in scene.lattice.poses:
        scene.set_pose(start_pose)
        status = navigator.navigate_to_goal(Picture(scene.render(goal_pose)), LockStepRobot(scene))
        assert (status.state, scene.pose) == (State.ARRIVED, goal_pose)
        step_counts.append(status.steps)
    assert step_counts == [2, 3, 2, 3, 1, 0, 1, 2, 5, 4, 5, 4]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_surveyed_model_reaches_survey_frame(version):
    survey = read_recording(V1_DIRECTORY / "survey.h5")
    base = open_base("bathroom", survey.camera, 0)
    base.set_pose(SURVEY_START_POSE.compose(survey.poses[13]))
    status = make_navigator("surveyed_model", version).navigate_to_goal(
        Picture(survey.frames[1]), InProcessRobot(base, RobotSettings())
    )
    goal_pose = SURVEY_START_POSE.compose(survey.poses[1])
    assert (status.state, base.contact_count) == (State.ARRIVED, 0)
    assert base.pose.distance_to(goal_pose) < 0.15 and base.pose.angle_to(goal_pose) < 0.15
