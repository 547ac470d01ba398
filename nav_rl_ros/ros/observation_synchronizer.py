"""Time-synchronized observations from the messages of a moving robot, live or from a rosbag."""

import math
from collections import deque
from dataclasses import replace

from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.observation import Observation
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.perception.sensor_synchronizer import SensorSynchronizer
from nav_rl_ros.ros.images import message_to_picture
from nav_rl_ros.ros.messages import message_to_pose, stamp_to_seconds
from nav_rl_ros.ros.scan_subscriber import message_to_scan
from nav_rl_ros.ros.static_transforms import StaticTransformBuffer

POSE_TYPES = {
    "geometry_msgs/msg/PoseStamped": PoseStamped,
    "geometry_msgs/msg/PoseWithCovarianceStamped": PoseWithCovarianceStamped,
    "nav_msgs/msg/Odometry": Odometry,
}
SYNC_DELAY = 0.25  # seconds that a frame is buffered until the matching scan and odometry arrive
# A frame is decoded only if the robot has moved by one of these since the last keyframe.
MIN_KEYFRAME_DISTANCE, MIN_KEYFRAME_ANGLE = 0.1, math.radians(8)
MAX_QUEUE_LENGTH = 60


class ObservationSynchronizer:
    """Pairs each camera frame with the pose and scan at its capture time, and appends it to `observations`.

    While frames are being dropped, `fault` gives the reason.
    """

    def __init__(self, robot_settings: RobotSettings, uses_slam: bool) -> None:
        self._robot_settings, self._uses_slam = robot_settings, uses_slam
        self.sensor_synchronizer, self.static_transforms = (
            SensorSynchronizer(),
            StaticTransformBuffer(robot_settings),
        )
        self.observations: deque[Observation] = deque(maxlen=MAX_QUEUE_LENGTH)
        self.fault = f"no frames on {robot_settings.image_topic}"
        self._scan_fault = ""
        self._camera_info: CameraInfo | None = None
        self._pending_frames: deque[tuple[float, Image | CompressedImage]] = deque(maxlen=MAX_QUEUE_LENGTH)
        self._last_frame_stamp = 0.0
        self._last_keyframe_pose: Pose | None = None

    def on_odometry(self, message: Odometry) -> None:
        self.sensor_synchronizer.add_odometry(
            stamp_to_seconds(message.header.stamp), message_to_pose(message.pose.pose)
        )
        self.flush_frames(self.sensor_synchronizer.latest_time - SYNC_DELAY)

    def on_slam_pose(self, message: PoseStamped | PoseWithCovarianceStamped | Odometry) -> None:
        pose = message.pose if isinstance(message, PoseStamped) else message.pose.pose
        self.sensor_synchronizer.add_slam_pose(stamp_to_seconds(message.header.stamp), message_to_pose(pose))

    def on_scan(self, message: LaserScan) -> None:
        try:
            scan = message_to_scan(message, *self.static_transforms.get_scan_mount(message.header.frame_id))
            self._scan_fault = ""
        except NavError as error:
            self._scan_fault = str(error)
            return
        self.sensor_synchronizer.add_scan(
            stamp_to_seconds(message.header.stamp), message.time_increment * len(scan.ranges), scan
        )

    def on_camera_info(self, message: CameraInfo) -> None:
        self._camera_info = message

    def on_frame(self, message: Image | CompressedImage) -> None:
        stamp = stamp_to_seconds(message.header.stamp)
        if stamp and stamp == self._last_frame_stamp:
            return  # a frozen camera's repeated frame must not be paired with a newer pose
        self._last_frame_stamp = stamp
        latest_time = self.sensor_synchronizer.latest_time
        if latest_time == -math.inf:
            self.fault = f"no odometry on {self._robot_settings.odom_topic}"
        elif (capture_time := self.sensor_synchronizer.estimate_capture_time(stamp, latest_time)) is None:
            self.fault = "the camera and base clocks differ, so frames are dropped while the robot rotates"
        else:
            self._pending_frames.append((capture_time, message))

    def flush_frames(self, max_capture_time: float) -> None:
        """Process the buffered frames that were captured at or before `max_capture_time`."""
        while self._pending_frames and self._pending_frames[0][0] <= max_capture_time:
            try:
                self._process_frame(*self._pending_frames.popleft())
                self.fault = ""
            except NavError as error:
                self.fault = str(error)

    def _process_frame(self, capture_time: float, frame: Image | CompressedImage) -> None:
        odometry, last_pose = (
            self.sensor_synchronizer.interpolate_odometry(capture_time),
            self._last_keyframe_pose,
        )
        if odometry is None:
            raise NavError(f"no odometry on {self._robot_settings.odom_topic} at the frame's capture time")
        if (
            last_pose
            and odometry.distance_to(last_pose) < MIN_KEYFRAME_DISTANCE
            and odometry.angle_to(last_pose) < MIN_KEYFRAME_ANGLE
        ):
            return
        scan = self.sensor_synchronizer.get_deskewed_scan(capture_time)
        if scan is None and self._robot_settings.has_scan:
            raise NavError(
                self._scan_fault
                or f"no scan on {self._robot_settings.scan_topic}; if the robot has no scanner, "
                "set has_scan to false"
            )
        pose = self.sensor_synchronizer.transform_to_slam_frame(odometry) if self._uses_slam else odometry
        if pose is None:
            raise NavError("no SLAM pose has been received on pose_topic")
        if self._camera_info is None:
            raise NavError(f"no calibration on {self._robot_settings.camera_info_topic}")
        mount = self.static_transforms.resolve_camera_mount(frame.header.frame_id).mount
        picture = replace(message_to_picture(frame, self._camera_info), mount=mount)
        self.observations.append(Observation(picture, pose, scan))
        self._last_keyframe_pose = odometry
