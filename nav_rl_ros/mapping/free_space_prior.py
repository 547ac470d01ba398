"""A prior on the camera position: the free space of a surveyed scene."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from nav_rl_ros.core.recording import Recording

POINT_SPACING = 0.1  # meters
MIN_CLEARANCE = 0.15  # meters to the nearest obstacle


@dataclass(frozen=True, eq=False)
class FreeSpacePrior:
    points: np.ndarray  # (N, 2): the survey's free cells and frame positions

    @classmethod
    def from_recording(cls, recording: Recording) -> "FreeSpacePrior":
        points = np.array(recording.poses)[:, :2]
        if (grid := recording.floor) is not None:
            points = np.vstack([points, grid.get_cell_centers(grid.clearances > MIN_CLEARANCE)])
        return cls((np.unique(np.rint(points / POINT_SPACING), axis=0) * POINT_SPACING).astype(np.float32))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    def compute_distance(self, camera_pose: np.ndarray) -> float:
        """Return the horizontal distance in meters from `camera_pose` to the nearest free point."""
        return float(self._tree.query(camera_pose[:2])[0])
