"""The trainer's client for the topics and reset service of one lock-step simulator."""

import time
from functools import partial

from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CompressedImage
from sensor_msgs.msg import Image as ImageMessage

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.motion import Motion, Outcome, Result
from nav_rl_ros.msg import MotionCommand, MotionResult
from nav_rl_ros.ros import cdr
from nav_rl_ros.ros.images import message_to_image
from nav_rl_ros.ros.polling import PollingClient, PollingSubscription
from nav_rl_ros.ros.qos import RELIABLE
from nav_rl_ros.ros.rclpy_internals import get_raw_publish_function
from nav_rl_ros.srv import ResetScene
from nav_rl_ros.training.envs.environment import SimulatorObservation


def _deserialize_compressed_image(data: bytes) -> Image:
    return message_to_image(deserialize_message(data, CompressedImage))


class SimulatorClient:
    """Stamps are on the simulator's clock. `poll_*` methods block briefly before returning False."""

    def __init__(self, node: Node, prefix: str, compressed: bool) -> None:
        self.result = Result(Outcome.DONE)
        self._node, self._decode_frame = (
            node,
            _deserialize_compressed_image if compressed else cdr.deserialize_image,
        )
        self._serialized_command, self._command_id, self._clock_offset_ns, self._has_result = b"", 0, 0, False
        self._command_publisher = node.create_publisher(MotionCommand, f"{prefix}motion_command", RELIABLE)
        self._publish_raw = get_raw_publish_function(self._command_publisher)
        self.reset_client = PollingClient(node, ResetScene, f"{prefix}reset_scene")
        image_type, topic = (
            (CompressedImage, "image_raw/compressed") if compressed else (ImageMessage, "image_raw")
        )
        self._frames = PollingSubscription(node, image_type, f"{prefix}camera/{topic}")
        self._ground_truth = PollingSubscription(node, PoseStamped, f"{prefix}ground_truth")
        self._results = PollingSubscription(node, MotionResult, f"{prefix}motion_result")

    def poll_connection(self) -> bool:
        # Once frames arrive, discovery is complete in both directions, so a service response cannot be lost.
        return (
            self._frames.read_until_stamp()
            and self._ground_truth.read_until_stamp()
            and self.reset_client.poll_connection()
        )

    def send_command(self, command_id: int, motion: Motion) -> None:
        self._command_id, self._has_result = command_id, False
        # Stamp with the simulator's clock: it may be on another host, and it rejects stale commands.
        self._serialized_command = cdr.serialize_command(
            command_id, time.monotonic_ns() + self._clock_offset_ns, motion
        )
        self.resend_command()

    def resend_command(self) -> None:
        self._publish_raw(self._serialized_command)

    def poll_result(self) -> bool:
        """Return True once the last command's result and the corresponding observation have been received."""
        while not self._has_result:
            if not self._results.take_message():
                self._results.wait_for_message()
                return False
            command_id, self.result = cdr.deserialize_result(self._results.latest_data)
            self._has_result = command_id == self._command_id
        return self.poll_observation(self._results.latest_stamp_ns)

    def poll_observation(self, stamp_ns: int) -> bool:
        """Return True once a pose and a frame stamped at or after `stamp_ns` have been received.

        A later frame is equivalent, because an idle bridge republishes the same image.
        """
        is_received = self._ground_truth.read_until_stamp(stamp_ns) and self._frames.read_until_stamp(
            stamp_ns
        )
        # Keep the maximum, because a message that is read late underestimates the offset.
        self._clock_offset_ns = max(
            self._clock_offset_ns, self._ground_truth.latest_stamp_ns - time.monotonic_ns()
        )
        return is_received

    def get_observation(self) -> SimulatorObservation:
        return SimulatorObservation(
            cdr.deserialize_pose(self._ground_truth.latest_data),
            partial(self._decode_frame, self._frames.latest_data),
        )

    def close(self) -> None:
        for endpoint in (self._frames, self._ground_truth, self._results, self.reset_client):
            endpoint.close()
        self._node.destroy_publisher(self._command_publisher)
