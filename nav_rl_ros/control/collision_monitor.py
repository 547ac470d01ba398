"""Collision checks for a circular base, from the laser scan and the recently traversed path."""

import math
from collections import deque
from typing import overload

import numpy as np

from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import Pose, wrap_angle

LATERAL_MARGIN = 0.02  # m added to the base radius
LONGITUDINAL_MARGIN = 0.01  # m of additional margin in the direction of travel
MARGIN_RAMP_DISTANCE = 0.1  # m ahead at which the full lateral margin applies
COVERAGE_HALF_ANGLE = math.radians(45)
MAX_COVERAGE_GAP = math.radians(25)
SEGMENT_LIFETIME = 10.0  # s, after which a dynamic obstacle may have entered the segment
SEGMENT_TOLERANCE, SEGMENT_YAW_TOLERANCE = 0.03, math.radians(1)  # m and rad of deviation from the segment


@overload
def compute_free_distance(points: np.ndarray, radius: float, heading: float = 0.0) -> float: ...
@overload
def compute_free_distance(points: np.ndarray, radius: float, heading: np.ndarray) -> np.ndarray: ...
def compute_free_distance(
    points: np.ndarray, radius: float, heading: float | np.ndarray = 0.0
) -> float | np.ndarray:
    """Return the collision-free distance in metres along each `heading`, or inf if it is unobstructed.

    `points` are (N, 2) obstacle positions in the base frame.
    """
    angles = np.expand_dims(heading, -1)
    cos, sin = np.cos(angles), np.sin(angles)
    longitudinal = cos * points[:, 0] + sin * points[:, 1]
    lateral = cos * points[:, 1] - sin * points[:, 0]
    # Points beside the base get no margin; otherwise a base that starts inside the margin could not move.
    inflated_radius = radius + LATERAL_MARGIN * np.minimum(longitudinal / MARGIN_RAMP_DISTANCE, 1.0)
    half_chord_squared = inflated_radius**2 - lateral**2
    distances = np.where(
        (longitudinal > 0) & (half_chord_squared > 0),
        longitudinal - np.sqrt(np.abs(half_chord_squared)),
        np.inf,
    )
    return np.maximum(distances.min(axis=-1, initial=np.inf) - LONGITUDINAL_MARGIN, 0.0)


def has_scan_coverage(scan: Scan, heading: float) -> bool:
    """Return True if valid ranges cover the sector around `heading` with no gap above MAX_COVERAGE_GAP."""
    bearings = wrap_angle(scan.angles[~np.isnan(scan.ranges)] + (scan.mount.yaw - heading))
    sector_bearings = np.sort(bearings[np.abs(bearings) < COVERAGE_HALF_ANGLE])
    gap_edges = np.concatenate([[-COVERAGE_HALF_ANGLE], sector_bearings, [COVERAGE_HALF_ANGLE]])
    return bool((gap_edges[1:] - gap_edges[:-1]).max() <= MAX_COVERAGE_GAP)


class TraversedSegment:
    """The straight segment that the base most recently traversed forward, in the odometry frame."""

    def __init__(self) -> None:
        self._start_pose = Pose()
        self._samples: deque[tuple[float, float]] = deque()  # (time, metres from the start pose)

    def start_or_extend(self, pose: Pose, now: float) -> None:
        """Start a new segment at `pose`, unless `pose` lies on the current one and is aligned with it."""
        if not (self.contains_pose(pose, now) and pose.angle_to(self._start_pose) < SEGMENT_YAW_TOLERANCE):
            self._start_pose, self._samples = pose, deque()
        self.add_pose(pose, now)

    def add_pose(self, pose: Pose, now: float) -> None:
        self._samples.append((now, pose.relative_to(self._start_pose).x))
        while now - self._samples[0][0] > SEGMENT_LIFETIME:
            self._samples.popleft()

    def contains_pose(self, pose: Pose, now: float) -> bool:
        offset = pose.relative_to(self._start_pose)
        recent_distances = [
            distance for time, distance in self._samples if 0 <= now - time <= SEGMENT_LIFETIME
        ]
        return (
            bool(recent_distances)
            and abs(offset.y) <= SEGMENT_TOLERANCE
            and min(recent_distances) - SEGMENT_TOLERANCE
            <= offset.x
            <= max(recent_distances) + SEGMENT_TOLERANCE
        )
