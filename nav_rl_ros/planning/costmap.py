"""Costmap with obstacle inflation for a circular robot. Clearance is measured from the footprint's edge."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from nav_rl_ros.control.collision_monitor import LATERAL_MARGIN
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.mapping.mapper import Mapper
from nav_rl_ros.planning.grid_planner import GridPlanner

# Alternating these kernels approximates dilation by a disc.
_DILATION_KERNELS = [cv2.getStructuringElement(shape, (3, 3)) for shape in (cv2.MORPH_CROSS, cv2.MORPH_RECT)]


@dataclass(frozen=True)
class CostmapSettings:
    """Lengths are in metres. Costs are per metre, in addition to the base cost of 1."""

    downsampling: int = 2  # map cells per costmap cell, along each axis
    inflation_radius: float = 0.2  # the clearance at which the inflation cost reaches 0
    inflation_cost: float = 2.0  # at zero clearance
    unknown_cell_cost: float = 0.3
    # Unknown cells this close to observed free space are traversable. With 0, they are obstacles.
    max_unknown_depth: float = 1.2
    max_unknown_depth_without_scan: float = 3.0

    def compute_inflation_cost(self, clearance: np.ndarray) -> np.ndarray:
        return self.inflation_cost * (1 - clearance / self.inflation_radius).clip(0, 1) ** 2


class Costmap:
    """Path costs over the cells that the robot can reach, for one revision of the map in `mapper`.

    Attributes:
        obstacle_grid: the obstacles at the map's resolution.
        grid: the downsampled configuration space, free where the robot can reach.
        clearance: for each cell of `grid`, the metres from the footprint to an obstacle.
        unknown_depth: for each cell of `grid`, the metres from observed free space.
    """

    def __init__(self, mapper: Mapper, settings: CostmapSettings) -> None:
        self.settings, self.robot_radius, self.revision = settings, mapper.robot_radius, mapper.revision
        self._center, self._max_radius = np.array(mapper.start_pose[:2]), mapper.max_radius
        grid_mapper, stride = mapper.grid_mapper, settings.downsampling
        max_depth = settings.max_unknown_depth if mapper.has_scan else settings.max_unknown_depth_without_scan
        if not mapper.initial_map:
            grid_mapper.expand_to_include(
                np.array([[-1], [1]]) * (max_depth + self.robot_radius) + mapper.pose[:2]
            )
        self.obstacle_grid = (
            grid_mapper.get_optimistic_grid() if max_depth else grid_mapper.get_occupancy_grid()
        )
        # Max-pool the clearance; otherwise narrow passages would close.
        distances = cv2.dilate(self.obstacle_grid.clearances, np.ones((stride, stride), np.uint8))
        self.clearance = distances[::stride, ::stride] - self.robot_radius
        origin, resolution = self.obstacle_grid.origin, stride * self.obstacle_grid.resolution
        unknown = ~grid_mapper.get_observed_mask()[::stride, ::stride]
        centers = np.moveaxis(np.indices(unknown.shape), 0, -1) * resolution + origin
        traversable = (self.clearance >= LATERAL_MARGIN) & self.is_within_radius(centers)
        self.unknown_depth = resolution * _compute_wavefront_steps(
            ~unknown, traversable, round(max_depth / resolution)
        )
        traversable &= self.unknown_depth <= max_depth + resolution / 2
        traversable = _find_robot_component(OccupancyGrid(~traversable, origin, resolution), mapper.pose)
        self.grid = OccupancyGrid(~traversable, origin, resolution)
        cell_costs = (
            1 + settings.unknown_cell_cost * unknown + settings.compute_inflation_cost(self.clearance)
        )
        self.planner = GridPlanner(self.grid, traversable, cell_costs)
        node_distances = cv2.distanceTransform(
            self.grid.blocked.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE
        )
        self._cost_to_nearest_node = (1 + settings.inflation_cost) * resolution * node_distances
        self._goal_node, self._cost_to_go = -1, np.empty(0, np.float32)

    def compute_cost_to_go(self, goal: Pose) -> np.ndarray:
        """Return the cost to `goal` from every cell of `grid`, reachable or not. The last one is cached."""
        position = np.array(goal[:2])
        if (goal_node := int(self.planner.find_nearest_nodes(position))) != self._goal_node:
            costs = self.planner.compute_cost_to_go(position)[self.planner.nearest_node_by_cell]
            self._goal_node, self._cost_to_go = goal_node, np.float32(costs + self._cost_to_nearest_node)
        return self._cost_to_go

    def is_within_radius(self, positions: np.ndarray) -> np.ndarray:
        return np.linalg.norm(positions - self._center, axis=-1) <= self._max_radius


class CostmapCache:
    """Rebuilds the costmap only when it is requested after a map update."""

    def __init__(self, mapper: Mapper, settings: CostmapSettings) -> None:
        self._mapper, self._settings = mapper, settings
        self._costmap: Costmap | None = None

    def get_costmap(self) -> Costmap:
        if self._costmap is None or self._costmap.revision != self._mapper.revision:
            self._costmap = Costmap(self._mapper, self._settings)
        return self._costmap


def _find_robot_component(grid: OccupancyGrid, pose: Pose) -> np.ndarray:
    """Return the free cells that are connected to `pose`, whose own clearance may be too small."""
    free = ~grid.blocked
    row, column = grid.get_cell_indices(np.array(pose[:2]))
    free[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] |= grid.blocked[row, column]
    labels = ndimage.label(free, np.ones((3, 3)))[0]
    return labels == labels[row, column]


def _compute_wavefront_steps(sources: np.ndarray, traversable: np.ndarray, max_steps: int) -> np.ndarray:
    """Return each cell's distance in steps from `sources`, saturating at `max_steps` + 1.

    The distance is geodesic over `traversable`, so a cell directly behind a wall is not close.
    """
    traversable = traversable.view(np.uint8)
    reached, steps = sources.view(np.uint8) & traversable, np.full(traversable.shape, max_steps + 1, np.uint8)
    for step in range(max_steps + 1):
        steps -= reached
        reached = cv2.dilate(reached, _DILATION_KERNELS[step % 2]) & traversable
    return steps
