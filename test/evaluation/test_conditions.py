import math
from functools import cache

import numpy as np
import pytest

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import State, Status
from nav_rl_ros.evaluation.conditions import CONDITIONS, ConditionSampler, EvaluationJob
from nav_rl_ros.evaluation.episodes import LOW_CAMERA, TALL_CAMERA, EpisodeSampler
from nav_rl_ros.evaluation.robot import run_in_process_episode
from nav_rl_ros.storage.scene_set import resolve_room
from sim_bridge.hardware.base import open_base

SCENE, SEED, EPISODE_COUNT = "bathroom", 7, 3


@cache
def create_sampler(sensors, camera_condition="own_camera"):
    job = EvaluationJob(resolve_room(SCENE), None, [camera_condition], EPISODE_COUNT, SEED, sensors=sensors)
    return ConditionSampler(open_base, job)


def sample_episodes(name, sensors="laser", camera_condition="own_camera"):
    return list(create_sampler(sensors, camera_condition).sample_episodes(CONDITIONS[name]))


def compute_correlation(first_image, second_image):
    return np.corrcoef(first_image[..., 1].ravel(), second_image[..., 1].ravel())[0, 1]


def test_ideal_sensors_keep_released_seed_and_laser_changes_only_pitch():
    released_seed = SEED * 6 + 4
    sampler = EpisodeSampler(
        open_base(SCENE, LOW_CAMERA, released_seed), np.random.default_rng(released_seed)
    )
    episodes = (sample_episodes("low_robot", sensors, "low_robot") for sensors in ("ideal", "laser"))
    for ideal, laser in zip(*episodes, strict=True):
        expected = sampler.sample_episode()
        assert ideal[:3] == laser[:3] == expected[:3]
        assert np.array_equal(ideal.goal_image.image, expected.goal_image.image)
        assert ideal.camera_pitch == 0 < laser.camera_pitch < math.radians(25)
        assert laser.goal_image.mount is None
        pitched_image = open_base(SCENE, LOW_CAMERA, 0).capture_image(
            laser.target._replace(pitch=laser.camera_pitch)
        )
        assert compute_correlation(laser.goal_image.image, pitched_image) > 0.97


def test_hard_photo_conditions_vary_the_own_camera_episodes():
    reference, night, tilted, portrait, dim = (
        sample_episodes(name)[0] for name in ("own_camera", "night", "tilted", "portrait", "dim_frames")
    )
    assert {(*episode[:3], episode.camera_pitch) for episode in (night, tilted, portrait, dim)} == {
        (*reference[:3], reference.camera_pitch)
    }
    assert night.goal_image.image.mean() < 0.7 * reference.goal_image.image.mean()
    assert portrait.goal_image.image.shape == (640, 480, 3)
    assert portrait.goal_image.vertical_fov_deg > 63
    assert (reference.lighting, dim.lighting) == ("normal", "dim")


def test_tilted_photo_is_pitched_20_degrees_down(monkeypatch):
    sample_episodes("own_camera")  # caches the level episodes
    pitches = []
    base_type = type(open_base(SCENE, TALL_CAMERA, 0))
    monkeypatch.setattr(base_type, "capture_image", lambda _, pose, *arguments: pitches.append(pose.pitch))
    sample_episodes("tilted")
    assert pitches == pytest.approx([math.radians(20)] * EPISODE_COUNT)


def test_close_up_is_45_cm_from_surface():
    base = open_base(SCENE, Camera(32, 32, 10.0, 1.0), 0, "depth")
    for episode in sample_episodes("close_up"):
        base.set_pose(episode.target)
        assert np.nanmedian(base.capture_depth_deferred()()) == pytest.approx(0.45, abs=0.05)
        assert episode.start.distance_to(episode.target) >= 1.5


@pytest.mark.parametrize(
    ("sensors", "has_map", "expected_seconds"),
    [("laser", False, 0.4), ("laser", True, 2.2), ("camera", True, 3.1)],
)
def test_in_process_episode_applies_pitch_and_decision_times(sensors, has_map, expected_seconds):
    episode = sample_episodes("low_robot", "laser", "low_robot")[0]

    def navigate(robot):
        picture = robot.get_observation().picture
        assert picture.image.size and picture.mount.pitch == episode.camera_pitch
        return Status(State.ARRIVED)

    base = open_base(SCENE, LOW_CAMERA, 0, sensors)
    result = run_in_process_episode(base, RobotSettings(), episode, navigate, has_map)
    assert result.duration == pytest.approx(expected_seconds)
    assert result.final_pose == Pose(*episode.start[:3])
