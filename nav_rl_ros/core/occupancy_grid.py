"""Binary 2-D occupancy grid and its distance transform."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage

MAX_GRID_EXTENT = 200  # metres


@dataclass(frozen=True, eq=False)
class OccupancyGrid:
    """Cell [i, j] is centred on origin + resolution * (i, j).

    Points outside the grid are clamped to its border, so a blocked border blocks them too.
    """

    blocked: np.ndarray  # bool; occupied, unknown or out-of-bounds cells
    origin: tuple[float, float]
    resolution: float

    def get_cell_indices(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and column indices of the cells that contain (..., 2) `points`."""
        indices = np.rint((np.asarray(points) - self.origin) / self.resolution).astype(np.intp)
        row_count, column_count = self.blocked.shape
        return indices[..., 0].clip(0, row_count - 1), indices[..., 1].clip(0, column_count - 1)

    def get_cell_centers(self, mask: np.ndarray) -> np.ndarray:
        """Return the (N, 2) positions of the cells selected by `mask`."""
        return np.argwhere(mask) * self.resolution + self.origin

    @cached_property
    def clearances(self) -> np.ndarray:
        """Distance in metres from each cell to the nearest blocked cell."""
        return ndimage.distance_transform_edt(~self.blocked) * self.resolution

    def get_clearance(self, points: np.ndarray) -> np.ndarray:
        return self.clearances[self.get_cell_indices(points)]

    def interpolate_clearance(self, points: np.ndarray) -> np.ndarray:
        return self.interpolate_values(self._clearances_float32, points)

    @cached_property
    def _clearances_float32(self) -> np.ndarray:
        return self.clearances.astype(np.float32)

    def interpolate_values(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Bilinearly interpolate per-cell float32 `values` at (N, ..., 2) `points`."""
        rows, columns = (
            np.float32((points[..., axis] - self.origin[axis]) / self.resolution).reshape(len(points), -1)
            for axis in (0, 1)
        )
        interpolated = cv2.remap(values, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return interpolated.reshape(points.shape[:-1])


def find_largest_component(mask: np.ndarray) -> np.ndarray:
    labels = ndimage.label(mask, np.ones((3, 3)))[0]
    return mask & (labels == np.bincount(labels[mask], minlength=1).argmax())
