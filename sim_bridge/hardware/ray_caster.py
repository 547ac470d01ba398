"""Exact ray casting and distance queries against line segments."""

import math
from typing import Self

import numpy as np

from nav_rl_ros.core.occupancy_grid import OccupancyGrid


def _find_runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, start column and exclusive end column of each run of True in `mask`."""
    changes = np.diff(np.pad(mask, ((0, 0), (1, 1))).astype(np.int8))
    rows, start_columns = np.nonzero(changes > 0)
    return rows, start_columns, np.nonzero(changes < 0)[1]


class RayCaster:
    """Stores segments between complex points, each with free space on its left."""

    def __init__(self, starts: np.ndarray, ends: np.ndarray) -> None:
        self._starts, self._ends, self._segment_vectors = starts, ends, ends - starts

    @classmethod
    def from_grid(cls, grid: OccupancyGrid) -> Self:
        """Use the boundary of the blocked cells. Rays leave `grid` where its border is free."""
        blocked = np.pad(grid.blocked, 1, mode="edge").astype(np.int8)
        starts, ends = [], []
        for cells, line_axis, run_axis, forward_side in ((blocked, 1, 1j, 1), (blocked.T, 1j, 1, -1)):
            for side in (1, -1):
                line_indices, start_columns, end_columns = _find_runs(np.diff(cells, axis=0)[:, 1:-1] == side)
                run_starts, run_ends = (
                    line_indices * line_axis + start_columns * run_axis,
                    line_indices * line_axis + end_columns * run_axis,
                )
                starts.append(run_starts if side == forward_side else run_ends)
                ends.append(run_ends if side == forward_side else run_starts)
        corner = complex(*grid.origin) - grid.resolution * (0.5 + 0.5j)
        return cls(*(np.concatenate(points) * grid.resolution + corner for points in (starts, ends)))

    def with_polygons(self, polygons: list[np.ndarray]) -> Self:
        """Return a ray caster that also has `polygons`: clockwise corners, all of the same shape (N, 2)."""
        if not polygons:
            return self
        corners = np.array(polygons) @ np.array([1, 1j])
        return type(self)(
            np.append(self._starts, corners), np.append(self._ends, np.roll(corners, -1, axis=1))
        )

    def compute_distance(self, x: float, y: float) -> float:
        """Return the distance in meters from (`x`, `y`) to the nearest segment."""
        offsets = complex(x, y) - self._starts
        fractions = (offsets / self._segment_vectors).real.clip(0, 1)
        return float(np.abs(offsets - fractions * self._segment_vectors).min(initial=np.inf))

    def cast_rays(self, x: float, y: float, yaw: float, directions: np.ndarray) -> np.ndarray:
        """Return ranges along the complex unit `directions`, evenly spaced over a full turn from `yaw`."""
        ray_count, rotation = len(directions), complex(math.cos(yaw), -math.sin(yaw))
        offsets = self._starts - complex(x, y)
        signed_areas = (offsets.conj() * self._segment_vectors).imag
        front_facing = np.flatnonzero(signed_areas > 0)
        starts, vectors = offsets[front_facing] * rotation, self._segment_vectors[front_facing] * rotation
        # Only the rays between a segment's endpoints can hit it. The epsilon closes gaps at corners.
        first_rays = np.ceil(np.angle(starts) * (ray_count / math.tau) - 1e-6).astype(np.intp)
        last_rays = np.floor(np.angle(starts + vectors) * (ray_count / math.tau) + 1e-6).astype(np.intp)
        hit_counts = (last_rays - first_rays + 1) % ray_count
        segment_indices = np.repeat(np.arange(len(hit_counts)), hit_counts)
        ray_indices = (
            np.arange(len(segment_indices)) + (first_rays + hit_counts - hit_counts.cumsum())[segment_indices]
        ) % ray_count
        denominators = np.abs((directions[ray_indices].conj() * vectors[segment_indices]).imag)
        ranges = np.full(ray_count, np.inf)
        np.minimum.at(
            ranges, ray_indices, signed_areas[front_facing][segment_indices] / np.maximum(denominators, 1e-30)
        )
        return ranges
