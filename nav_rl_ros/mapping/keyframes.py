"""Keyframe selection: the posed frames and scans that a map keeps."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from nav_rl_ros.core.camera import Camera, CameraMount, Picture
from nav_rl_ros.core.errors import NavError, PictureError
from nav_rl_ros.core.observation import Observation, Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import Recording
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.mapping.occupancy import OccupancyGridMapper, correct_pose
from nav_rl_ros.storage.frames import JpegFrames

MAX_KEYFRAMES = 10_000


@dataclass(frozen=True)
class KeyframeSettings:
    # The yaw between the keyframes of a full rotation, as a fraction of the horizontal field of view and
    # as bounds in radians. Most of the scene is then observed twice.
    yaw_spacing_fraction: float = 0.4
    yaw_spacing_range: tuple[float, float] = (math.radians(15), math.radians(45))
    # A frame is redundant if a keyframe is within this many metres and this fraction of the yaw spacing.
    min_distance: float = 0.2
    min_yaw_fraction: float = 0.6


class _Keyframe(NamedTuple):
    pose: Pose
    odometry: Pose
    scan: Scan | None


class KeyframeBuffer:
    def __init__(self, robot_settings: RobotSettings, settings: KeyframeSettings) -> None:
        self._robot_settings, self._settings = robot_settings, settings
        self._camera = Camera()
        self._mount: CameraMount | None = None
        self._frames = JpegFrames()
        self._keyframes: list[_Keyframe] = []

    def __len__(self) -> int:
        return len(self._keyframes)

    @property
    def yaw_spacing(self) -> float:
        """Radians between the keyframes of a full rotation. Valid after the first keyframe."""
        lower, upper = self._settings.yaw_spacing_range
        spacing = self._settings.yaw_spacing_fraction * math.radians(self._camera.horizontal_fov_deg)
        return min(max(spacing, lower), upper)

    def add(self, observation: Observation, pose: Pose) -> None:
        """Keep `observation`, made at `pose`, unless it is redundant."""
        if observation.odometry is None:
            raise NavError("a survey requires odometry, but none was received")
        if not self._keyframes:
            self._set_camera(observation.picture)
        min_angle = self._settings.min_yaw_fraction * self.yaw_spacing
        if any(
            pose.distance_to(other.pose) < self._settings.min_distance
            and pose.angle_to(other.pose) < min_angle
            for other in reversed(self._keyframes)
        ):
            return
        if len(self) >= MAX_KEYFRAMES:
            raise NavError(f"the survey is full: the limit is {MAX_KEYFRAMES} frames")
        height, width, _ = observation.picture.image.shape
        if (width, height) != (self._camera.width, self._camera.height):
            raise PictureError(f"the camera's frames changed size during the survey, to {width}x{height}")
        self._set_camera(observation.picture)  # tf_static may arrive after the first frame
        self._frames.append(observation.picture.image)
        self._keyframes.append(_Keyframe(pose, observation.odometry, observation.scan))

    def to_recording(self, grid_mapper: OccupancyGridMapper, refine_poses: bool) -> Recording:
        """With `refine_poses`, match every scan to the final grid: early ones had few scans to match."""
        poses, odometry, scans = map(list, zip(*self._keyframes, strict=True))
        if refine_poses:
            matcher = grid_mapper.create_scan_matcher()
            poses = [correct_pose(matcher, scan, pose) for pose, _, scan in self._keyframes]
        grid, has_scans = grid_mapper.get_occupancy_grid(), any(scans)
        return Recording(
            self._camera,
            self._frames[: len(poses)],  # an interrupt may have come between a frame and its pose
            poses,
            odometry=odometry,
            scans=scans if has_scans else None,
            floor=grid,
            hits=grid_mapper.get_hit_mask() & grid.blocked if has_scans else None,
            mount=self._mount,
        )

    def _set_camera(self, frame: Picture) -> None:
        if frame.vertical_fov_deg is None:
            raise PictureError(
                f"a survey requires the camera's calibration, from {self._robot_settings.camera_info_topic}"
            )
        height, width, _ = frame.image.shape
        mount_height = frame.mount.z if frame.mount else self._robot_settings.camera_height
        self._camera, self._mount = Camera(width, height, frame.vertical_fov_deg, mount_height), frame.mount
