"""nav-rl stop"""

import click

from nav_rl_ros.cli.robot import get_robot_ros_args, robot_option
from nav_rl_ros.core.robot_settings import RobotSettings


@click.command()
@robot_option
@click.option("--release", is_flag=True, help="Accept new goals again. The interrupted goal does not resume.")
@click.option("--timeout", type=click.FloatRange(0, 3600), default=10.0, help="Timeout in seconds.  [10]")
@click.pass_obj
def command(ros_args: list[str], robot: RobotSettings, release: bool, timeout: float) -> None:
    """Latch the base driver's emergency stop. It persists across restarts until released."""
    from nav_rl_ros.nodes.emergency_stop import set_emergency_stop
    from nav_rl_ros.ros.runtime import open_session

    with open_session([*ros_args, *get_robot_ros_args(robot)]):
        click.echo(set_emergency_stop(not release, timeout))
