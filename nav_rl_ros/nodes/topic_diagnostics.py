"""Topic checks of `nav-rl doctor`: rates, message contents, QoS and clock offsets."""

import math
import time
from collections.abc import Iterator

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan

from nav_rl_ros.control.commands import MAX_COMMAND_AGE
from nav_rl_ros.core.errors import PictureError
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.nodes.diagnostic_results import CheckResults, DiagnosticLevel, DiagnosticResult
from nav_rl_ros.nodes.mount_diagnostics import check_camera_mount
from nav_rl_ros.nodes.robot_graph import COMPRESSED_SUFFIX, TWIST_TYPES, RobotGraph, resolve_topic_name
from nav_rl_ros.ros.images import message_to_picture
from nav_rl_ros.ros.messages import message_to_pose
from nav_rl_ros.ros.runtime import spin_until
from nav_rl_ros.ros.scan_subscriber import ScanSubscriber
from nav_rl_ros.ros.static_transforms import StaticTransformSubscriber
from nav_rl_ros.ros.topic_monitor import TopicMonitor

SAMPLING_DURATION = 3.0  # seconds
MIN_CAMERA_RATE, MIN_BASE_RATE = 1.0, 4.0  # Hz
MAX_CLOCK_OFFSET = MAX_COMMAND_AGE / 2
MAX_CAMERA_LATENCY = 2.0  # seconds; a larger stamp offset indicates a different clock
INFINITE_DEADLINE_THRESHOLD_NS = 10**18  # The exact value of an infinite deadline depends on the middleware.
MAX_WIFI_BYTES_PER_SECOND = 3e6
MIN_IMAGE_STD = 2.0  # An image is blank if every channel has a lower standard deviation.


class TopicDiagnostics:
    """Checks of one robot's topics. `run_checks` applies the required changes to `robot_settings`."""

    def __init__(self, node: Node, graph: RobotGraph, robot_settings: RobotSettings) -> None:
        self.robot_settings = robot_settings
        self._node, self._graph = node, graph
        if robot_settings.transport == "compressed":
            self._camera_monitor = TopicMonitor(
                node, CompressedImage, self._resolve_topic(robot_settings.image_topic) + COMPRESSED_SUFFIX
            )
        else:
            self._camera_monitor = TopicMonitor(node, Image, self._resolve_topic(robot_settings.image_topic))
        self._camera_info_monitor = TopicMonitor(
            node, CameraInfo, self._resolve_topic(robot_settings.camera_info_topic)
        )
        self._odometry_monitor = TopicMonitor(node, Odometry, self._resolve_topic(robot_settings.odom_topic))
        self._scan_monitor = TopicMonitor(node, LaserScan, self._resolve_topic(robot_settings.scan_topic))
        self._static_transforms = StaticTransformSubscriber(node, robot_settings)
        self._scan_subscriber = ScanSubscriber(
            node, robot_settings, static_transforms=self._static_transforms
        )

    def collect_messages(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for the first messages, then sample for SAMPLING_DURATION."""
        monitors = [
            monitor
            for monitor in (self._camera_monitor, self._odometry_monitor, self._scan_monitor)
            if monitor.topic in self._graph.publishers
        ]
        deadline = time.monotonic() + timeout
        spin_until(
            self._node,
            lambda: all(monitor.last_message for monitor in monitors) or time.monotonic() > deadline,
        )
        end_time = time.monotonic() + SAMPLING_DURATION
        spin_until(self._node, lambda: not monitors or time.monotonic() > end_time)

    def run_checks(self) -> Iterator[DiagnosticResult]:
        if not any(self._graph.candidate_topics.values()):
            hint = "check that the robot is on and that ROS_DOMAIN_ID and RMW_IMPLEMENTATION match its values"
            yield DiagnosticResult(DiagnosticLevel.FIX, "robot", f"no robot topics discovered; {hint}")
            return
        checks = {
            "camera": self._check_camera,
            "camera mount": self._check_camera_mount,
            "odometry": self._check_odometry,
            "scan": self._check_scan,
            "cmd_vel": self._check_cmd_vel,
            "clock": self._check_clock,
        }
        for component, check in checks.items():
            yield from (DiagnosticResult(level, component, message) for level, message in check())

    def _resolve_topic(self, topic: str) -> str:
        return resolve_topic_name(topic, self.robot_settings.namespace)

    def _check_publication(self, monitor: TopicMonitor, min_rate: float, missing_hint: str) -> CheckResults:
        publishers = self._graph.publishers.get(monitor.topic, [])
        if not publishers:
            yield DiagnosticLevel.FIX, f"no publisher on {monitor.topic}; {missing_hint}"
        elif monitor.last_message is None:
            topic_type = publishers[0].topic_type
            yield (
                DiagnosticLevel.FIX,
                f"no messages on {monitor.topic} ({topic_type}); check its type, its driver and the network",
            )
        elif len(monitor.stamps) > 1 and not monitor.rate:
            yield DiagnosticLevel.FIX, f"the stamps on {monitor.topic} do not advance; restart its driver"
        elif monitor.rate < min_rate:
            yield (
                DiagnosticLevel.FIX,
                f"{monitor.topic} has a rate of {monitor.rate:.1f} Hz; raise it to {min_rate:g} Hz or more",
            )
        else:
            reliability = publishers[0].qos_profile.reliability.name.lower().replace("_", "-")
            yield DiagnosticLevel.OK, f"{monitor.topic} at {monitor.rate:.1f} Hz, {reliability}"
        if len(publishers) > 1:
            yield (
                DiagnosticLevel.NOTE,
                f"{monitor.topic} has {len(publishers)} publishers, whose messages will interleave",
            )
        if monitor.last_message and not any(monitor.stamps):
            yield (
                DiagnosticLevel.NOTE,
                f"the stamps on {monitor.topic} are zero, so its latency cannot be measured",
            )

    def _check_camera(self) -> CheckResults:
        monitor = self._camera_monitor
        yield from self._check_publication(monitor, MIN_CAMERA_RATE, "start the camera, or set image_topic")
        message = monitor.last_message
        if message is None:
            return
        try:
            frame = message_to_picture(message, self._camera_info_monitor.last_message)
        except PictureError as error:
            yield DiagnosticLevel.FIX, str(error)
            return
        is_raw = isinstance(message, Image)
        image_format = f"{message.width}x{message.height} {message.encoding}" if is_raw else "compressed"
        if frame.vertical_fov_deg is None:
            yield (
                DiagnosticLevel.NOTE,
                f"{image_format}, with no calibration on {self._camera_info_monitor.topic}; "
                "goal image matching will be less accurate",
            )
        else:
            yield (
                DiagnosticLevel.OK,
                f"{image_format}, with a vertical field of view of {frame.vertical_fov_deg:.0f} degrees",
            )
        if frame.image.std(axis=(0, 1)).max() < MIN_IMAGE_STD:
            yield DiagnosticLevel.FIX, "the image is blank; check the lens cap and the lighting"
        elif monitor.first_message is not message and monitor.first_message.data == message.data:
            yield (
                DiagnosticLevel.NOTE,
                "the first and last images are identical; on a real camera, the stream is frozen",
            )
        if is_raw and (bandwidth := len(message.data) * monitor.rate) > MAX_WIFI_BYTES_PER_SECOND:
            yield (
                DiagnosticLevel.NOTE,
                f"{bandwidth / 1e6:.0f} MB/s is too high for Wi-Fi; over Wi-Fi, set transport to compressed",
            )
        # Subtract the odometry age: a clock offset shared with the base is not latency.
        latency = monitor.min_age - self._odometry_monitor.min_age
        if not -MAX_CLOCK_OFFSET < latency < MAX_CAMERA_LATENCY:
            yield (
                DiagnosticLevel.NOTE,
                "the camera uses a separate clock; ensure that settle_time covers its latency",
            )
        elif latency > self.robot_settings.settle_time:
            yield (
                DiagnosticLevel.NOTE,
                f"latency of {latency:.2f} s exceeds settle_time={self.robot_settings.settle_time:g}",
            )
            self.robot_settings = self.robot_settings.model_copy(
                update={"settle_time": round(latency + 0.2, 1)}
            )

    def _check_camera_mount(self) -> CheckResults:
        if message := self._camera_monitor.last_message:
            yield from check_camera_mount(
                self._static_transforms.resolve_camera_mount(message.header.frame_id)
            )

    def _check_odometry(self) -> CheckResults:
        monitor = self._odometry_monitor
        yield from self._check_publication(monitor, MIN_BASE_RATE, "start the base, or set odom_topic")
        if monitor.last_message and not all(
            map(math.isfinite, message_to_pose(monitor.last_message.pose.pose))
        ):
            yield DiagnosticLevel.FIX, f"the pose on {monitor.topic} is not finite; restart the base's driver"

    def _check_scan(self) -> CheckResults:
        monitor = self._scan_monitor
        if not self.robot_settings.has_scan:
            unused_scan_note = f", although {monitor.topic} has a scan" if monitor.last_message else ""
            yield (
                DiagnosticLevel.NOTE,
                f"has_scan is false, so obstacle detection is disabled{unused_scan_note}",
            )
            return
        hint = "start the scanner, or set scan_topic; with no scanner, set has_scan to false"
        yield from self._check_publication(monitor, MIN_BASE_RATE, hint)
        scan = self._scan_subscriber.scan
        if monitor.last_message is None:
            return
        if scan is None:
            yield DiagnosticLevel.FIX, self._scan_subscriber.fault
        elif np.isnan(scan.ranges).all():
            yield DiagnosticLevel.FIX, f"no valid ranges on {monitor.topic}; check that the scanner rotates"
        else:
            frame_id = monitor.last_message.header.frame_id
            yield (
                DiagnosticLevel.OK,
                f"{len(scan.ranges)} rays in frame '{frame_id}', mounted at {scan.mount}",
            )
            if self_hit_count := np.count_nonzero(np.hypot(*scan.points().T) < self.robot_settings.radius):
                yield (
                    DiagnosticLevel.NOTE,
                    f"{self_hit_count} points are within radius={self.robot_settings.radius:g}; "
                    "filter out returns from the robot's body",
                )

    def _check_cmd_vel(self) -> CheckResults:
        topic, configured_type = (
            self._resolve_topic(self.robot_settings.cmd_vel_topic),
            self.robot_settings.cmd_vel_type,
        )
        subscribers = self._graph.velocity_subscribers[topic]
        subscriber_by_type = {TWIST_TYPES[subscriber.topic_type]: subscriber for subscriber in subscribers}
        if not subscriber_by_type:
            yield DiagnosticLevel.FIX, f"no base subscribes to {topic}; start the base, or set cmd_vel_topic"
        elif len(subscriber_by_type) > 1 and configured_type == "auto":
            yield (
                DiagnosticLevel.FIX,
                f"{topic} has both Twist and TwistStamped subscribers; set cmd_vel_type to the base's type",
            )
        else:
            if configured_type not in ("auto", *subscriber_by_type):
                self.robot_settings = self.robot_settings.model_copy(
                    update={"cmd_vel_type": next(iter(subscriber_by_type))}
                )
            base = subscriber_by_type.get(configured_type, subscribers[0])
            qos = base.qos_profile
            if (
                qos.durability == DurabilityPolicy.TRANSIENT_LOCAL
                or 0 < qos.deadline.nanoseconds < INFINITE_DEADLINE_THRESHOLD_NS
            ):
                yield (
                    DiagnosticLevel.FIX,
                    f"the base's QoS on {topic} is incompatible; make it volatile, with no deadline",
                )
            else:
                yield (
                    DiagnosticLevel.OK,
                    f"{base.node_name} subscribes to {base.topic_type.rpartition('/')[2]} on {topic}",
                )
        if publisher_names := sorted(
            {publisher.node_name for publisher in self._graph.publishers.get(topic, [])}
        ):
            yield DiagnosticLevel.NOTE, f"{topic} is also published by {', '.join(publisher_names)}"

    def _check_clock(self) -> CheckResults:
        if "/clock" in self._graph.publishers:
            yield (
                DiagnosticLevel.NOTE,
                "/clock is published; if the robot uses it, set use_sim_time for every node",
            )
        stamped_monitors = [
            monitor for monitor in (self._odometry_monitor, self._scan_monitor) if any(monitor.stamps)
        ]
        worst = max(stamped_monitors, key=lambda monitor: abs(monitor.min_age), default=None)
        if worst and abs(worst.min_age) > MAX_CLOCK_OFFSET:
            offset = (
                f"{abs(worst.min_age):.1f} s {'behind' if worst.min_age > 0 else 'ahead of'} this computer"
            )
            yield (
                DiagnosticLevel.FIX,
                f"the stamps on {worst.topic} are {offset}; synchronize the clocks, for example with chrony",
            )
        elif worst:
            yield (
                DiagnosticLevel.OK,
                f"the base's stamps are within {abs(worst.min_age):.2f} s of this computer's clock",
            )
