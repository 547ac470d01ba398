"""The robot and unseen protocols: image-goal navigation from random poses, with and without a survey."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import ErrorCode, State, Status
from nav_rl_ros.evaluation.conditions import CONDITIONS, SURVEY_STREAM, ConditionSampler, EvaluationJob
from nav_rl_ros.evaluation.episodes import BaseFactory, Episode, EpisodeSampler, GroundTruthBase
from nav_rl_ros.evaluation.in_process_robot import DecisionTimes, InProcessRobot

FALSE_ARRIVAL_DISTANCE = 1.0  # meters
BASE_SURVEY_MINUTES = 15  # The time limit adds one minute per square meter of free space.
# Simulated seconds for each stage of an in-process agent, by (has_map, has_scan). Each figure is an upper
# bound of the stage's CPU time. On a map without a scan, each frame is localized visually.
DECISION_TIMES = {
    (False, True): DecisionTimes(goal_preparation=0.2, decision=0.1, frame=0.1),
    (False, False): DecisionTimes(goal_preparation=0.2, decision=0.1, frame=0.1),
    (True, True): DecisionTimes(goal_preparation=2.0, decision=0.1, frame=0.1),
    (True, False): DecisionTimes(goal_preparation=2.0, decision=0.1, frame=1.0),
}


class Tolerance(NamedTuple):
    distance: float  # meters
    angle_deg: float

    def is_satisfied(self, pose: Pose, goal_pose: Pose) -> bool:
        return (
            pose.distance_to(goal_pose) <= self.distance
            and math.degrees(pose.angle_to(goal_pose)) <= self.angle_deg
        )


TIGHT_TOLERANCE, LOOSE_TOLERANCE = Tolerance(0.5, 20), Tolerance(1.0, 30)


class EpisodeResult(NamedTuple):
    status: Status
    final_pose: Pose
    path_length: float  # meters
    contact_count: int
    duration: float  # simulated seconds from the target to the final status


class PreparationStats(NamedTuple):
    """The cost of surveying and training for one room. The survey fields are 0 for an existing model."""

    training_frames: int
    training_seconds: float
    survey_minutes: float = 0.0
    survey_contact_count: int = 0


class EpisodeRunner(Protocol):
    """Runs episodes for one robot in one room, in process or over ROS topics."""

    def prepare_model(self, start_pose: Pose, max_survey_minutes: float) -> PreparationStats:
        """Survey from `start_pose` for at most `max_survey_minutes`, unless the model exists.

        `start_pose.pitch` is the camera pitch during the survey.
        """

    def run_episode(self, episode: Episode) -> EpisodeResult: ...


def run_in_process_episode(
    base: GroundTruthBase,
    robot_settings: RobotSettings,
    episode: Episode,
    navigate: Callable[[InProcessRobot], Status],
    has_map: bool = False,
) -> EpisodeResult:
    """Put `base` at the start of `episode`, and measure `navigate` under the episode's time limit."""
    base.set_pose(episode.start, episode.camera_pitch, episode.lighting)
    start_time, decision_times = base.time, DECISION_TIMES[has_map, base.has_scan]
    status = navigate(InProcessRobot(base, robot_settings, decision_times, episode.time_limit))
    return EpisodeResult(status, base.pose, base.distance_driven, base.contact_count, base.time - start_time)


def run_job(
    runner: EpisodeRunner,
    open_base: BaseFactory,
    job: EvaluationJob,
    on_episode: Callable[[dict[str, Any]], None] = lambda _: None,
) -> tuple[PreparationStats, list[dict[str, Any]]]:
    """Return the preparation statistics and one result row per episode. `on_episode` receives each row."""
    base = open_base(job.room.scene, job.camera, job.seed, "ideal")
    free_area = np.count_nonzero(~base.occupancy_grid.blocked) * base.occupancy_grid.resolution**2
    max_survey_minutes = float(BASE_SURVEY_MINUTES + free_area)
    rng = np.random.default_rng([job.seed, SURVEY_STREAM])
    start_pose = EpisodeSampler(base, rng).sample_pose()._replace(pitch=job.sample_camera_pitch(rng))
    preparation_stats = runner.prepare_model(start_pose, max_survey_minutes)
    sampler, rows = ConditionSampler(open_base, job), []
    for name in job.runnable_conditions:
        for episode in sampler.sample_episodes(CONDITIONS[name]):
            if CONDITIONS[name].use_negative_room:
                episode = episode._replace(time_limit=60 * max_survey_minutes)
            rows.append(_build_episode_row(job, name, episode, runner.run_episode(episode)))
            on_episode(rows[-1])
    return preparation_stats, rows


def _build_episode_row(
    job: EvaluationJob, condition_name: str, episode: Episode, result: EpisodeResult
) -> dict[str, Any]:
    room, condition, status = job.room, CONDITIONS[condition_name], result.status
    position_error = result.final_pose.distance_to(episode.target)
    heading_error = result.final_pose.angle_to(episode.target)
    if result.duration > episode.time_limit:  # Runners check the limit only at intervals.
        status = Status(State.FAILED, ErrorCode.STEP_LIMIT, steps=status.steps)
    arrived = status.state == State.ARRIVED
    tolerance = TIGHT_TOLERANCE if job.is_surveyed and condition.photo == "robot" else LOOSE_TOLERANCE
    is_at_goal = tolerance.is_satisfied(result.final_pose, episode.target)
    is_wrong_pose = position_error > FALSE_ARRIVAL_DISTANCE if job.is_surveyed else not is_at_goal
    is_expected_ending = (
        status.error == ErrorCode.NOT_FOUND if condition.use_negative_room else arrived and is_at_goal
    )
    return {
        "room": room.name,
        "type": room.type,
        "condition": condition_name,
        "start": list(episode.start[:3]),
        "target": list(episode.target[:3]),
        "camera_pitch_deg": math.degrees(episode.camera_pitch),
        "ending": (status.error or status.state).name,
        "success": is_expected_ending and not result.contact_count,
        "false_arrival": arrived and (condition.use_negative_room or is_wrong_pose),
        "gap": position_error,
        "angle_deg": math.degrees(heading_error),
        "steps": status.steps,
        "seconds": result.duration,
        "time_limit": episode.time_limit,
        "distance": result.path_length,
        "shortest": episode.geodesic_distance,
        "contacts": result.contact_count,
    }
