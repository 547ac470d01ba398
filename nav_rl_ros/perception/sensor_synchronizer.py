"""Interpolation of a moving robot's odometry, scans and SLAM poses to a frame's capture time."""

import bisect
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import MAX_POSITION_JUMP, Pose, wrap_angle

ODOMETRY_BUFFER_SIZE = 1000  # messages
MAX_ODOMETRY_GAP, MAX_SCAN_AGE = 0.5, 0.3  # seconds
MAX_BASE_SPEED = 2.0  # m/s
# Seconds. A frame stamp further than this from the base's clock is from another clock, or is unset.
MAX_LATENCY = 1.0
STEADY_HEADING_WINDOW, STEADY_HEADING_TOLERANCE = 0.5, math.radians(1.5)


class _StampedScan(NamedTuple):
    time: float  # of the first ray
    duration: float
    scan: Scan


class SensorSynchronizer:
    """Input stamps use the base's clock. Internal times remain monotonic if that clock jumps backward."""

    def __init__(self) -> None:
        self._odometry: deque[tuple[float, Pose]] = deque(maxlen=ODOMETRY_BUFFER_SIZE)
        self._scans: deque[_StampedScan] = deque(maxlen=60)
        self._pending_slam_poses: deque[tuple[float, Pose]] = deque(maxlen=60)
        self._odometry_offset, self._time_offset = Pose(), 0.0  # compensate odometry and clock resets
        self._odometry_origin: Pose | None = None  # in the SLAM frame
        self.elapsed_time = 0.0  # seconds; odometry gaps are capped, because a forward clock jump creates one

    @property
    def latest_time(self) -> float:
        return self._odometry[-1][0] if self._odometry else -math.inf

    def add_odometry(self, stamp: float, pose: Pose) -> None:
        if stamp and stamp + self._time_offset < self.latest_time - MAX_LATENCY:
            # Insert a gap, so that no pose is interpolated across the jump.
            self._time_offset = self.latest_time + 2 * MAX_ODOMETRY_GAP - stamp
        time = stamp + self._time_offset
        if time <= self.latest_time or not all(map(math.isfinite, pose)):
            return
        pose = pose._replace(pitch=0.0)
        if self._odometry:
            last_pose, duration = self._odometry[-1][1], time - self.latest_time
            self.elapsed_time += min(duration, 2 * MAX_ODOMETRY_GAP)
            if (
                last_pose.distance_to(self._odometry_offset.compose(pose))
                > MAX_POSITION_JUMP + MAX_BASE_SPEED * duration
            ):
                # Odometry reset: keep the trajectory continuous.
                self._odometry_offset = last_pose.compose(Pose().relative_to(pose))
        self._odometry.append((time, self._odometry_offset.compose(pose)))
        while self._pending_slam_poses and self._pending_slam_poses[0][0] <= self.latest_time:
            slam_time, slam_pose = self._pending_slam_poses.popleft()
            # A latched pose may be older than the buffer; SLAM publishes again once the robot moves.
            odometry = self.interpolate_odometry(max(slam_time, self._odometry[0][0]))
            if odometry is not None:
                self._odometry_origin = slam_pose.compose(Pose().relative_to(odometry))

    def add_scan(self, stamp: float, duration: float, scan: Scan) -> None:
        self._scans.append(_StampedScan(stamp + self._time_offset, duration, scan))

    def add_slam_pose(self, stamp: float, pose: Pose) -> None:
        if all(map(math.isfinite, pose)):
            self._pending_slam_poses.append((stamp + self._time_offset, pose._replace(pitch=0.0)))

    def transform_to_slam_frame(self, odometry: Pose) -> Pose | None:
        """Extrapolate the last SLAM pose to `odometry`, because SLAM poses are sparse and delayed."""
        return None if self._odometry_origin is None else self._odometry_origin.compose(odometry)

    def estimate_capture_time(self, stamp: float, receive_time: float) -> float | None:
        """Return the capture time of a frame, or None if it is unknown.

        If `stamp` is from another clock, use `receive_time`, provided that the base was not rotating.
        """
        if abs(stamp + self._time_offset - receive_time) <= MAX_LATENCY and stamp > 0:
            return stamp + self._time_offset
        earlier_pose, latest_pose = (
            self.interpolate_odometry(receive_time - STEADY_HEADING_WINDOW),
            self.interpolate_odometry(receive_time),
        )
        is_heading_steady = (
            earlier_pose is not None
            and latest_pose is not None
            and earlier_pose.angle_to(latest_pose) < STEADY_HEADING_TOLERANCE
        )
        return receive_time if is_heading_steady else None

    def interpolate_odometry(self, time: float) -> Pose | None:
        next_index = bisect.bisect_left(self._odometry, time, key=lambda entry: entry[0])
        if next_index == len(self._odometry):
            return None
        (start_time, start_pose), (end_time, end_pose) = (
            self._odometry[max(next_index - 1, 0)],
            self._odometry[next_index],
        )
        if time == end_time:
            return end_pose
        if time < start_time or end_time - start_time > MAX_ODOMETRY_GAP:
            return None
        fraction = (time - start_time) / (end_time - start_time)
        return Pose(
            start_pose.x + fraction * (end_pose.x - start_pose.x),
            start_pose.y + fraction * (end_pose.y - start_pose.y),
            start_pose.yaw + fraction * wrap_angle(end_pose.yaw - start_pose.yaw),
        )

    def get_deskewed_scan(self, time: float) -> Scan | None:
        """Return the scan nearest to `time`, motion-compensated to the base pose at `time`."""
        base_pose = self.interpolate_odometry(time)
        for stamped_scan in sorted(self._scans, key=lambda stamped_scan: abs(stamped_scan.time - time)):
            if base_pose is None or abs(stamped_scan.time - time) > MAX_SCAN_AGE:
                break
            first_pose, last_pose = (
                self.interpolate_odometry(stamped_scan.time),
                self.interpolate_odometry(stamped_scan.time + stamped_scan.duration),
            )
            if first_pose is not None and last_pose is not None:
                # Deskew rotation only: the base translates just 1-2 cm during a scan.
                yaw_offsets = np.linspace(
                    0, wrap_angle(last_pose.yaw - first_pose.yaw), len(stamped_scan.scan.angles)
                )
                midpoint_pose = Pose(
                    (first_pose.x + last_pose.x) / 2, (first_pose.y + last_pose.y) / 2, first_pose.yaw
                )
                mount = midpoint_pose.relative_to(base_pose).compose(stamped_scan.scan.mount)
                return Scan(stamped_scan.scan.angles + yaw_offsets, stamped_scan.scan.ranges, mount)
        return None
