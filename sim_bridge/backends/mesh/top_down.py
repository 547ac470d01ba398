"""Top-down rasterization of a mesh."""

from functools import reduce

import cv2
import numpy as np
from scipy import ndimage

from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from sim_bridge.backends.surface import Surface

RESOLUTION = 0.025
STEP_HEIGHT = 0.05  # lower geometry is traversable
WALL_HEIGHT_RANGE = (1.2, 3.5)
MIN_ROOM_AREA = 1.0  # square meters
MAX_FLOOR_GAP = 0.2  # smaller holes in a floor are mesh artifacts
MIN_OPACITY = 0.1  # surfaces more transparent than window glass are light shafts, not obstacles
_GRID_PADDING = 0.5
_BATCH_SIZE = 200_000  # triangles


class TopDownProjection:
    """Produces boolean masks on one grid that covers the mesh."""

    def __init__(self, surfaces: list[Surface]) -> None:
        self._surfaces = [surface for surface in surfaces if surface.opacity >= MIN_OPACITY]
        min_corner = np.min([surface.vertices[:, :2].min(axis=0) for surface in surfaces], axis=0)
        max_corner = np.max([surface.vertices[:, :2].max(axis=0) for surface in surfaces], axis=0)
        # Whole meters, so that lattice points are cell centers.
        self.origin = np.floor(min_corner.astype(float) - _GRID_PADDING)
        self.shape = tuple(np.ceil((max_corner + _GRID_PADDING - self.origin) / RESOLUTION).astype(int))

    def make_occupancy_grid(self, blocked: np.ndarray) -> OccupancyGrid:
        blocked = np.pad(blocked[1:-1, 1:-1], 1, constant_values=True)
        return OccupancyGrid(blocked, (float(self.origin[0]), float(self.origin[1])), RESOLUTION)

    def rasterize_points(self, points: np.ndarray) -> np.ndarray:
        """Return the mask of the cells that contain `points`, of shape (N, 2)."""
        mask = np.zeros(self.shape, bool)
        mask[OccupancyGrid(mask, tuple(self.origin), RESOLUTION).get_cell_indices(points)] = True
        return mask

    def rasterize_slice(self, min_height: float, max_height: float) -> np.ndarray:
        """Return the mask of the cells with geometry between `min_height` and `max_height`."""
        mask = np.zeros(self.shape, np.uint8)
        for surface in self._surfaces:
            heights = np.ascontiguousarray(surface.vertices[:, 2])
            for start in range(0, len(surface.faces), _BATCH_SIZE):
                faces = surface.faces[start : start + _BATCH_SIZE]
                min_z, max_z = compute_bounds(heights[faces])
                intersects_slice = (max_z >= min_height) & (min_z <= max_height)
                triangles = surface.vertices.take(faces[intersects_slice], axis=0)
                # Fast path: most triangles of a scanned mesh are inside the slice and cover only
                # the cells of their vertices.
                vertex_cells = self._to_cell_indices(triangles[..., :2])
                is_inside = ((min_z >= min_height) & (max_z <= max_height))[intersects_slice]
                is_small = is_inside & ~_find_large_polygons(vertex_cells)
                mask[vertex_cells[is_small, :, 0], vertex_cells[is_small, :, 1]] = 1
                _fill_polygons(
                    mask, self._to_cell_indices(_clip_triangles(triangles[~is_small], min_height, max_height))
                )
        return mask.astype(bool)

    def _to_cell_indices(self, points: np.ndarray) -> np.ndarray:
        return np.rint((points - self.origin) / RESOLUTION).astype(np.int32)

    def compute_floor_mask(self) -> np.ndarray:
        return close_mask(self.rasterize_slice(-STEP_HEIGHT, STEP_HEIGHT), MAX_FLOOR_GAP)

    def compute_indoor_mask(self) -> np.ndarray:
        """Return the floor mask; if the scene has walls, only the cells with walls on 3 or more sides."""
        floor = self.compute_floor_mask()
        walls = self.rasterize_slice(*WALL_HEIGHT_RANGE)
        wall_counts = np.zeros(self.shape, np.uint8)
        for axis in (0, 1):
            wall_counts += np.logical_or.accumulate(walls, axis)
            wall_counts += np.flip(np.logical_or.accumulate(np.flip(walls, axis), axis), axis)
        indoors = floor & (wall_counts >= 3)
        free_area = (indoors & ~self.rasterize_slice(STEP_HEIGHT, WALL_HEIGHT_RANGE[0])).sum() * RESOLUTION**2
        return indoors if free_area > MIN_ROOM_AREA else floor


def dilate_mask(mask: np.ndarray, margin: float) -> np.ndarray:
    """Dilate `mask` with a square kernel that extends `margin` meters to each side."""
    return ndimage.maximum_filter(mask, 2 * round(margin / RESOLUTION) + 1)


def close_mask(mask: np.ndarray, max_gap: float) -> np.ndarray:
    """Apply morphological closing to `mask`, filling gaps of up to `max_gap` meters."""
    return ~dilate_mask(~dilate_mask(mask, max_gap / 2), max_gap / 2)


def compute_bounds(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum along axis 1. NumPy's reductions are slow on such a short axis."""
    return reduce(np.minimum, values.swapaxes(0, 1)), reduce(np.maximum, values.swapaxes(0, 1))


def _find_large_polygons(polygons: np.ndarray) -> np.ndarray:
    """Return whether each polygon may cover cells that contain none of its vertices."""
    (min_x, max_x), (min_y, max_y) = compute_bounds(polygons[..., 0]), compute_bounds(polygons[..., 1])
    return (max_x - min_x > 1) | (max_y - min_y > 1)


def _clip_triangles(triangles: np.ndarray, min_height: float, max_height: float) -> np.ndarray:
    """Clip triangles that intersect the height range to it, and return (N, 6, 2) top-down polygons."""
    edge_ends = np.roll(triangles, -1, axis=1)
    edge_heights = np.stack([triangles[..., 2], edge_ends[..., 2]], axis=-1)
    height_deltas = np.diff(edge_heights)
    fractions = (edge_heights.clip(min_height, max_height) - edge_heights[..., :1]) / np.where(
        height_deltas == 0, 1, height_deltas
    )
    fractions = np.where(height_deltas == 0, np.array([0, 1], np.float32), fractions)
    points = triangles[:, :, None, :2] + fractions[..., None] * (edge_ends - triangles)[:, :, None, :2]
    # At most one edge is outside the slice. It collapses to the end point of the previous edge.
    min_z, max_z = compute_bounds(edge_heights.swapaxes(1, 2))
    is_outside = (max_z < min_height) | (min_z > max_height)
    points[is_outside] = np.roll(points, 1, axis=1)[is_outside][:, 1:]
    return points.reshape(-1, 6, 2)


def _fill_polygons(mask: np.ndarray, polygons: np.ndarray) -> None:
    """Fill convex `polygons` in `mask`, including edges: a vertical face projects to an edge only."""
    mask[polygons[..., 0], polygons[..., 1]] = 1
    for polygon in np.ascontiguousarray(polygons[_find_large_polygons(polygons), :, ::-1]):
        cv2.fillConvexPoly(mask, polygon, 1)
