"""Launch the base driver, the policy node, or both."""

from launch import LaunchDescription

from nav_rl_ros.cli.launch_utils import (
    POLICY_OPTIONS,
    create_node_action,
    declare_boolean_argument,
    declare_optional_arguments,
    declare_use_sim_time,
)


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            declare_boolean_argument(
                "driver", "true", "Start the base driver. Set to false on a remote computer."
            ),
            declare_boolean_argument(
                "policy", "true", "Start the policy node. Set to false if it runs on a remote computer."
            ),
            *declare_optional_arguments("robot", "namespace", *POLICY_OPTIONS),
            declare_use_sim_time(),
            create_node_action(
                "base_driver", ["robot", "autostart"], use_sim_time=True, condition_argument="driver"
            ),
            create_node_action(
                "policy", ["robot", *POLICY_OPTIONS], use_sim_time=True, condition_argument="policy"
            ),
        ]
    )
