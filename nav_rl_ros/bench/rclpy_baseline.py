"""Topic throughput baseline: a plain rclpy command-image round trip with no other work.

Run as a script, this module is the simulator side of the round trip.
"""

import sys
from contextlib import suppress

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import Image

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.msg import MotionCommand
from nav_rl_ros.ros.images import image_to_message
from nav_rl_ros.ros.qos import RELIABLE

RESEND_PERIOD_S = 1.0  # Only commands published before discovery completes are lost.


def _create_node(name: str, namespace: str) -> tuple[Node, SingleThreadedExecutor]:
    node, executor = Node(name, namespace=namespace, start_parameter_services=False), SingleThreadedExecutor()
    executor.add_node(node)
    return node, executor


class BaselineClient:
    def __init__(self, namespace: str) -> None:
        self._node, self._executor = _create_node("bare_client", namespace)
        self._frame_count, self._command = 0, MotionCommand(action=MotionCommand.MOVE_AHEAD, amount=0.5)
        self._command_publisher = self._node.create_publisher(MotionCommand, "motion_command", RELIABLE)
        self._node.create_subscription(Image, "camera/image_raw", self._on_image, RELIABLE)

    def step(self) -> int:
        """Publish one command and return the number of frames received: 0 until the simulator has started."""
        self._frame_count = 0
        self._command_publisher.publish(self._command)
        self._executor.spin_once(RESEND_PERIOD_S)
        return self._frame_count

    def close(self) -> None:
        self._executor.shutdown()
        self._node.destroy_node()

    def _on_image(self, _: Image) -> None:
        self._frame_count += 1


def _run_simulator(namespace: str) -> None:
    node, executor = _create_node("bare_simulator", namespace)
    image_message = image_to_message(np.zeros((Camera.height, Camera.width, 3), np.uint8))
    image_publisher = node.create_publisher(Image, "camera/image_raw", RELIABLE)
    node.create_subscription(
        MotionCommand, "motion_command", lambda _: image_publisher.publish(image_message), RELIABLE
    )
    executor.spin()


if __name__ == "__main__":
    rclpy.init()  # Installs a SIGTERM handler, so that DDS releases its shared memory.
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        _run_simulator(sys.argv[1])
