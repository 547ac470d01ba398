"""The --robot option, and the ROS remapping arguments for that robot's topics and namespace."""

import click

from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.paths import expand_user, get_resource_path
from nav_rl_ros.core.robot_settings import DEFAULT_TOPICS, RobotSettings
from nav_rl_ros.core.settings import read_yaml


def load_robot_settings(name_or_path: str) -> RobotSettings:
    """Load a robot YAML by path or bundled name. An empty `name_or_path` returns the defaults."""
    if not name_or_path:
        return RobotSettings()
    path = expand_user(name_or_path)
    if (
        not path.is_file()
        and name_or_path.isidentifier()
        and get_resource_path(f"config/{name_or_path}.yaml").is_file()
    ):
        path = get_resource_path(f"config/{name_or_path}.yaml")
    values = read_yaml(path)
    try:
        return RobotSettings.from_values(values)
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from error


robot_option = click.option(
    "--robot",
    default="",
    metavar="FILE",
    callback=lambda _context, _option, name_or_path: load_robot_settings(name_or_path),
    help="Path of a robot YAML, or the name of a bundled one, such as turtlebot4.",
)


def get_robot_ros_args(robot_settings: RobotSettings) -> list[str]:
    """Return remapping rules to append after the user's ROS arguments; the first matching rule applies."""
    remappings = {
        default_topic: getattr(robot_settings, field_name)
        for field_name, default_topic in DEFAULT_TOPICS.items()
    }
    remappings[f"{DEFAULT_TOPICS['image_topic']}/compressed"] = f"{robot_settings.image_topic}/compressed"
    rules = [
        f"{default_topic}:={topic}" for default_topic, topic in remappings.items() if topic != default_topic
    ]
    if namespace := robot_settings.namespace.strip("/"):
        rules.append(f"__ns:=/{namespace}")
    return ["--ros-args", *(argument for rule in rules for argument in ("-r", rule))]
