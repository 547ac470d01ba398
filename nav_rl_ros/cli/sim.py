"""nav-rl sim"""

from contextlib import ExitStack
from typing import Any

import click

from nav_rl_ros.cli.interrupts import exit_on_signal
from nav_rl_ros.cli.options import add_settings_options, get_overrides
from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.ros.isolation import restrict_discovery_to_localhost
from sim_bridge.hardware.settings import HardwareSettings
from sim_bridge.settings import BridgeSettings

HARDWARE_ONLY_OPTIONS = [
    name for name in HardwareSettings.model_fields if name not in BridgeSettings.model_fields
]


@click.command()
@add_settings_options(BridgeSettings)
@click.option(
    "--hardware",
    type=bool,
    is_flag=False,
    flag_value=True,
    default=False,
    help="Emulate a real robot: subscribe only to cmd_vel; publish odom, /clock, the --sensors and a"
    " free-running camera, which then defaults to 640x480, a 60 degree field of view and a height of 1 m.",
)
@add_settings_options(HardwareSettings, *HARDWARE_ONLY_OPTIONS)
@click.pass_obj
def command(ros_args: list[str], hardware: bool, **options: Any) -> None:
    """Run the simulator bridge."""
    with exit_on_signal(exit_code=0):
        from nav_rl_ros.ros.runtime import open_session, spin_until_signal
        from nav_rl_ros.ros.scheduling import spin_events_executor, use_batch_scheduling
        from sim_bridge.hardware.node import HardwareBridge
        from sim_bridge.node import BridgeNode

    overrides = get_overrides(options)
    settings = HardwareSettings.from_values(overrides) if hardware else BridgeSettings.from_values(overrides)
    if not settings.other_hosts:
        restrict_discovery_to_localhost()
    with open_session(ros_args), ExitStack() as stack:
        node = HardwareBridge(overrides) if hardware else BridgeNode(overrides)
        stack.callback(node.destroy_node)
        if node.get_parameter("other_hosts").value != settings.other_hosts:  # Discovery has already started.
            raise SettingsError("other_hosts cannot be set as a ROS parameter; pass --other-hosts")
        if hardware:
            spin_until_signal(node)
        else:
            with use_batch_scheduling():
                spin_events_executor(node)
