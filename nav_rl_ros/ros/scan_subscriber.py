"""LaserScan subscription and range validation."""

import math

import numpy as np
from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from sensor_msgs.msg import LaserScan

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.ros.clock import get_steady_time
from nav_rl_ros.ros.qos import SENSOR
from nav_rl_ros.ros.static_transforms import StaticTransformSubscriber


def message_to_scan(message: LaserScan, mount: Pose, upside_down: bool = False) -> Scan:
    """Convert ranges as in REP 117: +inf is no return, -inf is too close, and NaN or zero is invalid."""
    if not (message.ranges and math.isfinite(message.angle_min + message.angle_increment)):
        raise NavError(
            f"the scan is empty or has non-finite angles: {len(message.ranges)} ranges, "
            f"angle_min={message.angle_min}, angle_increment={message.angle_increment}"
        )
    raw_ranges = np.array(message.ranges, dtype=np.float64)
    ranges = np.where((raw_ranges <= 0) | (raw_ranges < message.range_min), np.nan, raw_ranges)
    if message.range_max > 0:
        ranges[raw_ranges >= message.range_max] = np.inf
    ranges[raw_ranges == -np.inf] = max(0.01, message.range_min)
    angles = message.angle_min + message.angle_increment * np.arange(len(raw_ranges))
    return Scan(-angles if upside_down else angles, ranges, mount)


class ScanSubscriber:
    """`scan` is the latest scan, or None with the reason in `fault`.

    If `robot_settings.has_scan` is false, both stay empty.
    """

    def __init__(
        self,
        node: Node,
        robot_settings: RobotSettings,
        callback_group: CallbackGroup | None = None,
        static_transforms: StaticTransformSubscriber | None = None,
    ) -> None:
        self.scan: Scan | None = None
        self.fault = ""
        self.last_received_time = -math.inf  # get_steady_time seconds
        self._node, self._static_transforms = (
            node,
            static_transforms or StaticTransformSubscriber(node, robot_settings),
        )
        self._last_stamp = None
        if not robot_settings.has_scan:
            return
        self.topic = node.create_subscription(
            LaserScan, "scan", self._on_scan, SENSOR, callback_group=callback_group
        ).topic_name
        self.fault = f"no scan on {self.topic}; if the robot has no scanner, set has_scan to false"

    def _on_scan(self, message: LaserScan) -> None:
        stamp = message.header.stamp
        if stamp == self._last_stamp and (stamp.sec or stamp.nanosec):
            return  # ignore a repeated stamp, so that a hung driver causes a timeout
        self._last_stamp, self.last_received_time = stamp, get_steady_time(self._node)
        try:
            self.scan, self.fault = (
                message_to_scan(message, *self._static_transforms.get_scan_mount(message.header.frame_id)),
                "",
            )
        except NavError as error:
            self.scan, self.fault = None, str(error)
