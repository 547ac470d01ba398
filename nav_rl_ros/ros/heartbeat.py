"""Discovery heartbeats, with which a bridge on any host advertises its simulators to a trainer."""

import re
import secrets
import socket
import threading
from contextlib import suppress

from pydantic import BaseModel, Field, ValidationError
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import String

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.ros.runtime import create_wall_timer
from nav_rl_ros.ros.simulator_pool import SimulatorPool

HEARTBEAT_TOPIC = "simulator_offers"
HEARTBEAT_QOS = QoSProfile(depth=256, reliability=ReliabilityPolicy.BEST_EFFORT)  # one queue for all bridges
HEARTBEAT_PERIOD = 0.25  # seconds
HEARTBEAT_TIMEOUT = 3.0  # seconds without a heartbeat before a bridge is removed from the pool
DEFAULT_BRIDGE_NAME = "sim_bridge"  # of a bridge in the trainer's namespace, which publishes no heartbeat


def get_simulator_prefixes(bridge_prefix: str, simulator_count: int) -> list[str]:
    return (
        [f"{bridge_prefix}sim{index}/" for index in range(simulator_count)]
        if simulator_count > 1
        else [bridge_prefix]
    )


def generate_bridge_name() -> str:
    """Return a unique, valid ROS name that contains the hostname."""
    return f"on_{re.sub('[^A-Za-z0-9]+', '_', socket.gethostname()).strip('_')[:40]}_{secrets.token_hex(3)}"


class SimulatorHeartbeat(BaseModel):
    name: str = Field(pattern="^[A-Za-z](_?[A-Za-z0-9])*$", max_length=64)
    simulators: int = Field(ge=1, le=256)
    camera: Camera

    @property
    def prefixes(self) -> list[str]:
        return get_simulator_prefixes(f"{self.name}/", self.simulators)


class HeartbeatPublisher:
    """Publishes `heartbeat` from a dedicated thread, because loading a scene blocks the bridge's executor."""

    def __init__(self, node: Node, heartbeat: SimulatorHeartbeat) -> None:
        self._publisher = node.create_publisher(String, HEARTBEAT_TOPIC, HEARTBEAT_QOS)
        self._message, self._stop_event = String(data=heartbeat.model_dump_json()), threading.Event()
        self._thread = threading.Thread(target=self._publish_periodically, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop_event.set()
        self._thread.join()

    def _publish_periodically(self) -> None:
        while not self._stop_event.wait(HEARTBEAT_PERIOD):
            self._publisher.publish(self._message)


def monitor_bridges(node: Node, pool: SimulatorPool, camera: Camera) -> None:
    """Keep `pool` up to date while `node` spins.

    A bridge is discovered by its heartbeat, or by a reset_scene service in the namespace of `node`.
    One whose heartbeat does not match `camera` is rejected.
    """
    reset_service_pattern = re.compile(
        re.escape(node.get_namespace().rstrip("/")) + r"/((?:sim\d+/)?)reset_scene"
    )

    def on_heartbeat(message: String) -> None:
        with suppress(ValidationError):
            heartbeat = SimulatorHeartbeat.model_validate_json(message.data)
            if heartbeat.camera == camera:
                pool.register_bridge(heartbeat.name, heartbeat.prefixes)
            else:
                pool.reject_bridge(heartbeat.name, f"its camera is {heartbeat.camera}; expected {camera}")

    def update_pool() -> None:
        matches = (reset_service_pattern.fullmatch(name) for name, _ in node.get_service_names_and_types())
        # The ROS graph also lists a service that has clients but no server.
        if prefixes := [match[1] for match in matches if match and node.count_services(match[0])]:
            pool.register_bridge(DEFAULT_BRIDGE_NAME, prefixes)
        pool.remove_stale_bridges(HEARTBEAT_TIMEOUT)

    node.create_subscription(String, HEARTBEAT_TOPIC, on_heartbeat, HEARTBEAT_QOS)
    create_wall_timer(node, HEARTBEAT_TIMEOUT / 3, update_pool)
