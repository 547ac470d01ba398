"""The cmd_vel publisher, which uses Twist or TwistStamped to match the base."""

from collections import deque
from collections.abc import Callable

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Twist, TwistStamped, Vector3
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import Header

from nav_rl_ros.ros.qos import RELIABLE, SENSOR

VELOCITY_TYPES = {"twist": Twist, "stamped": TwistStamped}
MONITOR_QOS = QoSProfile(
    depth=50, reliability=ReliabilityPolicy.BEST_EFFORT
)  # deep enough to drop no message
FLUSH_TIMEOUT = Duration(seconds=0.5)


def message_to_velocity(message: Twist | TwistStamped) -> tuple[float, float]:
    """Return (linear velocity in m/s, angular velocity in rad/s)."""
    twist = message.twist if isinstance(message, TwistStamped) else message
    return twist.linear.x, twist.angular.z


class VelocityPublisher:
    """Publishes on cmd_vel once `connect` has resolved the message type.

    Velocities from other publishers, on cmd_vel or cmd_vel_teleop, are passed to `on_external_command`.
    """

    def __init__(
        self, node: Node, cmd_vel_type: str, on_external_command: Callable[[float, float], None]
    ) -> None:
        self._node, self._cmd_vel_type, self._on_external_command = node, cmd_vel_type, on_external_command
        self._publisher: Publisher | None = None
        self._pending_echoes: deque[tuple[float, float]] = deque(maxlen=2 * MONITOR_QOS.depth)
        self.fault = ""
        self.connect()

    def connect(self) -> None:
        """Try to resolve the message type and create the publisher. Retry until `fault` is empty."""
        if self._publisher:
            return
        node, topic = self._node, self._node.resolve_topic_name("cmd_vel")
        subscribed_types = {
            info.topic_type.rpartition("/")[2] for info in node.get_subscriptions_info_by_topic(topic)
        }
        message_types = [
            message_type
            for name, message_type in VELOCITY_TYPES.items()
            if name == self._cmd_vel_type
            or (self._cmd_vel_type == "auto" and message_type.__name__ in subscribed_types)
        ]
        if len(message_types) != 1:
            self.fault = (
                f"{topic} has both Twist and TwistStamped subscribers; set cmd_vel_type"
                if message_types
                else f"no base subscribes to {topic}; start it, or set cmd_vel_topic"
            )
            return
        self._publisher, self.fault = node.create_publisher(message_types[0], "cmd_vel", RELIABLE), ""
        node.create_subscription(message_types[0], "cmd_vel", self._on_cmd_vel, MONITOR_QOS)
        if node.resolve_topic_name("cmd_vel_teleop") != topic:
            node.create_subscription(
                message_types[0],
                "cmd_vel_teleop",
                lambda message: self._on_external_command(*message_to_velocity(message)),
                SENSOR,
            )
        node.get_logger().info(f"publishing {message_types[0].__name__} on {topic}")

    def publish(self, linear: float, angular: float, stamp: Time) -> None:
        if not self._publisher:
            return
        twist = Twist(linear=Vector3(x=float(linear)), angular=Vector3(z=float(angular)))
        stamped_twist = TwistStamped(header=Header(stamp=stamp, frame_id="base_link"), twist=twist)
        message = stamped_twist if self._publisher.msg_type is TwistStamped else twist
        self._pending_echoes.append((linear, angular))
        self._publisher.publish(message)

    def flush(self) -> None:
        """Wait up to FLUSH_TIMEOUT for subscribers to acknowledge the last message. Call before exiting."""
        if self._publisher:
            self._publisher.wait_for_all_acked(FLUSH_TIMEOUT)

    def _on_cmd_vel(self, message: Twist | TwistStamped) -> None:
        # rclpy does not identify a message's publisher, so this node's own messages are matched by value.
        velocity = message_to_velocity(message)
        if velocity not in self._pending_echoes:
            self._on_external_command(*velocity)
            return
        while self._pending_echoes.popleft() != velocity:
            pass  # discard earlier entries, whose echoes were dropped
