"""Rate and latency statistics for a topic."""

import time
from typing import Any

import numpy as np
from rclpy.node import Node

from nav_rl_ros.ros.messages import stamp_to_seconds
from nav_rl_ros.ros.qos import SENSOR
from nav_rl_ros.ros.runtime import get_ros_time


class TopicMonitor:
    """Records the stamp and receive time of each message on `topic`, and keeps the first and last message."""

    def __init__(self, node: Node, message_type: type, topic: str) -> None:
        self.topic = topic
        self.first_message: Any = None
        self.last_message: Any = None
        self.stamps: list[float] = []
        self._receive_times: list[float] = []
        self._ages: list[float] = []
        self._node = node
        node.create_subscription(message_type, topic, self._on_message, SENSOR)

    def _on_message(self, message: Any) -> None:
        self.first_message, self.last_message = self.first_message or message, message
        self.stamps.append(stamp_to_seconds(message.header.stamp))
        self._receive_times.append(time.monotonic())
        if now := get_ros_time(self._node):  # simulated time is zero until the first /clock message
            self._ages.append(now - self.stamps[-1])

    @property
    def rate(self) -> float:
        """The median rate in Hz. Stamps are used if set, so CPU load and a fast /clock do not affect it."""
        intervals = np.diff(np.unique(self.stamps) if any(self.stamps) else self._receive_times)
        return 1 / float(np.median(intervals)) if len(intervals) else 0.0

    @property
    def min_age(self) -> float:
        """The minimum message age in seconds, which is latency plus clock offset."""
        return min(self._ages, default=0.0) if any(self.stamps) else 0.0
