"""The planner agent on a loaded map, under conditions that differ from its survey."""

from dataclasses import replace

import numpy as np
import pytest

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import ErrorCode, State
from nav_rl_ros.evaluation.episodes import TALL_CAMERA
from nav_rl_ros.evaluation.in_process_robot import InProcessRobot
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.navigation.navigator import Navigator
from nav_rl_ros.storage.model import load_model
from nav_rl_ros.vision.same_place import Place, Verdict
from sim_bridge.backends import open_scene
from sim_bridge.hardware.base import SimulatedBase, open_base
from sim_bridge.settings import DEMO_SCENE

START, GOAL = Pose(1.2, 1.6, 2.0), Pose(4.0, 1.6, -2.3)
MIDPOINT = np.array([2.6, 1.6])


@pytest.fixture(scope="module")
def navigator():
    return Navigator(make_policy(load_model("demo_robot"), ModelSettings(), RobotSettings()))


@pytest.fixture
def base():
    return open_base(DEMO_SCENE, TALL_CAMERA, 0)


@pytest.fixture
def goal_image(base):
    return Picture(base.capture_image(GOAL))


def make_base_with_obstacle(center, radius):
    """Return a base in the demo scene, with an unmapped circular obstacle that the scan detects."""
    simulator = open_scene(DEMO_SCENE, TALL_CAMERA)
    grid = simulator.get_occupancy_grid(TALL_CAMERA.mount_height)
    cell_centers = grid.get_cell_centers(np.ones_like(grid.blocked)).reshape(*grid.blocked.shape, 2)
    blocked = grid.blocked | (np.linalg.norm(cell_centers - center, axis=2) < radius)
    simulator.get_occupancy_grid = lambda max_height: OccupancyGrid(blocked, grid.origin, grid.resolution)
    return SimulatedBase(simulator, 0)


def run_episode(navigator, base, goal_image, start=START, on_decision=lambda _: None, **robot_overrides):
    base.set_pose(start)
    return navigator.navigate_to_goal(
        goal_image, InProcessRobot(base, RobotSettings(**robot_overrides)), on_decision
    )


def assert_arrived(status, base, tolerance=0.3):
    assert status.state == State.ARRIVED, status
    assert base.pose.distance_to(GOAL) < tolerance
    assert base.pose.angle_to(GOAL) < np.radians(15)
    assert base.contact_count == 0


def test_agent_avoids_unmapped_obstacle(navigator, goal_image):
    base = make_base_with_obstacle(MIDPOINT, 0.3)
    assert_arrived(run_episode(navigator, base, goal_image), base)


def test_agent_stops_next_to_occupied_goal(navigator, goal_image):
    base = make_base_with_obstacle(np.array(GOAL[:2]), 0.1)
    assert_arrived(run_episode(navigator, base, goal_image), base, tolerance=0.5)


def test_agent_reports_stuck_early_when_large_obstacle_covers_goal(navigator, goal_image):
    base = make_base_with_obstacle(np.array(GOAL[:2]), 0.45)
    status = run_episode(navigator, base, goal_image)
    assert (status.error, base.contact_count) == (ErrorCode.STUCK, 0)
    assert status.steps < 100


def test_agent_arrives_without_scan(navigator, base, goal_image):
    assert_arrived(run_episode(navigator, base, goal_image, has_scan=False), base)


def test_agent_relocalizes_after_kidnapping(navigator, base, goal_image):
    def kidnap_robot(decision):
        if decision.status.steps == 4:
            odometry = base.odometry
            base.set_pose(Pose(1.0, 2.6, -1.0))
            base.odometry = odometry

    assert_arrived(run_episode(navigator, base, goal_image, on_decision=kidnap_robot), base)


def test_agent_reports_lost_without_translating_in_other_scene(navigator, goal_image):
    base = open_base("kitchen", TALL_CAMERA, 0)
    assert run_episode(navigator, base, goal_image, start=base.pose).error == ErrorCode.LOST
    assert base.distance_driven == 0


def test_agent_reports_not_found_for_goal_from_other_scene(navigator, base):
    other_base = open_base("bedroom", TALL_CAMERA, 0)
    status = run_episode(navigator, base, Picture(other_base.capture_image(other_base.pose)))
    assert (status.error, status.steps) == (ErrorCode.NOT_FOUND, 0)


def test_agent_rejects_perceptually_aliased_goal_on_arrival(navigator, base):
    other_base = open_base("living_room:22", TALL_CAMERA, 0)
    status = run_episode(
        navigator, base, Picture(other_base.capture_image(other_base.pose._replace(yaw=4.8)))
    )
    assert status.error == ErrorCode.NOT_FOUND
    assert "another room" in status.message


def test_agent_tolerates_one_mismatched_confirmation_frame(navigator, base, goal_image, monkeypatch):
    verdicts = [Verdict.DIFFERENT, Verdict.UNSURE, Verdict.SAME]
    monkeypatch.setattr(Place, "compare", lambda *_: verdicts.pop(0))
    assert_arrived(run_episode(navigator, base, goal_image), base)
    assert not verdicts


def test_agent_skips_verification_for_large_height_offset(navigator, base, monkeypatch):
    monkeypatch.setattr(Place, "compare", lambda *_: Verdict.DIFFERENT)
    elevated_image = Picture(base.capture_image(GOAL, replace(TALL_CAMERA, mount_height=1.8)), 60.0)
    assert_arrived(run_episode(navigator, base, elevated_image), base, tolerance=0.5)


def test_agent_does_not_arrive_with_occluded_camera(navigator, base, goal_image):
    class OccludedCameraRobot(InProcessRobot):
        def get_observation(self):
            observation = super().get_observation()
            black_frame = Picture(np.zeros((480, 640, 3), np.uint8), 60.0)
            return replace(observation, picture=black_frame) if base.distance_driven > 1 else observation

    base.set_pose(START)
    assert (
        navigator.navigate_to_goal(goal_image, OccludedCameraRobot(base, RobotSettings())).error
        == ErrorCode.LOST
    )


def test_agent_replans_when_shortest_path_is_blocked(navigator, goal_image):
    base = make_base_with_obstacle(np.array([2.6, 1.3]), 0.55)
    assert_arrived(run_episode(navigator, base, goal_image), base)
    assert base.distance_driven > START.distance_to(GOAL) + 0.2


def test_agent_plans_for_its_own_radius(base, goal_image):
    navigator = Navigator(make_policy(load_model("demo_robot"), ModelSettings(), RobotSettings(radius=0.3)))
    clearances = []

    def record_clearance(_):
        clearances.append(base.occupancy_grid.get_clearance(np.array(base.pose[:2])))

    status = run_episode(navigator, base, goal_image, on_decision=record_clearance, radius=0.3)
    assert_arrived(status, base, tolerance=0.45)
    assert min(clearances) > 0.3
