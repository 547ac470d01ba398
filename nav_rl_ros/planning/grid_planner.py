"""Dijkstra shortest paths on an occupancy grid."""

import math

import numpy as np
from scipy import ndimage
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from nav_rl_ros.core.occupancy_grid import OccupancyGrid

# With their opposites, a 16-connected grid: a path is under 3% longer than the straight line.
_NEIGHBOR_OFFSETS = ((0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (2, 1), (1, -2), (2, -1))


class GridPlanner:
    """Graph whose nodes are the `traversable` cells of `grid`. `cell_costs` is per metre (default 1)."""

    def __init__(
        self, grid: OccupancyGrid, traversable: np.ndarray, cell_costs: np.ndarray | None = None
    ) -> None:
        self.grid = grid
        self.node_positions = grid.get_cell_centers(traversable)
        node_count = len(self.node_positions)
        node_indices = np.full(traversable.shape, -1, dtype=np.int32)
        node_indices[traversable] = np.arange(node_count)
        nearest_cells = ndimage.distance_transform_edt(
            ~traversable, return_distances=False, return_indices=True
        )
        self.nearest_node_by_cell = node_indices[tuple(nearest_cells)]
        costs = np.ones(node_count) if cell_costs is None else cell_costs[traversable]
        padded_indices, (rows, columns) = np.pad(node_indices, 2, constant_values=-1), np.nonzero(traversable)
        sources, targets, weights = [], [], []
        for row_offset, column_offset in _NEIGHBOR_OFFSETS:
            neighbors = padded_indices[rows + 2 + row_offset, columns + 2 + column_offset]
            connected = np.flatnonzero(neighbors >= 0).astype(np.int32)
            sources.append(connected)
            targets.append(neighbors[connected])
            edge_length = math.hypot(row_offset, column_offset) * grid.resolution
            weights.append(edge_length * (costs[connected] + costs[targets[-1]]) / 2)
        edges = (np.concatenate(sources + targets), np.concatenate(targets + sources))
        self._graph = csr_array((np.concatenate(weights * 2), edges), shape=(node_count,) * 2)

    def find_nearest_nodes(self, positions: np.ndarray) -> np.ndarray:
        """Return the index into `node_positions` of the node nearest to each of `positions` (..., 2)."""
        return self.nearest_node_by_cell[self.grid.get_cell_indices(positions)]

    def compute_cost_to_go(self, goals: np.ndarray) -> np.ndarray:
        """Return the (..., nodes) cost from every node to each of `goals` (..., 2); inf if unreachable."""
        return dijkstra(self._graph, indices=self.find_nearest_nodes(goals))
