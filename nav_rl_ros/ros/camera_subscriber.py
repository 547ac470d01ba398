"""Camera subscription with timeout and frozen-image detection."""

import math
from collections.abc import Callable

import xxhash
from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import ErrorCode, NavigationFailure
from nav_rl_ros.ros import cdr
from nav_rl_ros.ros.clock import get_steady_time
from nav_rl_ros.ros.qos import SENSOR

CAMERA_TIMEOUT = 1.0  # seconds
# Excluded from the image hash, as are the last four bytes: they contain the stamp and uninitialized padding.
HEADER_BYTES = 128


class CameraSubscriber:
    """Stores the latest frame in serialized form, and deserializes it on demand.

    The `last_*_time` attributes are in `get_steady_time` seconds; `stamp` is the camera's (sec, nanosec).
    While `allows_repeated_image()` is True, an image that is unchanged after a motion is not a fault.
    """

    def __init__(
        self,
        node: Node,
        robot_settings: RobotSettings,
        callback_group: CallbackGroup,
        on_image_change: Callable[[], None],
        allows_repeated_image: Callable[[], bool],
    ) -> None:
        self.stamp = (0, 0)
        self.last_received_time = self.last_new_frame_time = self.last_change_time = -math.inf
        self.camera_info: CameraInfo | None = None
        self._node, self._on_image_change, self._allows_repeated_image = (
            node,
            on_image_change,
            allows_repeated_image,
        )
        self._serialized_frame, self._image_hash = b"", 0
        self._change_expected_since = math.inf  # time of the first motion since the image last changed
        is_compressed = robot_settings.transport == "compressed"
        self._message_type = CompressedImage if is_compressed else Image
        topic = "camera/image_raw/compressed" if is_compressed else "camera/image_raw"
        self.topic = node.create_subscription(
            self._message_type, topic, self._on_frame, SENSOR, raw=True, callback_group=callback_group
        ).topic_name
        self._info_subscription = node.create_subscription(
            CameraInfo, "camera/camera_info", self._on_camera_info, SENSOR, callback_group=callback_group
        )

    @property
    def frame_time(self) -> float:
        """The latest frame's time in seconds. It is comparable only with other frames of this camera."""
        return self.stamp[0] + self.stamp[1] * 1e-9 or self.last_new_frame_time

    @property
    def reflects_last_motion(self) -> bool:
        return self._change_expected_since == math.inf or self._allows_repeated_image()

    @property
    def is_camera_info_pending(self) -> bool:
        return (
            self.camera_info is None and self._node.count_publishers(self._info_subscription.topic_name) > 0
        )

    def expect_change(self) -> None:
        self._change_expected_since = min(self._change_expected_since, get_steady_time(self._node))

    def get_message(self) -> Image | CompressedImage:
        return deserialize_message(self._serialized_frame, self._message_type)

    def get_fault(self) -> NavigationFailure | None:
        cutoff_time = get_steady_time(self._node) - CAMERA_TIMEOUT
        if self.last_received_time < cutoff_time:
            return NavigationFailure(ErrorCode.CAMERA_SILENT, f"no frames on {self.topic}")
        if self.last_new_frame_time < cutoff_time:
            return NavigationFailure(ErrorCode.CAMERA_FROZEN, f"{self.topic} is repeating one stamp")
        if self._change_expected_since < cutoff_time and not self._allows_repeated_image():
            return NavigationFailure(
                ErrorCode.CAMERA_FROZEN, f"the robot moved, but the image is unchanged on {self.topic}"
            )
        return None

    def _on_camera_info(self, camera_info: CameraInfo) -> None:
        self.camera_info = camera_info

    def _on_frame(self, data: bytes) -> None:
        self.last_received_time = get_steady_time(self._node)
        stamp = divmod(cdr.read_stamp_ns(data), 10**9)
        if stamp == self.stamp and any(stamp):
            return
        image_hash = xxhash.xxh3_64_intdigest(memoryview(data)[HEADER_BYTES:-4])
        self._serialized_frame, self.stamp, self.last_new_frame_time = data, stamp, self.last_received_time
        if image_hash != self._image_hash:
            self._image_hash, self.last_change_time = image_hash, self.last_received_time
            self._change_expected_since = math.inf
            self._on_image_change()
