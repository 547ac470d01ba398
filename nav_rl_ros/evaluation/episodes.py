"""Episode sampling for the robot protocol: start poses, goal poses and goal images from ground truth."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from nav_rl_ros.core.camera import Camera, Image, Picture
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.occupancy_grid import OccupancyGrid, find_largest_component
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.simulator import FrameLighting, PhotoLighting, SensorSet
from nav_rl_ros.evaluation.in_process_robot import MobileBase
from nav_rl_ros.planning.grid_planner import GridPlanner

ROBOT_RADIUS, MIN_CLEARANCE, MIN_START_GOAL_DISTANCE = 0.18, 0.25, 1.5  # meters
TALL_CAMERA, LOW_CAMERA = Camera(640, 480, 60.0, 1.0), Camera(250, 250, 60.0, 0.25)
PHONE_HEIGHT_RANGE, PHONE_FOV_RANGE_DEG, MAX_PHONE_PITCH = (1.0, 1.4), (50.0, 70.0), math.radians(5)
EDGE_DENSITY_SAMPLE_COUNT = 100
MAX_SAMPLING_ATTEMPTS = 10_000
EPISODE_TIME_LIMIT_S = 600.0  # simulated


class GroundTruthBase(MobileBase, Protocol):
    """A simulated base that exposes the ground truth needed for evaluation."""

    pose: Pose
    contact_count: int
    distance_driven: float

    @property
    def occupancy_grid(self) -> OccupancyGrid: ...

    def set_pose(self, pose: Pose, camera_pitch: float = 0.0, lighting: FrameLighting = "normal") -> None: ...

    def capture_image(
        self, pose: Pose, camera: Camera | None = None, lighting: PhotoLighting = "normal"
    ) -> Image: ...


BaseFactory = Callable[[str, Camera, int, SensorSet], GroundTruthBase]  # scene, camera, seed, sensors


class Episode(NamedTuple):
    start: Pose
    target: Pose
    geodesic_distance: float  # meters
    goal_image: Picture
    camera_pitch: float = 0.0  # of the robot's camera, in radians, positive downward
    lighting: FrameLighting = "normal"
    time_limit: float = EPISODE_TIME_LIMIT_S


def compute_edge_density(image: Image) -> float:
    return float(np.count_nonzero(cv2.Canny(image, 50, 150)) / image[..., 0].size)


def sample_phone_camera(rng: np.random.Generator) -> Camera:
    return Camera(640, 480, rng.uniform(*PHONE_FOV_RANGE_DEG), rng.uniform(*PHONE_HEIGHT_RANGE))


class EpisodeSampler:
    """The order of the draws from `rng` and of the captures from `base` defines the seeded episodes."""

    def __init__(self, base: GroundTruthBase, rng: np.random.Generator) -> None:
        self._base, self._rng, grid = base, rng, base.occupancy_grid
        self._traversable = find_largest_component(grid.clearances >= ROBOT_RADIUS)
        self._is_valid_cell = self._traversable & (grid.clearances >= MIN_CLEARANCE)
        self._valid_positions = grid.get_cell_centers(self._is_valid_cell)
        if not len(self._valid_positions):
            raise SceneError(f"the room has no free cell with a clearance of at least {MIN_CLEARANCE} m")
        self._reference_poses = [self.sample_pose() for _ in range(EDGE_DENSITY_SAMPLE_COUNT)]

    @cached_property
    def _planner(self) -> GridPlanner:
        return GridPlanner(self._base.occupancy_grid, self._traversable)

    @cached_property
    def median_edge_density(self) -> float:
        images = map(self._base.capture_image, self._reference_poses)
        return float(np.median(list(map(compute_edge_density, images))))

    def sample_pose(self) -> Pose:
        x, y = self._rng.choice(self._valid_positions).tolist()
        return Pose(x, y, self._rng.uniform(-math.pi, math.pi))

    def is_valid_pose(self, pose: Pose) -> bool:
        return bool(self._is_valid_cell[self._base.occupancy_grid.get_cell_indices(np.array(pose[:2]))])

    def sample_episode(self, require_texture: bool = True, use_phone_camera: bool = False) -> Episode:
        """Sample start and goal poses. `require_texture` rejects goals below the median edge density."""
        min_edge_density = self.median_edge_density
        for _ in range(MAX_SAMPLING_ATTEMPTS):
            start_pose, goal_pose = self.sample_pose(), self.sample_pose()
            if start_pose.distance_to(goal_pose) < MIN_START_GOAL_DISTANCE:
                continue
            image = self._base.capture_image(goal_pose)
            if not require_texture or compute_edge_density(image) >= min_edge_density:
                goal_image = self._capture_phone_image(goal_pose) if use_phone_camera else Picture(image)
                return self.create_episode(start_pose, goal_pose, goal_image)
        raise SceneError(f"the room has no start and goal poses at least {MIN_START_GOAL_DISTANCE} m apart")

    def create_episode(self, start_pose: Pose, goal_pose: Pose, goal_image: Picture) -> Episode:
        cost_to_go = self._planner.compute_cost_to_go(np.array(goal_pose[:2]))
        geodesic_distance = cost_to_go[self._planner.find_nearest_nodes(np.array(start_pose[:2]))]
        return Episode(start_pose, goal_pose, float(geodesic_distance), goal_image)

    def _capture_phone_image(self, pose: Pose) -> Picture:
        """Render `pose` with a random height, pitch and FOV. The returned Picture includes the FOV."""
        camera = sample_phone_camera(self._rng)
        pitched_pose = pose._replace(pitch=self._rng.uniform(-MAX_PHONE_PITCH, MAX_PHONE_PITCH))
        return Picture(self._base.capture_image(pitched_pose, camera), camera.vertical_fov_deg)
