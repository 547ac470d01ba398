"""Launch the simulator bridge and the policy node."""

from launch import LaunchDescription
from launch.actions import Shutdown

from nav_rl_ros.cli.launch_utils import (
    POLICY_OPTIONS,
    SIMULATOR_OPTIONS,
    create_node_action,
    declare_optional_arguments,
)
from nav_rl_ros.ros.isolation import LOCALHOST_DISCOVERY_ENV


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *declare_optional_arguments(
                scene="A built-in room, a .glb, an .h5 recording, or thor:FloorPlan1."
            ),
            *declare_optional_arguments("namespace", *POLICY_OPTIONS, *SIMULATOR_OPTIONS),
            create_node_action(
                "sim_bridge",
                ["scene", *SIMULATOR_OPTIONS],
                additional_env=LOCALHOST_DISCOVERY_ENV,
                on_exit=Shutdown(),
            ),
            # The policy node would otherwise inherit the discovery settings, and could reach a real robot.
            create_node_action(
                "policy", POLICY_OPTIONS, additional_env=LOCALHOST_DISCOVERY_ENV, on_exit=Shutdown()
            ),
        ]
    )
