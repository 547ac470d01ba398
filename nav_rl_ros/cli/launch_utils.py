"""Launch file helpers. `ros2 launch` may use an interpreter without this project's dependencies."""

from collections.abc import Iterable
from typing import Any

from launch.actions import DeclareLaunchArgument, GroupAction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration, NotEqualsSubstitution
from launch_ros.actions import Node, PushRosNamespace

ARGUMENT_DESCRIPTIONS = {
    "namespace": "ROS namespace of the nodes. Overrides the namespace in the robot YAML.",
    "robot": "Path of a robot YAML, or the name of a bundled one, such as turtlebot4.",
    "model": "Model directory, or the name of a bundled model. Empty: planner, which needs no survey.",
    "map": "Map file from `nav-rl map build`, in which the robot and its goals are localized.",
    "network": "Custom network, as module:Class, that the model is allowed to import.",
    "encoder_folder": "Directory with the encoder weights, for offline machines.",
    "encoder_precision": "int8 or float32, for a lattice model. Empty: the precision used in training.",
    "targets_dir": "Directory of saved targets.",
    "max_steps": "Maximum number of motions per goal.",
    "search_radius": "Search radius with no map, in meters.",
    "autostart": "false waits for a lifecycle manager.",
    "width": "Simulated image width, in pixels.",
    "height": "Simulated image height, in pixels.",
    "vertical_fov_deg": "Vertical field of view of the simulated camera, in degrees.",
    "camera_height": "Height of the simulated camera, in meters.",
    "thor_platform": "THOR rendering platform: auto, cloud (Vulkan) or linux (an X display).",
    "thor_gpu": "GPU on which THOR renders.",
    "thor_display": "X display for THOR, such as :0.",
    "thor_executable": "Path of a local THOR build, used instead of the download.",
}
POLICY_OPTIONS = (
    "model",
    "map",
    "network",
    "encoder_folder",
    "encoder_precision",
    "targets_dir",
    "max_steps",
    "search_radius",
    "autostart",
)
SIMULATOR_OPTIONS = (
    *("width", "height", "vertical_fov_deg", "camera_height"),
    *("thor_platform", "thor_gpu", "thor_display", "thor_executable"),
)
# Node arguments for a long-running batch job that exits on completion.
BATCH_NODE_KWARGS: dict[str, Any] = {
    # Launch output is line-buffered, and tqdm writes newlines only at a position greater than 0.
    "additional_env": {"TQDM_POSITION": "1", "TQDM_MININTERVAL": "2", "PYTHONUNBUFFERED": "1"},
    # Saving after SIGINT can exceed the 10 s that launch allows by default.
    "sigterm_timeout": "120",
}


def declare_optional_arguments(*shared_names: str, **extra_descriptions: str) -> list[DeclareLaunchArgument]:
    """Declare launch arguments that default to "", for which nav-rl applies its own defaults.

    `shared_names` are keys of ARGUMENT_DESCRIPTIONS; `extra_descriptions` maps other names to descriptions.
    """
    descriptions = extra_descriptions | {name: ARGUMENT_DESCRIPTIONS[name] for name in shared_names}
    return [
        DeclareLaunchArgument(name, default_value="", description=description)
        for name, description in descriptions.items()
    ]


def declare_boolean_argument(name: str, default: str, description: str) -> DeclareLaunchArgument:
    return DeclareLaunchArgument(
        name, default_value=default, description=description, choices=["true", "false", "True", "False"]
    )


def declare_use_sim_time() -> DeclareLaunchArgument:
    return declare_boolean_argument("use_sim_time", "false", "Use /clock, for a simulated robot.")


def create_node_action(
    executable: str,
    option_names: Iterable[str],
    use_sim_time: bool = False,
    condition_argument: str = "",
    **node_kwargs: Any,
) -> GroupAction:
    """Create a node that receives each launch argument in `option_names` as --name=VALUE.

    If `condition_argument` names a boolean launch argument, the node starts only when that is true.
    """
    namespace = LaunchConfiguration("namespace")
    return GroupAction(
        [
            # Node(namespace="") selects the root namespace, which would override the robot YAML.
            PushRosNamespace(namespace, condition=IfCondition(NotEqualsSubstitution(namespace, ""))),
            Node(
                package="nav_rl_ros",
                executable=executable,
                arguments=[
                    [f"--{name.replace('_', '-')}=", LaunchConfiguration(name)] for name in option_names
                ],
                parameters=[{"use_sim_time": LaunchConfiguration("use_sim_time")}] if use_sim_time else None,
                output="screen",
                **node_kwargs,
            ),
        ],
        condition=IfCondition(LaunchConfiguration(condition_argument)) if condition_argument else None,
    )
