"""Odometry subscription, and an estimate of the base's clock from the odometry stamps."""

import math
from collections.abc import Callable

from nav_msgs.msg import Odometry
from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node

from nav_rl_ros.core.pose import Pose
from nav_rl_ros.ros.clock import get_steady_time
from nav_rl_ros.ros.messages import message_to_pose, stamp_to_seconds
from nav_rl_ros.ros.qos import SENSOR
from nav_rl_ros.ros.runtime import get_ros_time


class OdometrySubscriber:
    def __init__(
        self,
        node: Node,
        callback_group: CallbackGroup | None = None,
        on_pose: Callable[[Pose], None] = lambda _: None,
    ) -> None:
        self.pose: Pose | None = None
        self.stamp = 0.0  # seconds on the base's clock
        self.last_received_time = -math.inf  # get_steady_time seconds
        self._node, self._on_pose = node, on_pose
        self.topic = node.create_subscription(
            Odometry, "odom", self._on_odometry, SENSOR, callback_group=callback_group
        ).topic_name

    def get_base_time(self) -> float:
        """Return seconds on the base's clock, or on the node's clock until a nonzero stamp is received."""
        if not self.stamp:
            return get_ros_time(self._node)
        return self.stamp + get_steady_time(self._node) - self.last_received_time

    def _on_odometry(self, message: Odometry) -> None:
        pose, stamp = message_to_pose(message.pose.pose), stamp_to_seconds(message.header.stamp)
        # Ignore repeated stamps and non-finite poses, so that a hung or faulty driver causes a timeout.
        if all(map(math.isfinite, pose)) and not (stamp and stamp == self.stamp):
            self.pose, self.stamp, self.last_received_time = pose, stamp, get_steady_time(self._node)
            self._on_pose(pose)
