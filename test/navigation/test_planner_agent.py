import numpy as np
import pytest

from nav_rl_ros.core.camera import Camera, Picture
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import ErrorCode, State
from nav_rl_ros.evaluation.episodes import LOW_CAMERA, EpisodeSampler
from nav_rl_ros.evaluation.in_process_robot import InProcessRobot
from nav_rl_ros.evaluation.lock_step_robot import LockStepRobot
from nav_rl_ros.evaluation.robot import LOOSE_TOLERANCE
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.navigation.navigator import Navigator
from nav_rl_ros.storage.model import load_model
from sim_bridge.backends import open_scene
from sim_bridge.hardware.base import open_base

CAMERA = Camera(384, 288, 60.0, 1.0)


def make_navigator(**overrides):
    settings = ModelSettings(**overrides)
    return Navigator(make_policy(load_model(settings.model), settings, RobotSettings()))


def run_episode(navigator, base, episode, on_decision=lambda _: None):
    base.set_pose(episode.start)
    return navigator.navigate_to_goal(episode.goal_image, InProcessRobot(base, RobotSettings()), on_decision)


def make_base_and_sampler(scene, camera=CAMERA):
    base = open_base(scene, camera, 0)
    return base, EpisodeSampler(base, np.random.default_rng(0))


@pytest.mark.parametrize(("scene", "camera"), [("kitchen:5", CAMERA), ("bedroom:5", LOW_CAMERA)])
def test_planner_agent_reaches_goals_in_unseen_scene(scene, camera):
    assert scene not in load_model(ModelSettings().model).config.scenes
    navigator, (base, sampler) = make_navigator(), make_base_and_sampler(scene, camera)
    for episode in (sampler.sample_episode() for _ in range(3)):
        assert run_episode(navigator, base, episode).state == State.ARRIVED
        assert LOOSE_TOLERANCE.is_satisfied(base.pose, episode.target)
        assert base.contact_count == 0


def test_planner_agent_reports_not_found_for_goal_from_other_scene():
    base, sampler = make_base_and_sampler("bathroom:5")
    episode = sampler.sample_episode()._replace(
        goal_image=make_base_and_sampler("kitchen:5")[1].sample_episode().goal_image
    )
    status = run_episode(make_navigator(), base, episode)
    assert (status.error, base.contact_count) == (ErrorCode.NOT_FOUND, 0)
    assert status.steps < 200  # the search is exhausted before max_steps


def test_planner_agent_rejects_blank_goal_image_before_moving():
    status = make_navigator().navigate_to_goal(Picture(np.full((480, 640, 3), 90, np.uint8)), robot=None)
    assert (status.error, status.steps) == (ErrorCode.NOT_FOUND, 0)


def test_planner_agent_stays_within_search_radius():
    base, sampler = make_base_and_sampler("kitchen:5")
    episode = next(e for e in iter(sampler.sample_episode, None) if e.start.distance_to(e.target) > 3)

    def measure_max_distance(**overrides):
        distances, navigator = [], Navigator(make_navigator(**overrides).policy, max_steps=40)
        run_episode(
            navigator, base, episode, lambda _: distances.append(base.pose.distance_to(episode.start))
        )
        return max(distances)

    assert 0.5 < measure_max_distance(search_radius=2.0) < 2.05 < measure_max_distance()


def test_planner_agent_navigates_lock_step_simulator_without_scan():
    simulator, navigator = open_scene("living_room", Camera()), make_navigator()
    for seed in range(3):
        target = simulator.lattice.sample_pose(seed)
        simulator.set_pose(simulator.lattice.sample_pose(100 + seed))
        status = navigator.navigate_to_goal(Picture(simulator.render(target)), LockStepRobot(simulator))
        assert status.state == State.ARRIVED
        assert LOOSE_TOLERANCE.is_satisfied(simulator.pose, target)
