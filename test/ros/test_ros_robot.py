"""RosRobot against in-process mock publishers that start late or are inconsistent with each other."""

import math
import time

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from nav_rl_ros.msg import MotionCommand, MotionResult
from nav_rl_ros.srv import ResetScene
from sensor_msgs.msg import Image, LaserScan
from std_msgs.msg import Bool, Header
from support import wait_until
from transform_harness import publish_camera_transform

from nav_rl_ros.core.camera import CameraMount
from nav_rl_ros.core.motion import Action, Motion, Outcome
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import ErrorCode, NavigationFailure
from nav_rl_ros.ros import camera_subscriber, ros_robot
from nav_rl_ros.ros.images import image_to_message
from nav_rl_ros.ros.qos import LATCHED, SENSOR
from nav_rl_ros.ros.ros_robot import RosRobot

FORWARD_MOTION = Motion(Action.MOVE_AHEAD, 0.5)


def make_robot(node, frame_id="base_link", odometry_delay=0, scan_delay=0, driver_delay=0, **settings):
    """Return a RosRobot with mock publishers. Each `*_delay` is a startup delay in camera frames."""
    camera_publisher, publishers, frames = node.create_publisher(Image, "camera/image_raw", SENSOR), [], []

    def publish_sensors():
        header = Header(stamp=node.get_clock().now().to_msg(), frame_id=frame_id)
        if len(frames) == driver_delay:
            node.create_publisher(Bool, "emergency_stopped", LATCHED)
            node.create_subscription(MotionCommand, "motion_command", lambda _: None, 10)
        if len(frames) == odometry_delay:
            publishers.append((node.create_publisher(Odometry, "odom", SENSOR), Odometry()))
        if len(frames) == scan_delay:
            scan = LaserScan(angle_increment=0.1, ranges=[1.0] * 60)
            publishers.append((node.create_publisher(LaserScan, "scan", SENSOR), scan))
        for publisher, message in publishers:
            message.header = header
            publisher.publish(message)
        frames.append(np.full((32, 32, 3), len(frames) % 256, np.uint8))
        camera_publisher.publish(image_to_message(frames[-1], header))

    node.create_timer(0.05, publish_sensors)
    return RosRobot(node, RobotSettings(settle_time=0, **settings))


@pytest.mark.parametrize(
    "delays",
    [{"odometry_delay": 10}, {"scan_delay": 10}, {"driver_delay": 8, "odometry_delay": 12, "scan_delay": 16}],
)
def test_get_observation_waits_for_base_discovered_after_camera(node, delays):
    observation = make_robot(node, **delays).get_observation()
    assert observation.odometry is not None
    assert observation.scan is not None


def test_get_observation_raises_for_scan_without_transform(node, monkeypatch):
    monkeypatch.setattr(ros_robot, "OUTAGE_TIMEOUT", 3.0)
    with pytest.raises(NavigationFailure, match=r"'laser' is not the base frame.*scan_mount"):
        make_robot(node, frame_id="laser").get_observation()


def test_frame_has_mount_from_tf_static_and_settings(node):
    publish_camera_transform(node, CameraMount(x=0.1, z=0.5, pitch=0.3))
    robot = make_robot(node, frame_id="camera_optical", has_scan=False, camera_height=0.7)
    assert robot.get_observation().picture.mount == pytest.approx(CameraMount(x=0.1, z=0.7, pitch=0.3))


def test_frame_has_default_mount_without_transform(node):
    assert make_robot(node).get_observation().picture.mount == CameraMount(z=1.0)


def start_mock_base(node, *outcomes, delay=0.0):
    """Respond to each new command with the next of `outcomes`. Return the list of received command ids."""
    result_publisher, command_ids = node.create_publisher(MotionResult, "motion_result", 10), []

    def on_command(command):
        if command.id not in command_ids:
            command_ids.append(command.id)
            time.sleep(delay)
        result_publisher.publish(MotionResult(id=command.id, outcome=outcomes[command_ids.index(command.id)]))

    node.create_subscription(MotionCommand, "motion_command", on_command, 10)
    return command_ids


def make_robot_with_constant_image(node, monkeypatch):
    """Return a RosRobot whose image is unchanged after a motion and an odometry jump."""
    monkeypatch.setattr(ros_robot, "OUTAGE_TIMEOUT", 3.0)
    camera_publisher = node.create_publisher(Image, "camera/image_raw", SENSOR)
    odometry_publisher, odometry = node.create_publisher(Odometry, "odom", SENSOR), Odometry()

    def publish_sensors():
        odometry.header.stamp = node.get_clock().now().to_msg()
        odometry_publisher.publish(odometry)
        camera_publisher.publish(image_to_message(np.zeros((32, 32, 3), np.uint8), odometry.header))

    node.create_timer(0.05, publish_sensors)
    start_mock_base(node, Outcome.DONE, Outcome.DONE)
    robot = RosRobot(node, RobotSettings(settle_time=0, has_scan=False))
    robot.get_observation()
    assert robot.move(FORWARD_MOTION).outcome == Outcome.DONE
    odometry.pose.pose.position.x = 2.0
    return robot


def test_get_observation_accepts_unchanged_image_from_lock_step_bridge(node, monkeypatch):
    """This occurs when a restarted bridge executes a resent command from its initial pose."""
    node.create_service(ResetScene, "reset_scene", lambda _, response: response)
    robot = make_robot_with_constant_image(node, monkeypatch)
    wait_until(lambda: robot.get_observation().odometry.x == 2)
    assert robot.get_observation().picture.mount is None


@pytest.mark.parametrize("is_simulated", [False, True], ids=["without_driver", "simulator_with_driver"])
def test_get_observation_reports_frozen_camera_without_lock_step_bridge(node, monkeypatch, is_simulated):
    if is_simulated:
        node.create_service(ResetScene, "reset_scene", lambda _, response: response)
        node.create_publisher(Bool, "emergency_stopped", LATCHED)
    robot = make_robot_with_constant_image(node, monkeypatch)
    with pytest.raises(NavigationFailure) as exc_info:
        robot.get_observation()
    assert exc_info.value.code == ErrorCode.CAMERA_FROZEN


def test_move_retries_with_new_id_after_late_rejection(node, monkeypatch):
    """Odometry latency backdates the stamp, so a driver can reject a command as stale in under a second."""
    monkeypatch.setattr(camera_subscriber, "CAMERA_TIMEOUT", math.inf)
    command_ids = start_mock_base(node, Outcome.REJECTED, Outcome.DONE, delay=0.6)
    assert RosRobot(node, RobotSettings()).move(FORWARD_MOTION).outcome == Outcome.DONE
    assert len(command_ids) == 2


def test_stop_succeeds_without_driver(node):
    assert RosRobot(node, RobotSettings()).move(Motion(Action.STOP)).outcome == Outcome.DONE
