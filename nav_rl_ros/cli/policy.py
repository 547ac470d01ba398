"""nav-rl policy"""

import ctypes
import gc
from typing import Any

import click

from nav_rl_ros.cli.interrupts import exit_on_signal
from nav_rl_ros.cli.options import add_settings_options, get_overrides
from nav_rl_ros.cli.robot import get_robot_ros_args, robot_option
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.nodes.settings import PolicyOptions

M_ARENA_MAX = -8  # from malloc.h


@click.command()
@add_settings_options(PolicyOptions)
@robot_option
@click.pass_obj
def command(ros_args: list[str], robot: RobotSettings, **options: Any) -> None:
    """Run the policy node."""
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)  # Per-thread malloc arenas would use 15 MB more.
    gc.disable()  # Objects allocated at startup are long-lived, so collections would only rescan them.
    with exit_on_signal(exit_code=0):
        from nav_rl_ros.nodes.policy import PolicyNode
        from nav_rl_ros.ros.runtime import open_session, spin_in_thread

    with open_session(ros_args + get_robot_ros_args(robot)):
        node = PolicyNode(robot.model_dump(exclude_unset=True) | get_overrides(options))
        gc.freeze()  # Otherwise a full collection delays a decision by 0.1 s.
        gc.enable()
        with spin_in_thread(node) as wait_for_shutdown:
            try:
                wait_for_shutdown()
            finally:
                node.stop()
