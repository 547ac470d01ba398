"""Launch the base driver and the surveyor, and shut down when the surveyor exits."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, Shutdown

from nav_rl_ros.cli.launch_utils import (
    BATCH_NODE_KWARGS,
    create_node_action,
    declare_boolean_argument,
    declare_optional_arguments,
    declare_use_sim_time,
)

SURVEY_OPTIONS = {
    "overwrite": "If true, replace an existing recording and its coverage image.",
    "manual": "If true, send no motion commands, and record during teleoperation until Ctrl-C.",
    "max_radius": "Maximum distance from the start pose, in meters.",
    "max_minutes": "Maximum duration of the survey, in minutes.",
    "spacing": "Distance in meters between the viewpoints at which the robot captures a full rotation.",
    "pose_topic": "A SLAM pose topic to use instead of scan matching.",
}


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("out", description="Output path of the recording, such as ROOM.h5."),
            *declare_optional_arguments("robot", "namespace", **SURVEY_OPTIONS),
            declare_boolean_argument(
                "driver", "true", "Start the base driver. Set to false if it is already running on the robot."
            ),
            declare_use_sim_time(),
            create_node_action("base_driver", ["robot"], use_sim_time=True, condition_argument="driver"),
            create_node_action(
                "surveyor",
                ["out", "robot", *SURVEY_OPTIONS],
                use_sim_time=True,
                on_exit=Shutdown(),
                **BATCH_NODE_KWARGS,
            ),
        ]
    )
