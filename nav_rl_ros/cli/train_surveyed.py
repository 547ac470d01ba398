"""`nav-rl train` for survey recordings."""

from pathlib import Path

from tqdm import tqdm

from nav_rl_ros.cli.survey_progress import track_survey_progress
from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.recording import Recording, read_recording
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.navigation.survey import Progress, Survey, SurveySettings
from nav_rl_ros.navigation.survey.saving import build_map_model
from nav_rl_ros.nodes.settings import TrainerOptions
from nav_rl_ros.nodes.surveyor import run_autonomous_survey
from nav_rl_ros.nodes.trainer import TrainerNode
from nav_rl_ros.storage.model import Model, load_model
from nav_rl_ros.storage.scene_set import Room

SURVEY_FILENAME = "survey.h5"
SUPPORTED_SETTINGS = {*TrainerOptions.model_fields, "seed", "device"}


def find_survey(rooms: list[Room]) -> Recording | None:
    """Return the survey recording that `rooms` refers to, or None if they are all lattice scenes."""
    paths = [Path(room.scene) for room in rooms if Path(room.scene).suffix.lower() == ".h5"]
    surveys = [recording for recording in map(read_recording, paths) if recording.transitions is None]
    if surveys and len(rooms) > 1:
        raise SettingsError(f"a survey must be trained on alone: expected one --scene, got {len(rooms)}")
    return surveys[0] if surveys else None


def collect_survey(node: TrainerNode, robot_settings: RobotSettings, output_directory: Path) -> Recording:
    """Survey the room over ROS topics, and save the recording in the model's `output_directory`."""
    check_survey_settings(node)
    survey = Survey(robot_settings, SurveySettings())

    def on_progress(progress: Progress) -> None:
        node.get_status_message = progress.__str__

    recording_path = output_directory / SURVEY_FILENAME
    with track_survey_progress(
        survey, recording_path, node.settings.overwrite, on_progress
    ) as report_progress:
        run_autonomous_survey(node, survey, report_progress)
    return read_recording(recording_path)


def check_survey_settings(node: TrainerNode) -> None:
    if unsupported_settings := set(node.settings.model_dump(exclude_defaults=True)) - SUPPORTED_SETTINGS:
        raise SettingsError(
            f"--{min(unsupported_settings).replace('_', '-')} is for lattice scenes, not for a survey"
        )


def train_on_survey(
    node: TrainerNode, recording: Recording, scene_name: str, output_directory: Path
) -> Model:
    """Build the map of a survey, and save it as a model. No network is trained."""
    check_survey_settings(node)
    node.get_status_message = lambda: f"building the map of {scene_name}"
    with tqdm(desc="map", total=100, unit="%") as bar:
        build_map_model(
            output_directory,
            recording,
            scene_name,
            node.settings.encoder_folder,
            lambda fraction: bar.update(round(100 * fraction) - bar.n),
        )
    return load_model(output_directory)
