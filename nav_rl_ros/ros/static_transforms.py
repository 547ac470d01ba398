"""The poses of the scanner and the camera in the base frame, from the robot settings and tf_static."""

import math
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from nav_rl_ros.core.camera import CameraMount
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import MAX_CAMERA_HEIGHT, MAX_CAMERA_PITCH_DEG, RobotSettings

FLOOR_FRAME = "base_footprint"  # REP 120; base_link may be above the floor
DEFAULT_BASE_FRAMES = ("base_link", FLOOR_FRAME)
MAX_SCANNER_TILT_DEG = 10
MAX_CAMERA_ROLL_DEG = 20
MIN_CAMERA_HEIGHT = 0.02  # metres; a lower value on tf_static is a placeholder
# Columns: the forward, left and up axes in an optical frame, whose own axes are right, down and forward.
BODY_AXES_IN_OPTICAL_FRAME = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
# Each static broadcaster latches a separate message.
TF_STATIC_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Every ROS installation includes tf2_msgs, but the ROS wheels do not.
HAS_TF = find_spec("tf2_msgs") is not None

SETTINGS_SOURCE, TF_SOURCE, DEFAULT_SOURCE = "robot YAML", "tf_static", "default"


class ResolvedCameraMount(NamedTuple):
    mount: CameraMount
    height_source: str
    pitch_source: str
    tf_mount: CameraMount | None  # from tf_static alone
    tf_fault: str  # the reason, if `tf_mount` is None

    @property
    def is_known(self) -> bool:
        return (self.height_source, self.pitch_source) != (DEFAULT_SOURCE, DEFAULT_SOURCE)


class StaticTransformBuffer:
    """Resolves a sensor frame's pose in the base frame. A value in `robot_settings` overrides tf_static."""

    def __init__(self, robot_settings: RobotSettings) -> None:
        self._robot_settings = robot_settings
        self._transforms_by_child: dict[str, TransformStamped] = {}
        self._scan_mount_cache: dict[str, tuple[Pose, bool]] = {}

    def add_transforms(self, transforms: list[TransformStamped]) -> None:
        # Replaced rather than updated, because another thread may be iterating over it.
        self._transforms_by_child = self._transforms_by_child | {
            transform.child_frame_id.lstrip("/"): transform for transform in transforms
        }
        self._scan_mount_cache = {}

    def get_scan_mount(self, frame_id: str) -> tuple[Pose, bool]:
        """Return (pose in the base frame, is upside down) for `frame_id`. Raise NavError if it is unknown."""
        if self._robot_settings.scan_mount is not None:
            x, y, yaw_deg = self._robot_settings.scan_mount
            return Pose(x, y, math.radians(yaw_deg)), self._robot_settings.scan_upside_down
        cache = self._scan_mount_cache
        if frame_id not in cache:
            cache[frame_id] = self._compute_scan_mount(frame_id.lstrip("/"))
        return cache[frame_id]

    def resolve_camera_mount(self, frame_id: str) -> ResolvedCameraMount:
        """Take the height and the pitch each from the settings, else tf_static, else their default."""
        settings = self._robot_settings
        try:
            tf_mount, tf_fault = self._compute_camera_mount(frame_id.lstrip("/")), ""
        except NavError as error:
            tf_mount, tf_fault = None, str(error)
        mount = tf_mount or CameraMount()
        height_source = pitch_source = TF_SOURCE if tf_mount else DEFAULT_SOURCE
        if settings.has_camera_height or not MIN_CAMERA_HEIGHT <= mount.z <= MAX_CAMERA_HEIGHT:
            mount = mount._replace(z=settings.camera_height)
            height_source = SETTINGS_SOURCE if settings.has_camera_height else DEFAULT_SOURCE
        if settings.camera_pitch_deg is not None:
            mount, pitch_source = (
                mount._replace(pitch=math.radians(settings.camera_pitch_deg)),
                SETTINGS_SOURCE,
            )
        return ResolvedCameraMount(mount, height_source, pitch_source, tf_mount, tf_fault)

    def _compute_scan_mount(self, frame_id: str) -> tuple[Pose, bool]:
        scanner_to_base = self._get_relative_transform(frame_id, self._get_base_frames(frame_id))
        if scanner_to_base is None:
            cause = "tf_static has no transform between them" if HAS_TF else "tf2_msgs is not installed"
            raise NavError(
                f"the scan's frame_id '{frame_id}' is not the base frame, and {cause}; "
                "set scan_mount or base_frame"
            )
        if abs(scanner_to_base[2, 2]) < math.cos(math.radians(MAX_SCANNER_TILT_DEG)):
            raise NavError(
                f"the scan's frame_id '{frame_id}' is tilted by more than {MAX_SCANNER_TILT_DEG} "
                "degrees on tf_static"
            )
        x, y = scanner_to_base[:2, 3].tolist()
        yaw, _, _ = _rotation_to_euler_angles(scanner_to_base)
        return Pose(x, y, yaw), bool(scanner_to_base[2, 2] < 0)

    def _compute_camera_mount(self, frame_id: str) -> CameraMount:
        base_frames = self._get_base_frames(frame_id)
        if frame_id in base_frames:
            raise NavError(f"the image's frame_id '{frame_id}' is the base frame")
        camera_to_base = self._get_relative_transform(frame_id, base_frames)
        if camera_to_base is None:
            raise NavError(
                f"tf_static has no transform from the base frame to the image's frame_id '{frame_id}'"
                if HAS_TF
                else "tf_static is unreadable, because tf2_msgs is not installed"
            )
        floor_frames = [name for name in self._get_frames(frame_id) if name.rpartition("/")[2] == FLOOR_FRAME]
        camera_to_floor = self._get_relative_transform(frame_id, floor_frames)
        height = float((camera_to_base if camera_to_floor is None else camera_to_floor)[2, 3])
        # Frame names do not reliably give the axis convention, but only the correct one is upright.
        for body_axes in (BODY_AXES_IN_OPTICAL_FRAME, np.eye(3)):
            yaw, pitch, roll = _rotation_to_euler_angles(camera_to_base[:3, :3] @ body_axes)
            pitch_deg, roll_deg = abs(round(math.degrees(pitch))), abs(round(math.degrees(roll)))
            if pitch_deg <= MAX_CAMERA_PITCH_DEG and roll_deg <= MAX_CAMERA_ROLL_DEG:
                x, y = camera_to_base[:2, 3].tolist()
                return CameraMount(x, y, height, yaw, pitch, roll)
        raise NavError(
            f"the image's frame_id '{frame_id}' has more than {MAX_CAMERA_PITCH_DEG} degrees of pitch "
            f"or {MAX_CAMERA_ROLL_DEG} degrees of roll on tf_static"
        )

    def _get_frames(self, frame_id: str) -> list[str]:
        """Return names that include every frame connected to `frame_id`."""
        return [frame_id, self._get_transform_to_root(frame_id)[0], *self._transforms_by_child]

    def _get_base_frames(self, frame_id: str) -> list[str]:
        if base_frame := self._robot_settings.base_frame.lstrip("/"):
            return [base_frame]
        return [name for name in self._get_frames(frame_id) if name.rpartition("/")[2] in DEFAULT_BASE_FRAMES]

    def _get_relative_transform(self, frame_id: str, target_frames: list[str]) -> np.ndarray | None:
        """Return the 4x4 transform from `frame_id` into the first connected one of `target_frames`."""
        root_frame, sensor_to_root = self._get_transform_to_root(frame_id)
        for target_root_frame, target_to_root in map(self._get_transform_to_root, target_frames):
            if target_root_frame == root_frame:
                return np.linalg.inv(target_to_root) @ sensor_to_root
        return None

    def _get_transform_to_root(self, frame_id: str) -> tuple[str, np.ndarray]:
        """Return the root frame of the tree that contains `frame_id`, and the 4x4 transform into it."""
        matrix, unvisited = np.eye(4), dict(self._transforms_by_child)
        while edge := unvisited.pop(frame_id, None):
            matrix, frame_id = _transform_to_matrix(edge) @ matrix, edge.header.frame_id.lstrip("/")
        return frame_id, matrix


class StaticTransformSubscriber(StaticTransformBuffer):
    """A buffer that `node` fills from tf_static."""

    def __init__(self, node: Node, robot_settings: RobotSettings) -> None:
        super().__init__(robot_settings)
        self._node, self._message_count = node, 0
        self._topics: set[str] = set()
        if HAS_TF:
            from tf2_msgs.msg import TFMessage

            # A namespaced robot may publish tf_static inside its namespace.
            self._topics = {node.resolve_topic_name(name) for name in ("/tf_static", "tf_static")}
            for topic in self._topics:
                node.create_subscription(TFMessage, topic, self._on_transforms, TF_STATIC_QOS)

    @property
    def is_message_pending(self) -> bool:
        """Whether the latched message of a discovered broadcaster has yet to arrive."""
        return self._message_count < sum(map(self._node.count_publishers, self._topics))

    def _on_transforms(self, message: Any) -> None:
        self.add_transforms(message.transforms)
        self._message_count += 1


def _transform_to_matrix(stamped_transform: TransformStamped) -> np.ndarray:
    translation, rotation = stamped_transform.transform.translation, stamped_transform.transform.rotation
    matrix = np.eye(4)
    matrix[:3, 3] = translation.x, translation.y, translation.z
    quaternion = np.array([rotation.x, rotation.y, rotation.z, rotation.w])
    if not (np.isfinite(matrix).all() and 0.5 < np.linalg.norm(quaternion) < 2):
        raise NavError(
            f"the transform of '{stamped_transform.child_frame_id}' on tf_static is invalid: "
            f"translation={matrix[:3, 3].tolist()}, rotation={quaternion.tolist()}"
        )
    # SciPy is avoided because importing it would take half of the base driver's startup time.
    *vector_part, w = quaternion / np.linalg.norm(quaternion)
    skew_matrix = np.cross(np.eye(3), vector_part)
    matrix[:3, :3] += 2 * w * skew_matrix + 2 * skew_matrix @ skew_matrix
    return matrix


def _rotation_to_euler_angles(rotation: np.ndarray) -> tuple[float, float, float]:
    """Return (yaw, pitch, roll) such that `rotation` is Rz(yaw) Ry(pitch) Rx(roll)."""
    return (
        math.atan2(rotation[1, 0], rotation[0, 0]),
        math.atan2(-rotation[2, 0], math.hypot(rotation[0, 0], rotation[1, 0])),
        math.atan2(rotation[2, 1], rotation[2, 2]),
    )
