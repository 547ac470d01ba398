"""Launch the trainer node, which starts its own simulators, and shut down when it exits."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, Shutdown

from nav_rl_ros.cli.launch_utils import (
    BATCH_NODE_KWARGS,
    SIMULATOR_OPTIONS,
    create_node_action,
    declare_optional_arguments,
)

TRAIN_OPTIONS = {
    "scene": "A built-in room, a .glb, an .h5 recording or survey, or thor:FloorPlan1.",
    "rooms": "A scene set's JSON file, as an alternative to scene.",
    "split": "The split of the scene set to use.",
    "overwrite": "If true, train from scratch and replace any existing model or checkpoint.",
    "config": "A YAML file of nav-rl train settings. Launch arguments override it.",
    "preset": "A named set of settings, such as zhu2017.",
    "algo": "The learning algorithm, such as a3c or dqn.",
    "guidance": "If off, learn from the reward only.",
    "network": "A built-in network, or a custom one as module:Class.",
    "simulators": "Number of parallel simulators.",
    "frames": "Number of training frames.",
    "seed": "Random seed for the network, the start poses and the goals.",
    "device": "The torch device.",
}
COMMON_OPTIONS = ("robot", "encoder_folder", *SIMULATOR_OPTIONS)


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("out", description="Model directory to write or resume from."),
            *declare_optional_arguments("namespace", *COMMON_OPTIONS, **TRAIN_OPTIONS),
            create_node_action(
                "trainer", ["out", *TRAIN_OPTIONS, *COMMON_OPTIONS], on_exit=Shutdown(), **BATCH_NODE_KWARGS
            ),
        ]
    )
