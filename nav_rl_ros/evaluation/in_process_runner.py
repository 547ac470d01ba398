"""Runs episodes in process, with the same navigator and controller as the ROS nodes."""

from functools import partial
from pathlib import Path

from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import read_recording, write_recording
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.evaluation.episodes import Episode, GroundTruthBase
from nav_rl_ros.evaluation.in_process_robot import InProcessRobot
from nav_rl_ros.evaluation.robot import EpisodeResult, PreparationStats, run_in_process_episode
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.navigation.navigator import Navigator
from nav_rl_ros.navigation.survey import SurveySettings, survey_room
from nav_rl_ros.navigation.survey.saving import build_map_model
from nav_rl_ros.storage.model import CONFIG_FILENAME, load_model


class InProcessRunner:
    """Implements EpisodeRunner. Surveys and builds a map if `model_settings.model` has no model."""

    def __init__(self, base: GroundTruthBase, model_settings: ModelSettings) -> None:
        self._base, self._model_settings = base, model_settings
        self._robot_settings = RobotSettings(camera_height=base.camera.mount_height, has_scan=base.has_scan)

    def prepare_model(self, start_pose: Pose, max_survey_minutes: float) -> PreparationStats:
        base, model_directory, survey_stats = self._base, Path(self._model_settings.model), (0.0, 0)
        if not (model_directory / CONFIG_FILENAME).exists():
            if not (recording_path := model_directory.with_name(f"{model_directory.name}.h5")).exists():
                base.set_pose(start_pose, start_pose.pitch)
                survey_settings = SurveySettings(max_minutes=max_survey_minutes)
                robot = InProcessRobot(base, self._robot_settings)
                write_recording(recording_path, survey_room(robot, self._robot_settings, survey_settings))
                survey_stats = (base.time / 60, base.contact_count)
            recording, encoder_folder = read_recording(recording_path), self._model_settings.encoder_folder
            build_map_model(model_directory, recording, model_directory.name, encoder_folder)
        model = load_model(model_directory)
        self._has_map = bool(model.map or self._model_settings.map)
        self._navigator = Navigator(make_policy(model, self._model_settings, self._robot_settings))
        return PreparationStats(model.config.training_frames, model.config.training_seconds, *survey_stats)

    def run_episode(self, episode: Episode) -> EpisodeResult:
        navigate = partial(self._navigator.navigate_to_goal, episode.goal_image)
        return run_in_process_episode(self._base, self._robot_settings, episode, navigate, self._has_map)
