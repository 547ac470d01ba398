"""Restricts DDS discovery to localhost, so that a simulation cannot command a real robot."""

import os
from pathlib import Path

# Sourcing ROS sets the range to SUBNET, so that value does not indicate a choice by the user.
LOCALHOST_DISCOVERY_ENV = {
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
    "ROS_STATIC_PEERS": "",
    "ROS_DISCOVERY_SERVER": "",
}
PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"


def restrict_discovery_to_localhost() -> None:
    """Set the discovery environment variables. Call before `rclpy.init`, and never for a real robot."""
    os.environ.update(LOCALHOST_DISCOVERY_ENV)
    os.environ.setdefault(PROFILE_VARIABLE, str(Path(__file__).with_name("fastdds.xml")))
