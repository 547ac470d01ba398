"""Occupancy grid mapping from scans, the robot's swept footprint and collisions. The grid grows on demand."""

from dataclasses import replace
from typing import Self

import cv2
import numpy as np
from scipy import ndimage

from nav_rl_ros.core.map import Map
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import Recording
from nav_rl_ros.mapping.scan_matcher import ScanMatcher

RESOLUTION, MAX_RANGE = 0.025, 8.0  # metres, like all lengths in this module
CLEARING_RANGE = 2.5  # beyond this range, a chair leg fits between two rays
CLEARING_MARGIN = 0.015  # ray clearing stops this far before the return
GRID_PADDING = 0.3  # around all mapped cells
COLLISION_DEPTH = 0.05
# A cell is occupied while hit_count / miss_count exceeds this ratio, so dynamic obstacles decay.
MIN_HITS_PER_MISS = 0.25
# Range noise thickens walls, which would close narrow gaps. Non-maximum suppression keeps the cells with at
# least this fraction of the highest hit count in their 3x3 neighbourhood.
LOCAL_MAXIMUM_FRACTION = 0.55
STATIC_MARGIN_CELLS = 2  # scan endpoints this close to a loaded map's obstacle belong to it
SUBPIXEL_BITS = 4
MIN_MATCH_FITNESS = 0.3  # a scan match below this is spurious, and odometry is the better estimate

_CELL_DTYPE = np.dtype(
    [
        ("hit_count", "f4"),
        ("x_sum", "f8"),
        ("y_sum", "f8"),
        ("miss_count", "f4"),
        ("traversed", "?"),
        ("static", "?"),  # a collision or a loaded map's obstacle, which scans do not clear
    ]
)


class OccupancyGridMapper:
    def __init__(
        self, initial_pose: Pose, resolution: float = RESOLUTION, clearing_range: float = CLEARING_RANGE
    ) -> None:
        self._resolution, self._clearing_range = resolution, clearing_range
        self._cells: np.ndarray = np.zeros((1, 1), _CELL_DTYPE)
        self._origin = np.array(initial_pose[:2])
        self.expand_to_include(self._origin[None])

    @classmethod
    def from_map(cls, loaded_map: Map, clearing_range: float) -> Self:
        """Start with the blocked cells of `loaded_map` as a static layer, and its free cells as observed."""
        grid = get_static_grid(loaded_map)
        mapper = cls(Pose(), grid.resolution, clearing_range)
        mapper._cells, mapper._origin = np.zeros(grid.blocked.shape, _CELL_DTYPE), np.array(grid.origin)
        mapper._cells["static"], mapper._cells["miss_count"] = grid.blocked, ~grid.blocked
        return mapper

    def expand_to_include(self, points: np.ndarray) -> None:
        """Grow the grid to contain `points` (N, 2), with GRID_PADDING around them."""
        coordinates = (points - self._origin) / self._resolution
        padding = GRID_PADDING / self._resolution
        before = np.ceil(padding - coordinates.min(axis=0)).clip(0).astype(int)
        after = np.ceil(padding + coordinates.max(axis=0) - self._cells.shape).clip(0).astype(int)
        if before.any() or after.any():
            padded = np.zeros(before + self._cells.shape + after, _CELL_DTYPE)
            padded[before[0] : len(padded) - after[0], before[1] : padded.shape[1] - after[1]] = self._cells
            self._cells, self._origin = padded, self._origin - before * self._resolution

    def add_scan(self, scan: Scan, pose: Pose) -> None:
        # Clear up to the minimum of three adjacent ranges; otherwise a grazing ray would erase a wall.
        free_ranges = ndimage.minimum_filter1d(np.nan_to_num(scan.ranges, nan=0), 3, mode="wrap")
        free_polygon = Scan(
            scan.angles, (free_ranges - CLEARING_MARGIN).clip(0, self._clearing_range), scan.mount
        ).points()
        free_cells = self._rasterize_polygon(pose.transform(np.vstack([free_polygon, scan.mount[:2]])))
        self._cells["miss_count"][free_cells] += 1
        hits = pose.transform(get_points_in_range(scan))
        if len(hits):
            self.expand_to_include(hits)
            hit_cells = tuple(np.rint((hits - self._origin) / self._resolution).astype(int).T)
            for field, values in (("hit_count", 1), ("x_sum", hits[:, 0]), ("y_sum", hits[:, 1])):
                np.add.at(self._cells[field], hit_cells, values)

    def add_swept_footprint(self, start: Pose, end: Pose, radius: float) -> None:
        """Mark as free the cells that a circular footprint of `radius` sweeps from `start` to `end`."""
        angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        footprint = np.stack([np.cos(angles), np.sin(angles)], axis=1) * (radius - self._resolution / 2)
        vertices = np.vstack([footprint + start[:2], footprint + end[:2]]).astype(np.float32)
        swept_cells = self._rasterize_polygon(cv2.convexHull(vertices)[:, 0])
        self._cells["traversed"][swept_cells] = True

    def add_collision(self, pose: Pose, distance: float, half_width: float) -> None:
        """Mark an obstacle that scans do not detect (glass, a step) `distance` metres ahead of `pose`."""
        near, far, side = distance, distance + COLLISION_DEPTH, half_width
        collision_cells = self._rasterize_polygon(
            pose.transform(np.array([[near, -side], [near, side], [far, side], [far, -side]]))
        )
        self._cells["static"][collision_cells] = True

    def get_hit_mask(self) -> np.ndarray:
        """Return the cells that are occupied according to the scans."""
        hit_counts = np.ascontiguousarray(self._cells["hit_count"])
        is_maximum = hit_counts >= LOCAL_MAXIMUM_FRACTION * cv2.dilate(hit_counts, np.ones((3, 3), np.uint8))
        return is_maximum & (hit_counts > MIN_HITS_PER_MISS * self._cells["miss_count"])

    def get_obstacle_mask(self) -> np.ndarray:
        # Range noise and localization error would otherwise thicken the static obstacles.
        static = self._cells["static"]
        return (static | self.get_hit_mask() & ~_dilate_mask(static)) & ~self._cells["traversed"]

    def get_occupancy_grid(self) -> OccupancyGrid:
        """Return a grid whose free cells are observed, unoccupied and connected to a traversed cell."""
        traversed = self._cells["traversed"]
        labels, _ = ndimage.label(self.get_observed_mask() & ~self.get_obstacle_mask())
        return self._make_grid(~np.isin(labels, np.unique(labels[traversed]), kind="table"))

    def get_observed_mask(self) -> np.ndarray:
        return self._cells["traversed"] | (self._cells["miss_count"] > 0)

    def get_optimistic_grid(self) -> OccupancyGrid:
        """Return a grid in which unknown cells are free. A robot with no scanner can plan on no other."""
        return self._make_grid(np.pad(self.get_obstacle_mask()[1:-1, 1:-1], 1, constant_values=True))

    def create_scan_matcher(self) -> ScanMatcher:
        hit_mask = self.get_hit_mask()
        hit_cells = self._cells[hit_mask]
        centroids = (
            np.stack([hit_cells["x_sum"], hit_cells["y_sum"]], axis=1) / hit_cells["hit_count"][:, None]
        )
        return ScanMatcher(self._make_grid(hit_mask), hit_mask, centroids)

    def _make_grid(self, blocked: np.ndarray) -> OccupancyGrid:
        return OccupancyGrid(blocked, (float(self._origin[0]), float(self._origin[1])), self._resolution)

    def _rasterize_polygon(self, polygon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells inside `polygon` (N, 2). May reallocate `_cells`: call before reading it."""
        self.expand_to_include(polygon)
        vertices = (polygon - self._origin) / self._resolution
        min_corner = np.floor(vertices.min(axis=0)).astype(int)
        mask = np.zeros(np.ceil(vertices.max(axis=0)).astype(int) - min_corner + 1, np.uint8)
        fixed_point = np.rint((vertices - min_corner)[:, ::-1] * 2**SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(mask, [fixed_point], 1, shift=SUBPIXEL_BITS)
        rows, columns = np.nonzero(mask)
        return rows + min_corner[0], columns + min_corner[1]


def get_static_grid(loaded_map: Map) -> OccupancyGrid:
    """Return the map's grid. Without scans only the swept footprint is free, so that is widened."""
    grid = loaded_map.grid
    return grid if loaded_map.hits.any() else replace(grid, blocked=~_dilate_mask(~grid.blocked))


def _dilate_mask(mask: np.ndarray) -> np.ndarray:
    kernel = np.ones((2 * STATIC_MARGIN_CELLS + 1,) * 2, np.uint8)
    return cv2.dilate(mask.astype(np.uint8), kernel).view(bool)


def get_points_in_range(scan: Scan) -> np.ndarray:
    points = scan.points()
    return points[np.hypot(*points.T) < MAX_RANGE]


def correct_pose(matcher: ScanMatcher, scan: Scan | None, initial_pose: Pose) -> Pose:
    """Return the scan-matched pose, or `initial_pose` if `scan` is None or fitness < MIN_MATCH_FITNESS."""
    pose, fitness = (
        (initial_pose, 0.0) if scan is None else matcher.refine_pose(get_points_in_range(scan), initial_pose)
    )
    return pose if fitness >= MIN_MATCH_FITNESS else initial_pose


def draw_grids(keyframes: Recording, robot_radius: float = 0.18) -> tuple[OccupancyGrid, np.ndarray]:
    """Return the occupancy grid and its hit mask, drawn from the poses and scans of `keyframes`."""
    mapper = OccupancyGridMapper(keyframes.poses[0])
    for pose, scan in zip(keyframes.poses, keyframes.scans or [None] * len(keyframes.poses), strict=True):
        mapper.add_swept_footprint(pose, pose, robot_radius)
        if scan is not None:
            mapper.add_scan(scan, pose)
    grid = mapper.get_occupancy_grid()
    return grid, mapper.get_hit_mask() & grid.blocked
