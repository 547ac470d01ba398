"""Top-down rendering of an occupancy grid and a trajectory."""

from collections.abc import Sequence

import cv2
import numpy as np

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.navigation.visualization import ACCENT_COLOR, BACKGROUND_COLOR

IMAGE_SIZE = 512  # pixels
MARGIN = 0.3  # meters
OBSTACLE_COLOR, GOAL_COLOR = (190, 192, 198), (226, 110, 30)
ARROW_POLYGON = np.array([[0.26, 0], [-0.16, 0.17], [-0.07, 0], [-0.16, -0.17]])  # meters


class FloorPlanRenderer:
    def __init__(self, grid: OccupancyGrid) -> None:
        free_positions = grid.get_cell_centers(~grid.blocked)
        self._center = (free_positions.min(axis=0) + free_positions.max(axis=0)) / 2
        self._scale = np.array([1, -1]) * IMAGE_SIZE / (np.ptp(free_positions, axis=0).max() + 2 * MARGIN)
        pixels = np.stack(np.meshgrid(np.arange(IMAGE_SIZE), np.arange(IMAGE_SIZE)), axis=-1)
        blocked = grid.blocked[grid.get_cell_indices((pixels - IMAGE_SIZE / 2) / self._scale + self._center)]
        self._background = np.where(blocked[..., None], OBSTACLE_COLOR, BACKGROUND_COLOR).astype(np.uint8)

    def render(self, trajectory: Sequence[Pose], goal_pose: Pose) -> Image:
        """Draw `trajectory`, the robot at its last pose, and `goal_pose`."""
        image = self._background.copy()
        cv2.polylines(
            image, [self._world_to_pixels(np.array(trajectory)[:, :2])], False, ACCENT_COLOR, 3, cv2.LINE_AA
        )
        for pose, color in ((goal_pose, GOAL_COLOR), (trajectory[-1], ACCENT_COLOR)):
            cv2.fillPoly(image, [self._world_to_pixels(pose.transform(ARROW_POLYGON))], color, cv2.LINE_AA)
        return image

    def _world_to_pixels(self, points: np.ndarray) -> np.ndarray:
        return np.rint((points - self._center) * self._scale + IMAGE_SIZE / 2).astype(np.int32)
