"""The agent's free space, from a scene set's reachable points or else derived from the mesh."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import ndimage

from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.lattice import BLOCKED, REACHABLE_SPACING, Lattice
from nav_rl_ros.core.motion import LATTICE_MOTIONS
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.storage.scene_set import Room
from sim_bridge.backends.mesh.top_down import (
    RESOLUTION,
    STEP_HEIGHT,
    TopDownProjection,
    close_mask,
    dilate_mask,
)
from sim_bridge.backends.surface import Surface

AGENT_RADIUS = 0.2
AGENT_HEIGHT = 1.8
SLICE_CACHE_SIZE = 4
# Distance from a room's corner to the nearest reachable point: the radius plus one spacing, diagonally.
FLOOR_MARGIN = math.sqrt(2) * (AGENT_RADIUS + REACHABLE_SPACING)


class FreeSpace:
    def __init__(self, surfaces: list[Surface], room: Room) -> None:
        self._projection = projection = TopDownProjection(surfaces)
        self._rasterize_slice = lru_cache(SLICE_CACHE_SIZE)(projection.rasterize_slice)
        obstacles = projection.rasterize_slice(STEP_HEIGHT, AGENT_HEIGHT)
        points = _get_listed_points(room)
        if len(points):
            self._reachable_mask = projection.rasterize_points(points)
            if projection.make_occupancy_grid(np.zeros_like(obstacles)).get_clearance(points).min() == 0:
                raise SceneError("some reachable points lie outside the mesh")
            self._floor_mask = (
                ndimage.distance_transform_edt(~self._reachable_mask) * RESOLUTION <= FLOOR_MARGIN
            )
            # The listed points define free space on and between them; the mesh extends it by a small margin.
            margin_mask = self._compute_free_mask(obstacles) & dilate_mask(
                self._reachable_mask, REACHABLE_SPACING - 2 * RESOLUTION
            )
            self._inflated_grid = projection.make_occupancy_grid(
                ~(close_mask(self._reachable_mask, REACHABLE_SPACING) | margin_mask)
            )
        else:
            self._floor_mask = projection.compute_indoor_mask()
            self._inflated_grid = projection.make_occupancy_grid(
                ~_find_largest_component(self._compute_free_mask(obstacles))
            )
            points = self._compute_reachable_points()
            self._reachable_mask = projection.rasterize_points(points)
        if room.lattice and room.lattice.cells:
            self.lattice = Lattice.from_cells(room.lattice.cells, room.lattice.edges)
        else:
            self.lattice = Lattice.from_reachable(points)

    def is_pose_free(self, pose: Pose) -> bool:
        return self._is_segment_free(pose, pose)

    def can_traverse(self, start: Pose, end: Pose) -> bool:
        """Return whether the segment from `start` to `end` is free. The lattice decides for its own steps."""
        state = self.lattice.find_state(start._replace(pitch=0.0))
        if state is not None:
            for motion, next_state in zip(LATTICE_MOTIONS, self.lattice.transitions[state], strict=True):
                if start.after(motion).key == end.key:
                    return bool(next_state != BLOCKED)
        return self._is_segment_free(start, end)

    def get_occupancy_grid(self, max_height: float) -> OccupancyGrid:
        """Return the obstacles below `max_height`. Cells connected to no reachable point are blocked."""
        if not max_height > STEP_HEIGHT:
            raise SceneError(f"max_height={max_height} must exceed the step height of {STEP_HEIGHT} m")
        free = self._floor_mask & ~self._rasterize_slice(STEP_HEIGHT, max_height)
        return self._projection.make_occupancy_grid(~self._select_reachable(free))

    def get_slice_grid(self, min_height: float, max_height: float) -> OccupancyGrid:
        """Return the geometry between two heights and what it encloses. Missing floor is not blocked."""
        blocked = ~self._select_reachable(~self._rasterize_slice(min_height, max_height))
        return replace(self._inflated_grid, blocked=blocked)

    @cached_property
    def floor_grid(self) -> OccupancyGrid:
        """The grid that is blocked where there is no floor."""
        return self._projection.make_occupancy_grid(
            ~(self._floor_mask | self._projection.compute_floor_mask())
        )

    def _select_reachable(self, free: np.ndarray) -> np.ndarray:
        """Return the connected components of the mask `free` that contain a reachable point."""
        labels = ndimage.label(free)[0]
        return np.isin(labels, labels[self._reachable_mask & free])

    def _is_segment_free(self, start: Pose, end: Pose) -> bool:
        grid = self._inflated_grid
        grid_diagonal = math.hypot(*grid.blocked.shape) * RESOLUTION
        if not end.distance_to(Pose(*grid.origin)) < grid_diagonal:
            return False
        sample_count = math.ceil(2 * start.distance_to(end) / RESOLUTION) + 1
        return not grid.blocked[grid.get_cell_indices(np.linspace(start[:2], end[:2], sample_count))].any()

    def _compute_free_mask(self, obstacles: np.ndarray) -> np.ndarray:
        return (
            self._projection.make_occupancy_grid(obstacles | ~self._floor_mask).clearances
            > AGENT_RADIUS - RESOLUTION / 2
        )

    def _compute_reachable_points(self) -> np.ndarray:
        stride = round(REACHABLE_SPACING / RESOLUTION)
        on_grid = np.zeros(self._projection.shape, bool)
        on_grid[::stride, ::stride] = True
        return self._inflated_grid.get_cell_centers(on_grid & ~self._inflated_grid.blocked).round(2)


def _get_listed_points(room: Room) -> np.ndarray:
    points = list(room.reachable or [])
    if room.lattice:
        cells, edges = room.lattice.cells, room.lattice.edges
        if not all(0 <= cell < len(cells) for edge in edges for cell in edge):
            raise SceneError(f"a lattice edge has a cell index outside [0, {len(cells)})")
        points += cells + [
            ((cells[a][0] + cells[b][0]) / 2, (cells[a][1] + cells[b][1]) / 2) for a, b in edges
        ]
    return np.array(points)


def _find_largest_component(mask: np.ndarray) -> np.ndarray:
    """Return the largest 4-connected component; `core.occupancy_grid` uses 8-connectivity."""
    labels = ndimage.label(mask)[0]
    return mask & (labels == np.bincount(labels[mask], minlength=1).argmax())
