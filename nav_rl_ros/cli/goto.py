"""nav-rl goto"""

import math
from contextlib import closing
from pathlib import Path

import click

from nav_rl_ros.cli.robot import get_robot_ros_args, robot_option
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import State, Status


def _print_status(status: Status) -> None:
    distance_text = (
        ""
        if math.isnan(status.estimated_distance)
        else f", about {status.estimated_distance:.1f} m remaining"
    )
    click.echo(f"{status.steps:3d}  {status.message}{distance_text}")


@click.command()
@click.argument("photo", required=False, type=click.Path(path_type=Path))
@click.option("--name", default="", help="Name of a saved target, instead of PHOTO.")
@click.option(
    "--timeout",
    type=click.FloatRange(0),
    default=20.0,
    show_default=True,
    help="Timeout for the policy node, in seconds.",
)
@robot_option
@click.pass_obj
def command(ros_args: list[str], photo: Path | None, name: str, timeout: float, robot: RobotSettings) -> None:
    """Navigate to the goal image PHOTO, and print progress. Exits 0 only on arrival; Ctrl-C cancels."""
    if bool(photo) == bool(name):
        raise NavError("exactly one of PHOTO and --name is required")
    from nav_rl_ros.nodes.client import NavClient
    from nav_rl_ros.ros.runtime import open_session

    with open_session(ros_args + get_robot_ros_args(robot)), closing(NavClient(timeout=timeout)) as client:
        status = client.go_to(photo or name, _print_status)
    if status.state != State.ARRIVED:
        raise NavError(f"{(status.error or status.state).name}: {status.message}")
    click.echo(f"Arrived after {status.steps} motions.")
