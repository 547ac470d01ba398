"""Publishes the simulated laser and cameras."""

import array
import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from geometry_msgs.msg import Quaternion, TransformStamped
from rclpy.node import Node
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, CompressedImage, LaserScan
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header

from nav_rl_ros.core.camera import CameraMount, Image
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.ros.images import camera_to_message, image_to_compressed_message, image_to_message
from nav_rl_ros.ros.qos import LATCHED, RELIABLE
from nav_rl_ros.ros.static_transforms import HAS_TF
from sim_bridge.hardware.base import SimulatedBase
from sim_bridge.hardware.real_time_factor import TIME_STEP
from sim_bridge.hardware.sensors import SCAN_MAX_RANGE, SCAN_MIN_RANGE
from sim_bridge.hardware.settings import HardwareSettings
from sim_bridge.messages import BASE_FRAME, CAMERA_FRAME, make_header

STEPS_PER_IDEAL_SCAN = 2


class ScanPublisher:
    def __init__(self, node: Node) -> None:
        self._publisher = node.create_publisher(LaserScan, "scan", RELIABLE)
        self._last_scan: Scan | None = None

    def update(self, base: SimulatedBase, step_count: int, now_ns: int) -> None:
        """Publish a new sweep, if there is one, stamped with the time of its measurement."""
        if not base.scan_period and step_count % STEPS_PER_IDEAL_SCAN:
            return
        if (scan := base.get_scan()) is self._last_scan:
            return
        self._last_scan = scan
        age_ns = round((base.time - base.get_scan_time()) * 1e9)
        self._publisher.publish(
            LaserScan(
                header=make_header(now_ns - age_ns, BASE_FRAME),
                angle_min=float(scan.angles[0]),
                angle_max=float(scan.angles[-1]),
                angle_increment=float(scan.angles[1] - scan.angles[0]),
                scan_time=base.scan_period or STEPS_PER_IDEAL_SCAN * TIME_STEP,
                range_min=SCAN_MIN_RANGE,
                range_max=SCAN_MAX_RANGE,
                ranges=array.array("f", scan.ranges.astype(np.float32).tobytes()),
            )
        )


class _PendingFrame(NamedTuple):
    publish_time: float
    header: Header
    render_image: Callable[[], Image]
    render_depth: Callable[[], np.ndarray] | None


class CameraPublisher:
    """Publishes frames after the camera's latency, and renders only those that have a subscriber."""

    def __init__(self, node: Node, settings: HardwareSettings, has_depth: bool) -> None:
        self._node, self._settings, self._capture_count = node, settings, 0
        self._pending_frames: deque[_PendingFrame] = deque()
        self._image_encoders = (
            (node.create_publisher(ImageMessage, "camera/image_raw", RELIABLE), image_to_message),
            (
                node.create_publisher(CompressedImage, "camera/image_raw/compressed", RELIABLE),
                image_to_compressed_message,
            ),
        )
        self._info_publishers = [node.create_publisher(CameraInfo, "camera/camera_info", RELIABLE)]
        if has_depth:
            self._depth_publisher = node.create_publisher(ImageMessage, "camera/depth/image_raw", RELIABLE)
            self._info_publishers.append(
                node.create_publisher(CameraInfo, "camera/depth/camera_info", RELIABLE)
            )
        if HAS_TF:
            from tf2_msgs.msg import TFMessage

            self._tf_publisher = node.create_publisher(TFMessage, "tf_static", LATCHED)

    def reset(self, mount: CameraMount, now_ns: int) -> None:
        """Drop the pending frames, and publish `mount` on tf_static."""
        self._pending_frames.clear()
        if HAS_TF:
            from tf2_msgs.msg import TFMessage

            self._tf_publisher.publish(TFMessage(transforms=[_make_transform(mount, now_ns)]))
        elif mount.pitch:
            self._node.get_logger().warning(
                "tf2_msgs is not installed, so the camera's pitch is not on tf_static: "
                f"set camera_pitch_deg: {math.degrees(mount.pitch):g} in the robot YAML"
            )

    def update(self, base: SimulatedBase, step_count: int, now_ns: int) -> None:
        now = step_count * TIME_STEP
        if now * self._settings.camera_rate >= self._capture_count:
            self._capture_count += 1
            self._pending_frames.append(
                _PendingFrame(
                    now + self._settings.effective_camera_latency - 1e-6,
                    make_header(now_ns, CAMERA_FRAME),
                    base.capture_deferred(is_delayed=False),
                    base.capture_depth_deferred(is_delayed=False) if base.has_depth else None,
                )
            )
        while self._pending_frames and self._pending_frames[0].publish_time <= now:
            self._publish_frame(self._pending_frames.popleft())

    def _publish_frame(self, frame: _PendingFrame) -> None:
        for info_publisher in self._info_publishers:
            info_publisher.publish(camera_to_message(self._settings.camera, frame.header))
        if subscribed := [pair for pair in self._image_encoders if pair[0].get_subscription_count()]:
            image = frame.render_image()
            for publisher, encode in subscribed:
                publisher.publish(encode(image, frame.header))
        if frame.render_depth and self._depth_publisher.get_subscription_count():
            self._depth_publisher.publish(_depth_to_message(frame.render_depth(), frame.header))


def _depth_to_message(depths: np.ndarray, header: Header) -> ImageMessage:
    """Encode `depths` as in REP 118: millimeters, and 0 for no measurement."""
    height, width = depths.shape
    data = array.array("B", np.rint(1000 * np.nan_to_num(depths)).astype("<u2").tobytes())
    return ImageMessage(
        header=header, height=height, width=width, encoding="16UC1", step=2 * width, data=data
    )


def _make_transform(mount: CameraMount, stamp_ns: int) -> TransformStamped:
    """Return the transform from the base to the optical frame: z forward, x right, y down."""
    message = TransformStamped(header=make_header(stamp_ns, BASE_FRAME), child_frame_id=CAMERA_FRAME)
    translation = message.transform.translation
    translation.x, translation.y, translation.z = map(float, mount[:3])
    optical_rotation = Rotation.from_euler("ZYX", [-math.pi / 2, 0, -math.pi / 2])
    x, y, z, w = (Rotation.from_euler("ZYX", mount[3:]) * optical_rotation).as_quat().tolist()
    message.transform.rotation = Quaternion(x=x, y=y, z=z, w=w)
    return message
