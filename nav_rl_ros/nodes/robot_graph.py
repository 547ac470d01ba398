"""Discovery of a robot's topics in the ROS graph, for when their names differ from its settings."""

from collections import defaultdict
from functools import cached_property
from itertools import product
from posixpath import commonpath

from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node
from rclpy.topic_endpoint_info import TopicEndpointInfo

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.ros.velocity import VELOCITY_TYPES

TWIST_TYPES = {
    f"geometry_msgs/msg/{message_type.__name__}": name for name, message_type in VELOCITY_TYPES.items()
}
COMPRESSED_SUFFIX = "/compressed"
_SETTING_BY_TOPIC_TYPE = {
    "sensor_msgs/msg/Image": "image_topic",
    "sensor_msgs/msg/CameraInfo": "camera_info_topic",
    "nav_msgs/msg/Odometry": "odom_topic",
    "sensor_msgs/msg/LaserScan": "scan_topic",
}
_NON_CAMERA_KEYWORDS = ("depth", "disparity", "debug_image", "target_image")
_COLOR_KEYWORDS = ("rgb", "color", "colour")
_TELEOP_MONITOR_NODES = (
    "base_driver",
    "surveyor",
)  # These subscribe to cmd_vel only to detect teleoperation.


def resolve_topic_name(topic: str, namespace: str) -> str:
    return expand_topic_name(topic, "doctor", "/" + namespace.strip("/"))


class RobotGraph:
    """Snapshot of the ROS graph. `candidate_topics` maps each topic setting to topics of its type."""

    def __init__(self, node: Node) -> None:
        self.publishers: dict[str, list[TopicEndpointInfo]] = {}
        self.velocity_subscribers: dict[str, list[TopicEndpointInfo]] = defaultdict(list)
        self.candidate_topics: dict[str, set[str]] = defaultdict(set)
        for topic, _ in node.get_topic_names_and_types():
            if publishers := node.get_publishers_info_by_topic(topic):
                self.publishers[topic] = publishers
            for topic_type in {publisher.topic_type for publisher in publishers}:
                if topic_type == "sensor_msgs/msg/CompressedImage" and topic.endswith(COMPRESSED_SUFFIX):
                    self.candidate_topics["image_topic"].add(topic.removesuffix(COMPRESSED_SUFFIX))
                elif topic_type in _SETTING_BY_TOPIC_TYPE:
                    self.candidate_topics[_SETTING_BY_TOPIC_TYPE[topic_type]].add(topic)
            for subscriber in node.get_subscriptions_info_by_topic(topic):
                if subscriber.topic_type in TWIST_TYPES and subscriber.node_name not in _TELEOP_MONITOR_NODES:
                    self.velocity_subscribers[topic].append(subscriber)
                    self.candidate_topics["cmd_vel_topic"].add(topic)

    def has_topic(self, settings: RobotSettings, setting_name: str) -> bool:
        return (
            resolve_topic_name(getattr(settings, setting_name), settings.namespace)
            in self.candidate_topics[setting_name]
        )

    def has_required_topics(self, settings: RobotSettings) -> bool:
        required = ["image_topic", "odom_topic", "cmd_vel_topic", *["scan_topic"] * settings.has_scan]
        return all(self.has_topic(settings, setting_name) for setting_name in required)

    def infer_settings(self, settings: RobotSettings) -> RobotSettings:
        """Return `settings` with each missing topic replaced by the best candidate in the graph."""
        if not settings.namespace.strip("/") and not self.has_topic(settings, "cmd_vel_topic"):
            settings = settings.model_copy(update={"namespace": self._infer_namespace()})
        for setting_name in ("image_topic", "odom_topic", "scan_topic", "cmd_vel_topic", "camera_info_topic"):
            if not self.has_topic(settings, setting_name) and (
                topic := self._select_topic(settings, setting_name)
            ):
                settings = settings.model_copy(update={setting_name: topic})
        raw_topic = resolve_topic_name(settings.image_topic, settings.namespace)
        topic_by_transport = {"raw": raw_topic, "compressed": raw_topic + COMPRESSED_SUFFIX}
        transports = [name for name, topic in topic_by_transport.items() if topic in self.publishers]
        if transports and settings.transport not in transports:
            settings = settings.model_copy(update={"transport": transports[0]})
        return settings

    @cached_property
    def _robot_namespaces(self) -> list[str]:
        """Namespaces that contain a base and a camera. Topics of different robots must never be combined."""
        combinations = product(
            *(self.candidate_topics[name] for name in ("cmd_vel_topic", "odom_topic", "image_topic"))
        )
        prefixes = {commonpath(topics) + "/" for topics in combinations} - {"//"}
        # Exclude parents of robot namespaces, such as /fleet.
        return sorted(
            prefix for prefix in prefixes if sum(other.startswith(prefix) for other in prefixes) == 1
        )

    def _infer_namespace(self) -> str:
        if len(self._robot_namespaces) > 1:
            names = ", ".join(namespace.rstrip("/") for namespace in self._robot_namespaces)
            raise NavError(f"found multiple robots: {names}; select one with --namespace")
        return self._robot_namespaces[0].strip("/") if self._robot_namespaces else ""

    def _select_topic(self, settings: RobotSettings, setting_name: str) -> str | None:
        prefix = resolve_topic_name("_", settings.namespace).removesuffix("_")
        other_namespaces = tuple(other for other in self._robot_namespaces if not prefix.startswith(other))
        robot_topics = [
            topic
            for topic in self.candidate_topics[setting_name]
            if topic.startswith(prefix) and not topic.startswith(other_namespaces)
        ]
        topics = [topic.removeprefix(prefix) for topic in robot_topics]
        if setting_name == "image_topic":
            topics = [
                topic for topic in topics if not any(keyword in topic for keyword in _NON_CAMERA_KEYWORDS)
            ]
            topics = [
                topic for topic in topics if any(keyword in topic for keyword in _COLOR_KEYWORDS)
            ] or topics
        elif setting_name == "camera_info_topic":  # The calibration must belong to the selected camera.
            camera_namespace = resolve_topic_name(settings.image_topic, settings.namespace).rpartition("/")[0]
            topics = [topic for topic in topics if (prefix + topic).rpartition("/")[0] == camera_namespace]
        elif setting_name == "cmd_vel_topic":
            topics = [topic for topic in topics if "vel" in topic and "teleop" not in topic]
        return min(topics, key=lambda topic: (len(topic), topic), default=None)
