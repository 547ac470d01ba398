"""Greedy coverage planning: selection of a survey's next viewpoint."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from nav_rl_ros.core.pose import Pose
from nav_rl_ros.planning.costmap import Costmap


@dataclass(frozen=True)
class CoverageSettings:
    spacing: float = 0.65  # metres between viewpoints
    # Above this reachable area in m² the spacing is scaled up, which bounds frame count and duration.
    spacing_scale_area: float = 14.0
    max_spacing_scale: float = 1.5
    # As fractions of the spacing: the radius that a viewpoint covers, and the distance from every viewpoint
    # at which a cell qualifies regardless of its gain.
    radius_fraction: float = 0.8
    max_gap_fraction: float = 0.9
    min_gain: float = 0.02  # m² of uncovered free space that justify a viewpoint
    min_clearance: float = 0.05  # metres between the footprint at a viewpoint and any obstacle
    # In units of the gain of a fully uncovered disc.
    travel_cost_weight: float = 1.2
    inflation_cost_weight: float = 0.05


def select_viewpoint(
    costmap: Costmap, pose: Pose, visited: list[tuple[float, float]], settings: CoverageSettings
) -> tuple[Pose | None, float]:
    """Return the next viewpoint (None when finished) and the covered fraction of the reachable space."""
    grid, cell_area = costmap.grid, costmap.grid.resolution**2
    reachable = ~grid.blocked & (costmap.clearance >= settings.min_clearance)
    scale = math.sqrt(np.count_nonzero(reachable) * cell_area / settings.spacing_scale_area)
    spacing = settings.spacing * min(max(scale, 1), settings.max_spacing_scale)
    gaps = np.zeros(reachable.shape)
    gaps[reachable] = KDTree(visited).query(grid.get_cell_centers(reachable))[0]
    uncovered = gaps > settings.radius_fraction * spacing
    kernel_size = 2 * int(settings.radius_fraction * spacing / grid.resolution) + 1
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (kernel_size, kernel_size)).astype(np.float32)
    gains = cv2.filter2D(uncovered.astype(np.float32), -1, kernel, borderType=cv2.BORDER_CONSTANT)
    candidates = uncovered & (
        (gains * cell_area > settings.min_gain) | (gaps > settings.max_gap_fraction * spacing)
    )
    if not candidates.any():
        return None, 1.0
    utilities = (
        gains / kernel.sum()
        - np.abs(gaps - spacing).clip(max=spacing) / spacing
        - settings.inflation_cost_weight * costmap.settings.compute_inflation_cost(costmap.clearance)
        - settings.travel_cost_weight * costmap.compute_cost_to_go(pose)
    )
    x, y = grid.get_cell_centers(candidates)[utilities[candidates].argmax()].tolist()
    return Pose(x, y), float(1 - uncovered.sum() / reachable.sum())
