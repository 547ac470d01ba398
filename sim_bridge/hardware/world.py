"""The geometry around a simulated base: the scene and the obstacles added to it."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose
from sim_bridge.backends.mesh import MeshSimulator
from sim_bridge.backends.mesh.top_down import STEP_HEIGHT
from sim_bridge.hardware.obstacles import Obstacle, Person
from sim_bridge.hardware.ray_caster import RayCaster

LASER_HEIGHT = 0.18  # meters

type ObstaclePoses = tuple[tuple[Obstacle, Pose], ...]


class World:
    """Answers distance and ray queries.

    If `is_ideal`, every blocked cell of `occupancy_grid`, including missing floor, is solid and is scanned.
    Otherwise the body, the laser plane and the floor each have their own geometry.
    """

    def __init__(self, simulator: MeshSimulator, is_ideal: bool) -> None:
        self._simulator, self._is_ideal = simulator, is_ideal
        self._body_height = max(simulator.camera.mount_height, 0.0 if is_ideal else LASER_HEIGHT)
        self._scan_heights = (STEP_HEIGHT, self._body_height) if is_ideal else (LASER_HEIGHT, LASER_HEIGHT)
        self._scene_grid = self.occupancy_grid = simulator.get_occupancy_grid(self._body_height)
        self._body_caster = RayCaster.from_grid(
            self._scene_grid
            if is_ideal
            else simulator.free_space.get_slice_grid(STEP_HEIGHT, self._body_height)
        )
        self._floor_caster = None if is_ideal else RayCaster.from_grid(simulator.free_space.floor_grid)
        self.obstacles: list[Obstacle] = []

    @cached_property
    def _scan_caster(self) -> RayCaster:
        if self._is_ideal:
            return self._body_caster
        return RayCaster.from_grid(self._simulator.free_space.get_slice_grid(*self._scan_heights))

    def add_obstacle(self, obstacle: Obstacle) -> None:
        if isinstance(obstacle, Person):
            distances = np.arange(0, obstacle.path_length, self._scene_grid.resolution)
            for x, y in map(obstacle.interpolate_position, distances):
                if self.occupancy_grid.get_clearance(np.array([x, y])) == 0:
                    raise SceneError(f"the person's waypoints lead through an obstacle at ({x:.2f}, {y:.2f})")
        self.obstacles.append(obstacle)
        self.occupancy_grid = self.make_occupancy_grid(include_people=False)

    def remove_obstacle(self, obstacle: Obstacle) -> None:
        if obstacle not in self.obstacles:
            raise SceneError(f"the scene does not contain this obstacle, at pose={obstacle.pose}")
        self.obstacles.remove(obstacle)
        self.occupancy_grid = self.make_occupancy_grid(include_people=False)

    def make_occupancy_grid(self, include_people: bool) -> OccupancyGrid:
        """Return the scene's grid with the added obstacles at their current poses."""
        grid = self._scene_grid
        for obstacle in self.obstacles:
            if include_people or not isinstance(obstacle, Person):
                blocked = grid.blocked.copy()
                distances = obstacle.compute_distances(grid.get_cell_centers(~blocked), self._body_height)
                blocked[~grid.blocked] = distances <= grid.resolution / 2
                grid = replace(grid, blocked=blocked)
        return grid

    def move_people(self, duration: float, robot_pose: Pose) -> None:
        for obstacle in self.obstacles:
            if isinstance(obstacle, Person):
                obstacle.walk(duration, robot_pose)

    def get_obstacle_poses(self) -> ObstaclePoses:
        return tuple([(obstacle, obstacle.pose) for obstacle in self.obstacles])

    def compute_scene_distance(self, pose: Pose) -> float:
        """Return the meters from `pose` to the scene geometry at the height of the body."""
        return self._body_caster.compute_distance(pose.x, pose.y)

    def compute_drop_distance(self, pose: Pose) -> float:
        """Return the meters from `pose` to the edge of the floor."""
        return self._floor_caster.compute_distance(pose.x, pose.y) if self._floor_caster else math.inf

    def compute_obstacle_distance(self, pose: Pose, obstacle: Obstacle) -> float:
        return float(obstacle.compute_distances(np.array(pose[:2]), self._body_height))

    def cast_rays(self, pose: Pose, directions: np.ndarray, obstacle_poses: ObstaclePoses) -> np.ndarray:
        """Return the ranges in the scan's height range. See `RayCaster.cast_rays`."""
        outlines = [
            outline
            for obstacle, obstacle_pose in obstacle_poses
            for outline in obstacle.get_outlines(obstacle_pose, *self._scan_heights)
        ]
        return self._scan_caster.with_polygons(outlines).cast_rays(pose.x, pose.y, pose.yaw, directions)
