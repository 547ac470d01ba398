"""A survey: the planner agent with coverage as its task, or the mapper alone while a person drives."""

import logging
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.observation import Robot
from nav_rl_ros.core.recording import Recording
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import ErrorCode, NavigationFailure, State
from nav_rl_ros.mapping.keyframes import KeyframeBuffer
from nav_rl_ros.mapping.mapper import Mapper
from nav_rl_ros.navigation.coverage_task import CoverageTask
from nav_rl_ros.navigation.navigator import Decision, run_episode
from nav_rl_ros.navigation.planner_agent import PlannerAgent
from nav_rl_ros.navigation.settings import SURVEY_PLANNER_SETTINGS
from nav_rl_ros.navigation.survey.settings import SurveySettings
from nav_rl_ros.planning.motion_primitives import MOTIONS


class Progress(NamedTuple):
    frame_count: int
    elapsed_seconds: float
    coverage: float | None  # of the reachable space known so far; None while a person drives
    fault: str = ""

    def __str__(self) -> str:
        coverage = "" if self.coverage is None else f", {self.coverage:.0%} of the known free space"
        fault = f"; not recording: {self.fault}" if self.fault else ""
        return f"{self.frame_count} frames in {self.elapsed_seconds / 60:.1f} min{coverage}{fault}"


class Survey:
    """Either call `explore`, or pass observations to `mapper.update`. The keyframes survive any failure."""

    def __init__(self, robot_settings: RobotSettings, settings: SurveySettings) -> None:
        self.robot_settings, self.settings = robot_settings, settings
        coverage_settings = replace(SURVEY_PLANNER_SETTINGS.coverage, spacing=settings.spacing)
        self._planner_settings = replace(SURVEY_PLANNER_SETTINGS, coverage=coverage_settings)
        self._keyframes = KeyframeBuffer(robot_settings, self._planner_settings.keyframes)
        self.mapper = Mapper(
            robot_settings.radius,
            self._planner_settings.mapper,
            settings.max_radius,
            uses_external_pose=bool(settings.pose_topic),
            keyframes=self._keyframes,
        )

    @property
    def frame_count(self) -> int:
        return len(self._keyframes)

    def explore(self, robot: Robot, on_progress: Callable[[Progress], None] = lambda _: None) -> bool:
        """Drive `robot`. Return True at full coverage and False at the time limit, or raise NavError."""
        task, start_times = CoverageTask(self._keyframes, self._planner_settings), list[float]()

        def report_progress() -> float:
            start_times[:] = start_times or [robot.get_time()]  # the clock is valid after the first frame
            elapsed_seconds = robot.get_time() - start_times[0]
            on_progress(Progress(self.frame_count, elapsed_seconds, task.coverage))
            return elapsed_seconds

        def check_time_limit(_: Decision) -> None:
            if report_progress() >= self.settings.max_minutes * 60:
                raise NavigationFailure(ErrorCode.STEP_LIMIT, "the survey reached max_minutes")

        agent = PlannerAgent(task, self.mapper, self._planner_settings)
        status = run_episode(lambda: agent, MOTIONS, sys.maxsize, robot, check_time_limit)
        if status.state == State.FAILED and status.error != ErrorCode.STEP_LIMIT:
            raise NavigationFailure(status.error, status.message)
        report_progress()
        return status.state == State.ARRIVED

    def build_recording(self) -> Recording:
        if not self.frame_count:
            raise NavError("the survey has recorded no frames")
        return self._keyframes.to_recording(self.mapper.grid_mapper, not self.mapper.uses_external_pose)


def survey_room(
    robot: Robot,
    robot_settings: RobotSettings,
    settings: SurveySettings,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> Recording:
    """Explore, and return the recording so far even if the robot fails."""
    survey = Survey(robot_settings, settings)
    try:
        survey.explore(robot, on_progress)
    except NavError as error:
        if not survey.frame_count:
            raise
        logging.getLogger(__name__).warning("The survey ended early: %s", error)
    return survey.build_recording()
