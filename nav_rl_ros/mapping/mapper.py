"""The SLAM front end: odometry corrected by scan matching, an occupancy grid, and keyframes."""

import math
from dataclasses import dataclass

from nav_rl_ros.core.map import Map
from nav_rl_ros.core.motion import Motion, Outcome
from nav_rl_ros.core.observation import Observation, Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.mapping.keyframes import KeyframeBuffer
from nav_rl_ros.mapping.occupancy import OccupancyGridMapper, correct_pose
from nav_rl_ros.mapping.scan_matcher import ScanMatcher


@dataclass(frozen=True)
class MapperSettings:
    """Lengths are in metres and angles in radians."""

    resolution: float = 0.05  # of an empty map; a loaded map keeps its own
    clearing_range: float = 4.0
    # A scan is integrated after this much motion on odometry alone.
    update_distance: float = 0.4
    update_rotation: float = 1.5 * math.tau
    matcher_rebuild_distance: float = 1.2
    max_odometry_step: float = 0.8  # a larger displacement during one motion is an odometry reset
    min_translation: float = 0.02
    collision_half_width: float = 0.08


@dataclass(eq=False)
class Mapper:
    """Tracks `pose` and grows a map, which starts empty or from `initial_map`.

    The map frame's origin is the start pose. With `uses_external_pose`, each observation's odometry is
    instead a pose in the map frame, from a localizer or another SLAM, and is not corrected.
    """

    robot_radius: float
    settings: MapperSettings
    max_radius: float = math.inf  # metres from `start_pose` that are mapped and traversable
    initial_map: Map | None = None
    uses_external_pose: bool = False
    keyframes: KeyframeBuffer | None = None

    def __post_init__(self) -> None:
        self.pose = self.start_pose = Pose()
        self.has_scan = False
        self.revision = 0  # incremented when the grid gains a scan or a collision
        self.reset()

    def reset(self) -> None:
        """Restart the grid at the next observation, since it was drawn at wrong poses."""
        self._is_initialized = False

    def _initialize(self, observation: Observation) -> None:
        if self.uses_external_pose and observation.odometry:
            self.pose = self.start_pose = observation.odometry
        self.grid_mapper = (
            OccupancyGridMapper.from_map(self.initial_map, self.settings.clearing_range)
            if self.initial_map
            else OccupancyGridMapper(self.pose, self.settings.resolution, self.settings.clearing_range)
        )
        self.grid_mapper.add_swept_footprint(self.pose, self.pose, self.robot_radius)
        self._last_odometry: Pose | None = None
        self._rotation_since_update = self._distance_since_update = math.inf
        self._scan_matcher: ScanMatcher | None = None
        self._matcher_pose, self._matcher_scan_count, self._scan_count = self.pose, 0, 0
        self._is_initialized = True

    def update(self, observation: Observation) -> None:
        if not self._is_initialized:
            self._initialize(observation)
        settings, previous_pose, scan = self.settings, self.pose, observation.scan
        self.pose = self._predict_pose(observation)
        self._rotation_since_update += self.pose.angle_to(previous_pose)
        self._distance_since_update += (translation := self.pose.distance_to(previous_pose))
        motion, outcome = observation.last_motion or (None, None)
        is_blocked = motion is not None and motion.action.translates and outcome == Outcome.BLOCKED
        is_update_due = (
            is_blocked
            or self._rotation_since_update >= settings.update_rotation
            or self._distance_since_update >= settings.update_distance
        )
        if is_update_due and scan is not None and not self.uses_external_pose:
            self.pose = self._match_scan(scan)
        if self.pose.distance_to(self.start_pose) > self.max_radius + self.robot_radius:
            return
        if translation > settings.min_translation:
            start = previous_pose if translation <= settings.max_odometry_step else self.pose
            self.grid_mapper.add_swept_footprint(start, self.pose, self.robot_radius)
        if motion and is_blocked:
            self._add_collision(motion, translation, scan)
        if is_update_due:
            if scan is not None:
                self.grid_mapper.add_scan(scan, self.pose)
                self._scan_count += 1
            self._rotation_since_update = self._distance_since_update = 0.0
            self.has_scan, self.revision = scan is not None, self.revision + 1
        if self.keyframes is not None:
            self.keyframes.add(observation, self.pose)

    def _predict_pose(self, observation: Observation) -> Pose:
        """Advance `pose` by the odometry, or by the commanded motion if odometry is missing or was reset."""
        odometry, last_odometry = observation.odometry, self._last_odometry
        if self.uses_external_pose and odometry:
            return odometry
        self._last_odometry = odometry
        motion, outcome = observation.last_motion or (None, None)
        commanded = Pose().after(motion) if motion and outcome == Outcome.DONE else Pose()
        measured = odometry.relative_to(last_odometry) if odometry and last_odometry else commanded
        was_reset = motion is not None and measured.distance_to(Pose()) > self.settings.max_odometry_step
        return self.pose.compose(commanded if was_reset else measured)

    def _match_scan(self, scan: Scan) -> Pose:
        # Building a matcher is slow, so one serves until the robot leaves or the scan count doubles.
        has_left = self._matcher_pose.distance_to(self.pose) > self.settings.matcher_rebuild_distance
        if self._scan_count and (has_left or self._scan_count >= 2 * self._matcher_scan_count):
            self._scan_matcher = self.grid_mapper.create_scan_matcher()
            self._matcher_pose, self._matcher_scan_count = self.pose, self._scan_count
        return correct_pose(self._scan_matcher, scan, self.pose) if self._scan_matcher else self.pose

    def _add_collision(self, motion: Motion, translation: float, scan: Scan | None) -> None:
        """Mark the obstacle that blocked `motion`, unless `scan` shows it: that one may move away."""
        settings, radius = self.settings, self.robot_radius
        remaining = motion.amount - translation
        if scan is not None:
            x, y = scan.points().T
            if ((x > 0) & (x < remaining + radius) & (abs(y) < radius)).any():
                return
        # A base that blocks a motion without moving does not report the free distance.
        has_moved = translation > settings.min_translation
        free_distance = 0 if has_moved else max(remaining - 2 * settings.resolution, 0)
        self.grid_mapper.add_collision(
            self.pose, radius + settings.resolution + free_distance, settings.collision_half_width
        )
