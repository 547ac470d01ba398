import json
import math
from dataclasses import replace

import numpy as np
import pytest
from support import run_cli

from nav_rl_ros.cli.robot_protocol import _find_negative_room, _select_room_type
from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.status import ErrorCode, State, Status
from nav_rl_ros.evaluation.baselines import BaselineRunner, create_rotating_agent
from nav_rl_ros.evaluation.conditions import EvaluationJob
from nav_rl_ros.evaluation.episodes import LOW_CAMERA, EpisodeSampler
from nav_rl_ros.evaluation.metrics import compute_rate
from nav_rl_ros.evaluation.robot import EpisodeResult, PreparationStats, run_job
from nav_rl_ros.evaluation.robot_metrics import summarize_results
from nav_rl_ros.storage.model import load_model, save_model
from nav_rl_ros.storage.scene_set import Room, resolve_room
from sim_bridge.hardware.base import open_base

ARRIVED = Status(State.ARRIVED)


class StubRunner:
    """Ends each episode with the next (status, offset from the goal[, contact count[, seconds]])."""

    def __init__(self, *outcomes):
        self._outcomes = iter(outcomes)

    def prepare_model(self, start_pose, max_survey_minutes):
        self.start_pose, self.max_survey_minutes = start_pose, max_survey_minutes
        return PreparationStats(100, 1.0, survey_contact_count=1)

    def run_episode(self, episode):
        return self._create_result(episode, *next(self._outcomes))

    def _create_result(self, episode, status, offset, contact_count=0, duration=30.0):
        final_pose, path_length = episode.target.compose(offset), 2 * episode.geodesic_distance
        return EpisodeResult(status, final_pose, path_length, contact_count, duration)


def test_run_job_counts_only_declared_arrival_within_tolerance_as_success():
    runner = StubRunner(
        (ARRIVED, Pose(0.4)),
        (ARRIVED, Pose(0.6)),
        (ARRIVED, Pose(1.1)),
        (ARRIVED, Pose(yaw=math.radians(25))),
        (Status(State.FAILED, ErrorCode.STEP_LIMIT), Pose()),
    )
    stats, rows = run_job(
        runner, open_base, EvaluationJob(resolve_room("bedroom"), None, ["low_robot"], 5, 0)
    )
    metrics = summarize_results([stats], rows)
    assert [row["success"] for row in rows] == [True, False, False, False, False]
    assert (metrics["spl"], metrics["false_arrivals"], metrics["within_30_cm"]) == pytest.approx(
        (0.1, 0.2, 0)
    )
    assert metrics["endings"] == {"ARRIVED": 4, "STEP_LIMIT": 1}


def test_run_job_fails_episodes_with_contact_or_beyond_time_limit():
    runner = StubRunner(
        (ARRIVED, Pose(), 0, 20.0),
        (ARRIVED, Pose(), 0, 40.0),
        (ARRIVED, Pose(), 3),
        (ARRIVED, Pose(), 0, 601.0),
    )
    job, reported_rows = EvaluationJob(resolve_room("bedroom"), None, ["low_robot"], 4, 0, False, "laser"), []
    stats, rows = run_job(runner, open_base, job, reported_rows.append)
    metrics = summarize_results([stats], rows)
    assert reported_rows == rows
    assert 0 < runner.start_pose.pitch < math.radians(25)
    assert [row["success"] for row in rows] == [True, True, False, False]
    assert (metrics["false_arrivals"], metrics["contact_rate"], metrics["all_contacts"]) == (0, 0.25, 4)
    assert (metrics["mean_seconds"], metrics["mean_seconds_with_failures"]) == (30, 315)
    reference_seconds = (rows[0]["shortest"] + rows[1]["shortest"]) / 0.25 + 2 * math.pi
    assert metrics["time_ratio"] == pytest.approx(60 / reference_seconds)


def test_run_job_gives_absent_target_the_survey_time_limit_and_pools_conditions():
    not_found = Status(State.FAILED, ErrorCode.NOT_FOUND)
    runner = StubRunner((not_found, Pose(), 0, 700.0), (ARRIVED, Pose()), *[(ARRIVED, Pose(), 1)] * 2)
    job = EvaluationJob(resolve_room("bathroom"), resolve_room("bathroom:1"), ["elsewhere", "phone"], 2, 0)
    stats, rows = run_job(runner, open_base, job)
    metrics = summarize_results([stats], rows)
    assert rows[0]["time_limit"] == 60 * runner.max_survey_minutes > 900
    assert metrics["elsewhere"]["success"] == 0.5
    assert (metrics["all_false_arrivals"], metrics["all_contact_rate"]) == (0.25, 0.5)


def test_negative_room_of_apartment_is_house_and_room_type_is_validated():
    rooms = [Room(name=f"{kind}{index}", type=kind) for kind in ("apartment", "house") for index in (0, 1)]
    assert [_find_negative_room(room, rooms).name for room in rooms] == [
        "house0",
        "house1",
        "house1",
        "house0",
    ]
    assert _select_room_type(rooms, "house") == rooms[2:]
    with pytest.raises(SettingsError, match=r"--room-type=flat .* apartment, house"):
        _select_room_type(rooms, "flat")


def test_evaluate_command_names_room_of_error(tmp_path):
    (tmp_path / "scan.glb").touch()
    (tmp_path / "rooms.json").write_text('{"rooms": [{"name": "attic", "scene": "scan.glb"}]}')
    process = run_cli("evaluate", "--protocol=unseen", f"--rooms={tmp_path}/rooms.json")
    assert process.returncode != 0
    assert "room attic: " in process.stderr


def test_run_job_without_survey_counts_arrival_beyond_1_m_or_30_deg_as_false():
    runner = StubRunner((ARRIVED, Pose(0.9, yaw=0.5)), (ARRIVED, Pose(1.1)), (ARRIVED, Pose(yaw=0.55)))
    job = EvaluationJob(resolve_room("bedroom"), None, ["low_robot"], 3, 0, is_surveyed=False)
    rows = run_job(runner, open_base, job)[1]
    assert [(row["success"], row["false_arrival"]) for row in rows] == [(True, False), *[(False, True)] * 2]


def test_evaluate_command_rejects_elsewhere_condition_with_one_room_before_survey(tmp_path):
    scene_path = tmp_path / "scan.glb"
    scene_path.touch()
    process = run_cli("evaluate", "--protocol", "robot", "--scene", scene_path, "--condition", "elsewhere")
    assert "requires two rooms" in process.stderr


def test_baseline_runner_stops_only_at_goal_pose():
    base = open_base("bathroom", LOW_CAMERA, 0)
    episode = EpisodeSampler(base, np.random.default_rng(0)).sample_episode()
    runner = BaselineRunner(base, create_rotating_agent, 0, 0)
    assert runner.run_episode(episode).status.error == ErrorCode.STEP_LIMIT
    rotation_episode = episode._replace(target=episode.start.compose(Pose(yaw=math.radians(170))))
    # Compare through vars(), because one field is NaN.
    assert vars(runner.run_episode(rotation_episode).status) == vars(Status(State.ARRIVED, steps=10))


def test_episode_sampler_satisfies_distance_clearance_and_fov_limits():
    base = open_base("bedroom", LOW_CAMERA, 0)
    sampler = EpisodeSampler(base, np.random.default_rng(0))
    for episode in (sampler.sample_episode(use_phone_camera=True) for _ in range(10)):
        assert 1.5 <= episode.start.distance_to(episode.target) <= episode.geodesic_distance + 0.05 < math.inf
        assert (
            base.occupancy_grid.get_clearance(np.array([episode.start[:2], episode.target[:2]])).min() >= 0.25
        )
        assert 50 <= episode.goal_image.vertical_fov_deg <= 70


def test_compute_rate_returns_wilson_interval():
    assert compute_rate("x", [True] * 95 + [False] * 5)["x_interval"] == pytest.approx(
        [0.8882, 0.9785], abs=1e-4
    )


def test_evaluate_command_requires_scene_for_model_of_another_survey(tmp_path):
    model = load_model("demo_robot")
    save_model(tmp_path, replace(model, config=model.config.model_copy(update={"scenes": ["office"]})))
    process = run_cli("evaluate", "--protocol=robot", f"--model={tmp_path}", "--episodes=1")
    assert process.returncode != 0
    assert f"--scene or --rooms is required: {tmp_path} was trained in office" in process.stderr


@pytest.mark.parametrize(
    "protocol_options",
    [["--protocol=robot", "--model=demo_robot"], ["--protocol=unseen", "--scene=bathroom"]],
)
def test_ros_runner_matches_in_process_runner(protocol_options):
    arguments = ["evaluate", *protocol_options, "--condition=phone", "--episodes=1", "--json"]
    processes = [run_cli(*arguments), run_cli(*arguments, "--over-topics")]
    assert [process.returncode for process in processes] == [0, 0], processes[-1].stderr
    in_process_metrics, ros_metrics = (json.loads(process.stdout) for process in processes)
    assert (in_process_metrics["success"], ros_metrics["success"], ros_metrics["all_contacts"]) == (1, 1, 0)
    assert "1/1" in processes[0].stderr and "success 100%" in processes[0].stderr
    assert (
        ros_metrics["targets"][0]["camera_pitch_deg"] == in_process_metrics["targets"][0]["camera_pitch_deg"]
    )
    assert ros_metrics["mean_distance"] == pytest.approx(
        in_process_metrics["mean_distance"], rel=0.15, abs=0.5
    )
