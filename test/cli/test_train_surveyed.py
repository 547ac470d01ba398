import pytest
from process_harness import CliProcess

from nav_rl_ros.core.recording import write_recording
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.evaluation.episodes import LOW_CAMERA
from nav_rl_ros.evaluation.in_process_robot import InProcessRobot
from nav_rl_ros.navigation.survey import SurveySettings, survey_room
from sim_bridge.hardware.base import open_base


@pytest.fixture(scope="module")
def survey_path(tmp_path_factory):
    path, robot_settings = tmp_path_factory.mktemp("survey") / "bath.h5", RobotSettings(camera_height=0.25)
    base = open_base("bathroom", LOW_CAMERA, 0)
    write_recording(path, survey_room(InProcessRobot(base, robot_settings), robot_settings, SurveySettings()))
    return path


def test_model_trained_on_survey_reaches_goal_images(survey_path, tmp_path):
    with CliProcess("train", "--scene", survey_path, "--out", tmp_path) as training:
        assert training.wait_for_exit() == 0, training.output
    evaluate_args = ("--protocol=robot", "--scene=bathroom", f"--model={tmp_path}", "--episodes=5", "--json")
    with CliProcess("evaluate", *evaluate_args) as evaluation:
        metrics = evaluation.read_json_output()
    assert (metrics["condition"], metrics["success"], metrics["all_contacts"]) == ("low_robot", 1, 0)
    assert metrics["spl"] > 0.75


@pytest.mark.parametrize(
    ("option", "expected_error"),
    [("--algo=dqn", "--algo is for lattice scenes"), ("--scene=kitchen", "trained on alone")],
)
def test_train_rejects_options_incompatible_with_survey(survey_path, tmp_path, option, expected_error):
    with CliProcess("train", "--scene", survey_path, "--out", tmp_path, option) as process:
        assert process.wait_for_exit() == 1
        assert expected_error in process.output
