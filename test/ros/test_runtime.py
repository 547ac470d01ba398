import subprocess
import sys

import pytest
from rclpy.node import Node
from support import wait_until

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.ros.runtime import create_wall_timer, spin_in_thread


def test_spin_in_thread_raises_callback_error_instead_of_topic_timeout(ros_session, namespace):
    def has_executor_failed(wait_for_executor):
        with pytest.raises((TimeoutError, ZeroDivisionError)) as exc_info:
            wait_for_executor(0)
        return exc_info.type is ZeroDivisionError

    node = Node("test", namespace=namespace)
    create_wall_timer(node, 0.01, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError), spin_in_thread(node) as wait_for_executor:
        wait_until(lambda: has_executor_failed(wait_for_executor))
        raise NavError("no frames")
    node.destroy_node()


def test_declare_settings_applies_ros_overrides_as_read_only_parameters(namespace):
    script = f"""
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.ros.runtime import SettingsNode, declare_settings, open_session

with open_session("--ros-args -r __ns:={namespace} -p radius:=0.3 -p use_sim_time:=true".split()):
    node = SettingsNode("test")
    settings = declare_settings(node, RobotSettings, {{"radius": 0.2, "max_speed": 0.1}})
    assert (settings.radius, settings.max_speed, settings.has_camera_height) == (0.3, 0.1, False)
    assert node.get_parameter("radius").value == 0.3 and node.describe_parameter("radius").read_only
    assert node.get_clock().ros_time_is_active
"""
    subprocess.run([sys.executable, "-c", script], check=True)
