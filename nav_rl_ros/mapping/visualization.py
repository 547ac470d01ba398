"""Coverage plot of a survey."""

from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.storage.atomic import atomic_write

COVERAGE_RADIUS = 0.75  # metres from a frame's position within which a free cell counts as covered
CELL_COLORS = {
    "unknown": "#d4d4d4",
    "covered": "#cfe8cf",
    "free, not covered": "#ffe3a3",
    "obstacle": "#202020",
}


def draw_coverage(path: Path, grid: OccupancyGrid, obstacle_mask: np.ndarray, poses: np.ndarray) -> None:
    """Write a top-down plot of `grid` and the frame `poses` (N, >=3) to the image file `path`."""
    unvisited = np.ones_like(grid.blocked)
    unvisited[grid.get_cell_indices(poses[:, :2])] = False
    uncovered = OccupancyGrid(~unvisited, grid.origin, grid.resolution).clearances > COVERAGE_RADIUS
    classes = np.select([~grid.blocked & ~uncovered, ~grid.blocked, obstacle_mask], [1, 2, 3], 0)
    lower = np.array(grid.origin) - grid.resolution / 2
    upper = lower + np.array(classes.shape) * grid.resolution

    figure = Figure(figsize=(8, 8), layout="constrained")
    axes = figure.subplots()
    colormap = ListedColormap(list(CELL_COLORS.values()))
    axes.imshow(
        classes.T, colormap, vmin=0, vmax=3, origin="lower", extent=(lower[0], upper[0], lower[1], upper[1])
    )
    x, y, yaw = poses[:, :3].T
    axes.plot(x, y, color="#7f9fc4", linewidth=0.7, label="trajectory")
    ticks = [[x, x + 0.12 * np.cos(yaw), x * np.nan], [y, y + 0.12 * np.sin(yaw), y * np.nan]]
    axes.plot(*(np.ravel(tick, "F") for tick in ticks), color="#14508c", linewidth=0.7, label="frames")
    axes.plot(x[0], y[0], "o", color="#c62828", label="start")
    for label, color in CELL_COLORS.items():
        axes.plot([], [], "s", color=color, label=label)
    free_area = np.count_nonzero(~grid.blocked) * grid.resolution**2
    axes.set(title=f"{len(poses)} frames, {free_area:.1f} m² of free space", xlabel="x (m)", ylabel="y (m)")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    with atomic_write(path) as temporary_path:
        figure.savefig(temporary_path, dpi=110)
