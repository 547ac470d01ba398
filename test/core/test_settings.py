import pytest

from nav_rl_ros.cli.robot import load_robot_settings
from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.nodes.settings import TrainerSettings


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mine.yaml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_robot_yaml_accepts_encodings_and_value_formats(path, encoding):
    lines = "# größer\nradius: 25e-2\nhas_scan: no\nscan_mount: 0.1, 0, 90\n"
    path.write_text(lines, encoding=encoding, newline="\r\n")
    robot = load_robot_settings(str(path))
    assert (robot.radius, robot.has_scan, robot.scan_mount) == (0.25, False, (0.1, 0, 90))


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("", "it is empty"),
        ("raduis: 0.3", "raduis: no such setting"),
        ("radius: 30", "radius: .*less than or equal to 1"),
        ("radius: 0,3", "radius: .*valid number"),
        ("radius: .nan", "radius: .*finite"),
        ("max_speed: on", "max_speed: .*valid number"),
        ("max_speed: 0.1\nradius: 0.3\nmax_speed: 0.5", "max_speed is given more than once"),
        ("namespace: 2024-13-45", "month"),
        ("- radius: 0.3", "name: value"),
        ("1: 2", "name: value"),
        ("radius: !!python/name:math.e", "constructor"),
        pytest.param("#" * 2 * 10**6, "larger than 1 MB", id="oversized"),
    ],
)
def test_robot_yaml_errors_include_filename(path, text, expected_error):
    path.write_text(text)
    with pytest.raises(SettingsError, match=rf"mine\.yaml.*{expected_error}"):
        load_robot_settings(str(path))


def test_settings_keep_unquoted_off_as_string_in_string_field(path):
    path.write_text("<<: {seed: 1}\nseed: 2\nguidance: off\nin_process: on")
    settings = TrainerSettings.from_values({"config": str(path)})
    assert (settings.seed, settings.guidance, settings.in_process) == (2, "off", True)
