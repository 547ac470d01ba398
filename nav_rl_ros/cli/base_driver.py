"""nav-rl base-driver"""

from contextlib import ExitStack
from typing import Any

import click

from nav_rl_ros.cli.options import add_settings_options, get_overrides
from nav_rl_ros.cli.robot import get_robot_ros_args, robot_option
from nav_rl_ros.core.robot_settings import BaseDriverSettings, RobotSettings


@click.command()
@robot_option
@add_settings_options(
    BaseDriverSettings,
    "has_scan",
    "scan_mount",
    "cmd_vel_type",
    "radius",
    "max_speed",
    "max_turn_rate",
    "autostart",
)
@click.pass_obj
def command(ros_args: list[str], robot: RobotSettings, **options: Any) -> None:
    """Run the node that converts motion commands to cmd_vel. Options override the robot YAML."""
    from nav_rl_ros.nodes.base_driver import BaseDriver
    from nav_rl_ros.ros.runtime import open_session, spin_until_signal

    with open_session([*ros_args, *get_robot_ros_args(robot)]), ExitStack() as stack:
        node = BaseDriver(robot.model_dump() | get_overrides(options))
        stack.callback(node.destroy_node)
        spin_until_signal(node)
