"""nav-rl train"""

from typing import Any

import click

from nav_rl_ros.cli.interrupts import exit_on_signal
from nav_rl_ros.cli.options import add_settings_options, get_overrides, pop_settings
from nav_rl_ros.cli.robot import get_robot_ros_args, robot_option
from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.nodes.settings import TrainerSettings
from nav_rl_ros.ros.isolation import restrict_discovery_to_localhost
from sim_bridge.settings import SIMULATOR_OPTIONS, BridgeSettings


@click.command()
@add_settings_options(TrainerSettings)
@add_settings_options(BridgeSettings, *SIMULATOR_OPTIONS, "other_hosts")
@robot_option
@click.pass_obj
def command(ros_args: list[str], robot: RobotSettings, **options: Any) -> None:
    """Train a model. Rerun the command to resume lattice training that was interrupted or killed."""
    with exit_on_signal():
        from nav_rl_ros.cli.output_directory import prepare_output_directory
        from nav_rl_ros.cli.train_lattice import train_on_lattice
        from nav_rl_ros.cli.train_surveyed import collect_survey, find_survey, train_on_survey
        from nav_rl_ros.nodes.trainer import TrainerNode
        from nav_rl_ros.ros.runtime import open_session, spin_in_thread

    overrides = get_overrides(options)
    bridge_settings = pop_settings(BridgeSettings, overrides, *SIMULATOR_OPTIONS, "other_hosts")
    if not (bridge_settings.other_hosts or TrainerSettings.from_values(overrides).survey):
        restrict_discovery_to_localhost()
    with open_session(ros_args + get_robot_ros_args(robot)), spin_in_thread(node := TrainerNode(overrides)):
        settings = node.settings
        output_directory = prepare_output_directory(settings.out, settings.overwrite)
        if settings.survey:
            if settings.scene or settings.rooms:
                raise SettingsError(
                    "--survey uses a running robot, and cannot be combined with --scene or --rooms"
                )
            survey = collect_survey(node, robot, output_directory)
            config = train_on_survey(node, survey, output_directory.name, output_directory).config
        elif stored_survey := find_survey(rooms := settings.resolve_rooms()):
            config = train_on_survey(node, stored_survey, rooms[0].name, output_directory).config
        else:
            config = train_on_lattice(node, rooms, bridge_settings, output_directory).config
    click.echo(
        f"Wrote {output_directory}, after {config.training_frames} frames and {config.training_seconds:.0f} s"
    )
