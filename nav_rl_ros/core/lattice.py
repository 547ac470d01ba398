"""The state lattice of Zhu et al. (2017): cells 0.5 m apart, with four headings each."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.motion import LATTICE_MOTIONS, LATTICE_STEP
from nav_rl_ros.core.pose import Pose, wrap_angle

BLOCKED = -1
REACHABLE_SPACING = LATTICE_STEP / 2


def build_reversed_graph(transitions: np.ndarray) -> csr_array:
    """Return the reversed graph of (states, actions) `transitions`, ignoring negative entries."""
    sources, actions = np.nonzero(transitions >= 0)
    edge_endpoints = (transitions[sources, actions].astype(np.int32), sources.astype(np.int32))
    return csr_array((np.ones(len(sources)), edge_endpoints), shape=(len(transitions),) * 2)


def compute_step_distances(graph: csr_array, goals: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the (goals, states) shortest-path lengths in steps, or inf where a goal is unreachable.

    `graph` comes from `build_reversed_graph`.
    """
    return dijkstra(graph, indices=goals, unweighted=True)


class Lattice:
    """The pose of each state, and its successor (or BLOCKED) under each of LATTICE_MOTIONS."""

    def __init__(self, poses: Sequence[Pose], transitions: np.ndarray) -> None:
        self.poses = list(poses)
        self.transitions = transitions
        self._state_indices = {pose.key: state for state, pose in enumerate(self.poses)}

    @classmethod
    def from_cells(cls, cells: Sequence[Sequence[float]], edges: Sequence[Sequence[int]]) -> "Lattice":
        """Build a lattice in which state 4 * cell + k has a yaw of k * 90 degrees."""
        poses = [
            Pose(float(x), float(y), wrap_angle(quarter_turns * math.pi / 2))
            for x, y in cells
            for quarter_turns in range(4)
        ]
        lattice = cls(poses, np.full((len(poses), len(LATTICE_MOTIONS)), BLOCKED))
        connected_cells = {frozenset(edge) for edge in edges} | {
            frozenset([cell]) for cell in range(len(cells))
        }
        for state, pose in enumerate(poses):
            for action_index, motion in enumerate(LATTICE_MOTIONS):
                next_state = lattice.find_state(pose.after(motion))
                if next_state is not None and frozenset([state // 4, next_state // 4]) in connected_cells:
                    lattice.transitions[state, action_index] = next_state
        return lattice

    @classmethod
    def from_reachable(cls, points: np.ndarray) -> "Lattice":
        """Build the largest connected lattice from (N, 2) `points` on a 0.25 m grid."""
        if len(points) == 0:
            raise SceneError("the scene has no reachable position for the robot")
        origin = np.min(points, axis=0)
        free_points = {(i, j) for i, j in np.rint((points - origin) / REACHABLE_SPACING).astype(int).tolist()}
        point_indices = {point: index for index, point in enumerate(sorted(free_points))}
        edges = np.array(
            [
                (point_indices[i, j], point_indices[i + 2 * di, j + 2 * dj])
                for i, j in point_indices
                for di, dj in ((1, 0), (0, 1))
                if {(i + di, j + dj), (i + 2 * di, j + 2 * dj)} <= free_points
            ],
            dtype=np.int32,
        ).reshape(-1, 2)
        graph = csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(len(point_indices),) * 2)
        labels = connected_components(graph, directed=False)[1]
        in_largest_component = labels == np.bincount(labels).argmax()
        cells = origin + np.array(list(point_indices))[in_largest_component] * REACHABLE_SPACING
        return cls.from_cells(
            cells.tolist(),
            (np.cumsum(in_largest_component) - 1)[edges[in_largest_component[edges[:, 0]]]].tolist(),
        )

    def __len__(self) -> int:
        return len(self.poses)

    def sample_pose(self, seed: int) -> Pose:
        """Return a random state's pose. A scene without fixed targets uses seeds 0, 1, 2, ... as targets."""
        return self.poses[np.random.default_rng(seed).integers(len(self))]

    def find_state(self, pose: Pose) -> int | None:
        return self._state_indices.get(pose.key)

    def get_state(self, pose: Pose) -> int:
        state = self.find_state(pose)
        if state is None:
            raise SceneError(f"{pose} is not on the scene's lattice")
        return state

    def compute_step_distances(self, goal: int) -> np.ndarray:
        """Return the shortest-path length in steps from every state to `goal`."""
        return compute_step_distances(self._reversed_graph, [goal])[0]

    @cached_property
    def _reversed_graph(self) -> csr_array:
        return build_reversed_graph(self.transitions)
