"""A differential-drive base with inertia, odometry drift, wheel slip and a configurable sensor set."""

import math
from collections import deque
from collections.abc import Callable
from typing import get_args

import numpy as np

from nav_rl_ros.core.camera import Camera, CameraMount, Image
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose, wrap_angle
from nav_rl_ros.core.simulator import FrameLighting, PhotoLighting, SensorSet
from sim_bridge.backends import open_scene
from sim_bridge.backends.mesh import MeshSimulator
from sim_bridge.hardware.obstacles import Obstacle
from sim_bridge.hardware.sensors import (
    EXPOSURE_TIME,
    SCAN_RATE_RANGE,
    BaseState,
    SimulatedCamera,
    measure_scan,
)
from sim_bridge.hardware.settings import CAMERA_LATENCY, MAX_CAMERA_PITCH_DEG
from sim_bridge.hardware.world import World

BASE_RADIUS = 0.18
SUPPORT_RADIUS = 0.12  # meters from the center to the wheels and casters, which require floor
MAX_LINEAR_VELOCITY, MAX_ANGULAR_VELOCITY = 0.25, 1.0
MAX_LINEAR_ACCELERATION, MAX_ANGULAR_ACCELERATION = 1.5, 6.0
DISTANCE_SCALE_ERROR, ROTATION_SCALE_ERROR = 0.02, 0.01  # maximum relative errors
HEADING_DRIFT_STD = math.radians(0.5)  # per square root of a meter
SLIP_PROBABILITY = 0.5  # per contact
CONTACT_RELEASE_DISTANCE = 0.005  # meters to drive before a collision counts as a new contact
HISTORY_DURATION = 2 / min(SCAN_RATE_RANGE)  # seconds; the maximum age of a measurement
_TIME_TOLERANCE = 1e-6  # seconds


def _limit_velocity(current: float, desired: float, max_speed: float, max_change: float) -> float:
    return min(max(desired, current - max_change, -max_speed), current + max_change, max_speed)


def _integrate_pose(pose: Pose, distance: float, rotation: float) -> Pose:
    x, y, yaw, _ = pose
    midpoint_yaw = yaw + rotation / 2
    return Pose(
        x + distance * math.cos(midpoint_yaw),
        y + distance * math.sin(midpoint_yaw),
        wrap_angle(yaw + rotation),
    )


class SimulatedBase:
    """A simulated base that starts at the position of maximum clearance.

    `pose`, `world`, `occupancy_grid`, `contact_count`, `has_fallen` and `distance_driven` are ground truth,
    for evaluation.
    """

    def __init__(self, simulator: MeshSimulator, seed: int, sensors: SensorSet = "ideal") -> None:
        _validate_choice("sensors", sensors, SensorSet)
        self.camera, self._is_ideal = simulator.camera, sensors == "ideal"
        self.has_scan = sensors in ("laser", "laser_depth", "ideal")
        self.has_depth = sensors in ("laser_depth", "depth")
        self.world = World(simulator, self._is_ideal)
        # Independent streams, so that the capture and scan rates do not affect the odometry noise.
        self._odometry_rng, self._scan_rng, image_rng, depth_rng, self._slip_rng, self._scan_rate_rng = (
            np.random.default_rng(seed).spawn(6)
        )
        self._simulated_camera = SimulatedCamera(simulator, image_rng, depth_rng)
        self.time = 0.0
        self.set_pose(find_max_clearance_pose(self.occupancy_grid))

    @property
    def occupancy_grid(self) -> OccupancyGrid:
        """Where the body cannot be: the scene, missing floor, and the added obstacles except people."""
        return self.world.occupancy_grid

    @property
    def camera_mount(self) -> CameraMount:
        return CameraMount(z=self.camera.mount_height, pitch=self._simulated_camera.pitch)

    def set_pose(self, pose: Pose, camera_pitch: float = 0.0, lighting: FrameLighting = "normal") -> None:
        """Teleport to `pose`, zero the odometry and counters, and resample errors, scan rate and lighting.

        `camera_pitch` is in radians, positive downward. Added obstacles remain.
        """
        _validate_choice("lighting", lighting, FrameLighting)
        if not abs(pitch_deg := round(math.degrees(camera_pitch), 6)) <= MAX_CAMERA_PITCH_DEG:
            raise SceneError(
                f"camera_pitch={pitch_deg:g} degrees exceeds the limit of {MAX_CAMERA_PITCH_DEG}"
            )
        if not all(map(math.isfinite, pose)) or self.occupancy_grid.get_clearance(np.array(pose[:2])) == 0:
            raise SceneError(f"pose={pose} is not in free space")
        clearance = self._compute_clearance(pose)
        if clearance < 0 or self._overlaps_obstacles(pose, self.world.obstacles):
            raise SceneError(f"pose={pose} is not in free space: the footprint overlaps an obstacle")
        self.pose, self.odometry, self._clearance = Pose(*map(float, pose[:3])), Pose(), clearance
        self.linear_velocity = self.angular_velocity = self.distance_driven = 0.0
        self.contact_count, self._last_contact_distance = 0, -math.inf
        self._distance_scale = 1 + self._odometry_rng.uniform(-DISTANCE_SCALE_ERROR, DISTANCE_SCALE_ERROR)
        self._rotation_scale = 1 + self._odometry_rng.uniform(-ROTATION_SCALE_ERROR, ROTATION_SCALE_ERROR)
        self.has_fallen = self._is_slipping = False
        self._simulated_camera.reset(camera_pitch, lighting)
        self.scan_period = 0.0 if self._is_ideal else 1 / self._scan_rate_rng.uniform(*SCAN_RATE_RANGE)
        self._history = deque([self._get_current_state(0.0)])
        self._last_scan: tuple[BaseState, Scan] | None = None

    def add_obstacle(self, obstacle: Obstacle) -> None:
        """Add a Box, Panel or Person. Like any change, it reaches the sensors after their latency."""
        if self._overlaps_obstacles(self.pose, [obstacle]):
            raise SceneError(f"the obstacle at pose={obstacle.pose} overlaps the base at {self.pose}")
        self.world.add_obstacle(obstacle)
        self._history[-1] = self._get_current_state(self._history[-1].angular_velocity)

    def remove_obstacle(self, obstacle: Obstacle) -> None:
        self.world.remove_obstacle(obstacle)
        self._history[-1] = self._get_current_state(self._history[-1].angular_velocity)

    def drive(self, linear_velocity: float, angular_velocity: float, duration: float) -> None:
        """Track the velocities (m/s, rad/s) for one short time step of `duration` seconds.

        On contact with an obstacle the base stalls instead of sliding. If its wheels slip, the odometry
        keeps counting. After a fall it does not move until `set_pose`.
        """
        self.time += duration
        self.linear_velocity = _limit_velocity(
            self.linear_velocity, linear_velocity, MAX_LINEAR_VELOCITY, MAX_LINEAR_ACCELERATION * duration
        )
        self.angular_velocity = _limit_velocity(
            self.angular_velocity, angular_velocity, MAX_ANGULAR_VELOCITY, MAX_ANGULAR_ACCELERATION * duration
        )
        distance, rotation = self.linear_velocity * duration, self.angular_velocity * duration
        has_moved = False
        if distance or rotation:
            has_moved = not self.has_fallen and self._move_body(distance, rotation)
            if has_moved or self._is_slipping:
                self._update_odometry(distance, rotation)
            else:
                self.linear_velocity = self.angular_velocity = 0.0
        self.world.move_people(duration, self.pose)
        self._history.append(self._get_current_state(self.angular_velocity if has_moved else 0.0))
        while len(self._history) > 1 and self._history[1].time < self.time - HISTORY_DURATION:
            self._history.popleft()

    def _move_body(self, distance: float, rotation: float) -> bool:
        """Move and return True, or else record a contact."""
        pose, path_length = _integrate_pose(self.pose, distance, rotation), abs(distance)
        # No contact with the scene is possible until the distance driven exceeds the last computed clearance.
        if (clearance := self._clearance - path_length) < 0:
            clearance = self._compute_clearance(pose)
        if clearance >= 0 and not (distance and self._overlaps_obstacles(pose, self.world.obstacles)):
            self.pose, self._clearance = pose, clearance
            self.distance_driven += path_length
            return True
        self.has_fallen = self.world.compute_drop_distance(pose) < SUPPORT_RADIUS
        if self.has_fallen or self.distance_driven - self._last_contact_distance > CONTACT_RELEASE_DISTANCE:
            self.contact_count += 1
            can_slip = not (self._is_ideal or self.has_fallen)
            self._is_slipping = can_slip and self._slip_rng.random() < SLIP_PROBABILITY
        self._last_contact_distance = self.distance_driven
        return False

    def _compute_clearance(self, pose: Pose) -> float:
        """Return the meters that the base can move from `pose` without a contact with the scene or a fall."""
        return min(
            self.world.compute_scene_distance(pose) - BASE_RADIUS,
            self.world.compute_drop_distance(pose) - SUPPORT_RADIUS,
        )

    def _overlaps_obstacles(self, pose: Pose, obstacles: list[Obstacle]) -> bool:
        return any(
            self.world.compute_obstacle_distance(pose, obstacle) < BASE_RADIUS for obstacle in obstacles
        )

    def _update_odometry(self, distance: float, rotation: float) -> None:
        path_length = abs(distance)
        drift = (
            self._odometry_rng.normal(0, HEADING_DRIFT_STD * math.sqrt(path_length)) if path_length else 0.0
        )
        self.odometry = _integrate_pose(
            self.odometry, distance * self._distance_scale, rotation * self._rotation_scale + drift
        )

    def _get_current_state(self, angular_velocity: float) -> BaseState:
        return BaseState(self.time, self.pose, angular_velocity, self.world.get_obstacle_poses())

    def _get_state_at(self, time: float) -> BaseState:
        """Return the last state at or before `time`, or the state at `set_pose` if that is later."""
        states = (state for state in reversed(self._history) if state.time <= time + _TIME_TOLERANCE)
        return next(states, self._history[0])

    def _get_scan_state(self) -> BaseState:
        if self._is_ideal:
            return self._history[-1]
        # A sweep is measured at its start, and becomes available when the next one starts.
        return self._get_state_at((self.time // self.scan_period - 1) * self.scan_period)

    def _get_camera_state(self, is_delayed: bool) -> BaseState:
        return self._get_state_at(self.time - (CAMERA_LATENCY if is_delayed and not self._is_ideal else 0.0))

    def get_scan_time(self) -> float:
        """Return the `time` at which the result of `get_scan` was measured."""
        return self._get_scan_state().time

    def get_scan(self) -> Scan:
        """Return the last complete sweep; the same object until the next. `ideal` measures on each call."""
        if not self.has_scan:
            raise SceneError("get_scan requires sensors=laser, laser_depth or ideal")
        state = self._get_scan_state()
        if self._is_ideal or self._last_scan is None or self._last_scan[0] is not state:
            self._last_scan = state, measure_scan(self.world, state, self._scan_rng)
        return self._last_scan[1]

    def capture_deferred(self, is_delayed: bool = True) -> Callable[[], Image]:
        """Return a function that renders the frame that arrives now; unless `is_delayed`, is exposed now."""
        exposure_time = 0.0 if self._is_ideal else EXPOSURE_TIME
        return self._simulated_camera.capture_frame(self._get_camera_state(is_delayed), exposure_time)

    def capture_depth_deferred(self, is_delayed: bool = True) -> Callable[[], np.ndarray]:
        """Like `capture_deferred`, for `DepthImage.depths`."""
        if not self.has_depth:
            raise SceneError("capture_depth_deferred requires sensors=laser_depth or depth")
        return self._simulated_camera.capture_depth(self._get_camera_state(is_delayed))

    def capture_image(
        self, pose: Pose, camera: Camera | None = None, lighting: PhotoLighting = "normal"
    ) -> Image:
        """Render a goal image from `pose`, tilted by `pose.pitch`, with independently sampled lighting."""
        _validate_choice("lighting", lighting, PhotoLighting)
        return self._simulated_camera.capture_photo(
            pose, camera or self.camera, lighting, self.world.get_obstacle_poses()
        )


def _validate_choice(name: str, value: str, literal_type: object) -> None:
    if value not in get_args(literal_type):
        raise SceneError(f"{name}={value!r} must be one of {', '.join(get_args(literal_type))}")


def find_max_clearance_pose(grid: OccupancyGrid) -> Pose:
    return Pose(*grid.get_cell_centers(grid.clearances == grid.clearances.max())[0].tolist())


def open_base(scene: str, camera: Camera, seed: int, sensors: SensorSet = "ideal") -> SimulatedBase:
    if scene.startswith("thor:") or not isinstance(simulator := open_scene(scene, camera), MeshSimulator):
        raise SceneError(f"a simulated robot requires a built-in room or a .glb file, got scene={scene!r}")
    return SimulatedBase(simulator, seed, sensors)
