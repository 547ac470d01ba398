"""Surveyor node: records a survey over ROS topics, autonomously or under teleoperation."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.motion import Motion, Result
from nav_rl_ros.core.observation import Observation, Robot
from nav_rl_ros.core.robot_settings import DEFAULT_TOPICS, RobotSettings
from nav_rl_ros.navigation.survey import Progress, Survey
from nav_rl_ros.navigation.survey.settings import SurveyorSettings
from nav_rl_ros.ros.observation_synchronizer import POSE_TYPES, ObservationSynchronizer
from nav_rl_ros.ros.qos import SENSOR
from nav_rl_ros.ros.ros_robot import RosRobot
from nav_rl_ros.ros.runtime import SettingsNode, declare_settings, publish_diagnostics
from nav_rl_ros.ros.scan_subscriber import ScanSubscriber

TOPIC_TIMEOUT = 20.0  # seconds of wall time for the robot's topics to become available
POLL_PERIOD = 0.02  # seconds
# Interpolation needs every pose, including those that arrive while a frame is being decoded.
ODOMETRY_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)

ProgressCallback = Callable[[Progress], None]


class SurveyorNode(SettingsNode):
    def __init__(self, overrides: Mapping[str, Any]) -> None:
        super().__init__("surveyor")
        self.settings = declare_settings(self, SurveyorSettings, overrides)
        self.progress = Progress(0, 0.0, None)
        publish_diagnostics(self, lambda: (not self.progress.fault, str(self.progress)))

    def set_progress(self, progress: Progress) -> None:
        self.progress = progress


def run_autonomous_survey(node: Node, survey: Survey, on_progress: ProgressCallback = lambda _: None) -> bool:
    """Return True if exploration completes within `max_minutes`. `node` must spin in another thread."""
    ros_robot = RosRobot(node, survey.robot_settings)
    robot = _SlamRobot(ros_robot, node, survey) if survey.settings.pose_topic else ros_robot
    return survey.explore(robot, on_progress)


def run_manual_survey(node: Node, survey: Survey, on_progress: ProgressCallback = lambda _: None) -> None:
    """Record under teleoperation until `max_minutes` have elapsed. `node` must spin in another thread."""
    synchronizer = _subscribe_to_poses(node, survey)
    image_topic = DEFAULT_TOPICS["image_topic"]
    if survey.robot_settings.transport == "compressed":
        node.create_subscription(CompressedImage, f"{image_topic}/compressed", synchronizer.on_frame, SENSOR)
    else:
        node.create_subscription(Image, image_topic, synchronizer.on_frame, SENSOR)
    node.create_subscription(
        CameraInfo, DEFAULT_TOPICS["camera_info_topic"], synchronizer.on_camera_info, SENSOR
    )
    _ForwardingScanSubscriber(node, survey.robot_settings, synchronizer)
    _wait_for_value(
        lambda: synchronizer.observations,
        lambda: f"no observation to record after {TOPIC_TIMEOUT:g} s: {synchronizer.fault}",
    )
    start_time = synchronizer.sensor_synchronizer.elapsed_time
    while (
        elapsed_seconds := synchronizer.sensor_synchronizer.elapsed_time - start_time
    ) < survey.settings.max_minutes * 60:
        while synchronizer.observations:
            survey.mapper.update(synchronizer.observations.popleft())
        on_progress(Progress(survey.frame_count, elapsed_seconds, None, synchronizer.fault))
        time.sleep(POLL_PERIOD)


class _ForwardingScanSubscriber(ScanSubscriber):
    """Forwards every scan with its stamp to `synchronizer`; the base class keeps only the latest scan."""

    def __init__(
        self, node: Node, robot_settings: RobotSettings, synchronizer: ObservationSynchronizer
    ) -> None:
        self._synchronizer = synchronizer
        super().__init__(node, robot_settings)
        synchronizer.static_transforms = self._static_transforms

    def _on_scan(self, message: LaserScan) -> None:
        self._synchronizer.on_scan(message)


class _SlamRobot:
    """Wrapper of a `Robot` that transforms its odometry into the SLAM map frame."""

    def __init__(self, robot: Robot, node: Node, survey: Survey) -> None:
        self._robot, self._pose_topic = robot, survey.settings.pose_topic
        self._sensor_synchronizer = _subscribe_to_poses(node, survey).sensor_synchronizer

    def get_observation(self) -> Observation:
        observation = self._robot.get_observation()
        if (odometry := observation.odometry) is None:
            return observation
        timeout_message = (
            f"no pose on pose_topic={self._pose_topic} within {TOPIC_TIMEOUT:g} s; "
            "some SLAM nodes publish only after the robot has moved"
        )
        return replace(
            observation,
            odometry=_wait_for_value(
                lambda: self._sensor_synchronizer.transform_to_slam_frame(odometry), lambda: timeout_message
            ),
        )

    def move(self, motion: Motion) -> Result:
        return self._robot.move(motion)

    def get_time(self) -> float:
        return self._robot.get_time()


def _subscribe_to_poses(node: Node, survey: Survey) -> ObservationSynchronizer:
    topic = survey.settings.pose_topic
    synchronizer = ObservationSynchronizer(survey.robot_settings, uses_slam=bool(topic))
    node.create_subscription(Odometry, DEFAULT_TOPICS["odom_topic"], synchronizer.on_odometry, ODOMETRY_QOS)
    if topic:
        resolved_topic = node.resolve_topic_name(topic)
        publisher = _wait_for_value(
            lambda: node.get_publishers_info_by_topic(resolved_topic),
            lambda: f"no publisher on pose_topic={resolved_topic} within {TOPIC_TIMEOUT:g} s",
        )[0]
        if publisher.topic_type not in POSE_TYPES:
            raise NavError(
                f"pose_topic={resolved_topic} has type {publisher.topic_type}; "
                f"expected one of {', '.join(POSE_TYPES)}"
            )
        # Match the publisher's QoS: AMCL latches its pose and sends no update while the robot is stationary.
        offered_qos = publisher.qos_profile
        qos = QoSProfile(depth=10, reliability=offered_qos.reliability, durability=offered_qos.durability)
        node.create_subscription(POSE_TYPES[publisher.topic_type], topic, synchronizer.on_slam_pose, qos)
    return synchronizer


def _wait_for_value(get_value: Callable[[], Any], get_error_message: Callable[[], str]) -> Any:
    """Poll `get_value` and return its first truthy result. Raise NavError after TOPIC_TIMEOUT."""
    deadline = time.monotonic() + TOPIC_TIMEOUT
    while not (value := get_value()):
        if time.monotonic() > deadline:
            raise NavError(get_error_message())
        time.sleep(POLL_PERIOD)
    return value
