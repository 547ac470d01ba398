"""The graph of visited states, with their features and the observed transitions between them."""

import threading
from functools import cached_property

import numpy as np
from cachetools import LRUCache, cachedmethod
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from nav_rl_ros.core.lattice import build_reversed_graph, compute_step_distances
from nav_rl_ros.core.pose import Pose

UNEXPLORED = -1  # Transition entry of an action that has not been taken in that state.
MAX_CACHED_GOALS = 256  # Per scene. At least the number of simulators, each of which has one goal.


class StateGraph:
    """Each (scene, pose) gets a node id in discovery order. Rollouts and replay store ids, not features."""

    def __init__(self, feature_size: int, action_count: int) -> None:
        self.node_count = 0
        self.features = np.zeros((0, feature_size), np.float32)
        self.poses = np.zeros((0, len(Pose())))
        self.scenes = np.zeros(0, np.int64)
        self.visits = np.zeros(0, np.int64)
        self.transitions = np.zeros((0, action_count), np.int64)
        self._node_ids: dict[tuple[int, ...], int] = {}
        self._subgraphs: dict[int, SceneSubgraph] = {}
        self._lock = threading.Lock()

    def record_revisit(self, scene_index: int, pose: Pose) -> int | None:
        """Count a visit to an existing node and return its id. Return None if there is no such node."""
        with self._lock:
            node_id = self._node_ids.get((scene_index, *pose.key))
            if node_id is not None:
                self.visits[node_id] += 1
            return node_id

    def add_node(self, scene_index: int, pose: Pose, features: np.ndarray) -> int:
        """Add the node unless it exists, count a visit to it, and return its id."""
        with self._lock:
            node_id = self._node_ids.setdefault((scene_index, *pose.key), self.node_count)
            if node_id == self.node_count:
                if node_id == len(self.features):
                    self._grow_columns()
                self.poses[node_id] = pose
                self.scenes[node_id] = scene_index
                self.transitions[node_id] = UNEXPLORED
                self.features[node_id] = features
                self.node_count += 1
                self._subgraphs.pop(scene_index, None)
            self.visits[node_id] += 1
            return node_id

    def add_transition(self, node_id: int, action: int, next_node_id: int) -> None:
        with self._lock:
            if self.transitions[node_id, action] != next_node_id:
                self.transitions[node_id, action] = next_node_id
                self._subgraphs.pop(int(self.scenes[node_id]), None)

    def get_subgraph(self, scene_index: int) -> "SceneSubgraph":
        with self._lock:
            if scene_index not in self._subgraphs:
                node_ids = np.flatnonzero(self.scenes[: self.node_count] == scene_index)
                self._subgraphs[scene_index] = SceneSubgraph(node_ids, self.transitions[node_ids])
            return self._subgraphs[scene_index]

    def to_arrays(self) -> dict[str, np.ndarray]:
        with self._lock:
            columns = {name: getattr(self, name)[: self.node_count] for name in _COLUMNS}
            # The other columns are append-only, and `features` is hundreds of megabytes for 200 rooms.
            return columns | {name: columns[name].copy() for name in ("visits", "transitions")}

    def load_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        for scene_index, pose, features in zip(
            arrays["scenes"], arrays["poses"], arrays["features"], strict=True
        ):
            self.add_node(int(scene_index), Pose(*pose), features)
        self.visits[: self.node_count] = arrays["visits"]
        self.transitions[: self.node_count] = arrays["transitions"]

    def _grow_columns(self) -> None:
        for name in _COLUMNS:
            column = getattr(self, name)
            # Unlike `zeros_like`, `zeros` commits no memory until it is written.
            resized = np.zeros((2 * self.node_count + 64, *column.shape[1:]), column.dtype)
            resized[: self.node_count] = column
            setattr(self, name, resized)


_COLUMNS = ("features", "poses", "scenes", "visits", "transitions")  # Attribute names and checkpoint keys.


class SceneSubgraph:
    """A snapshot of one scene's transitions. `transitions` and `frontier` hold rows of `node_ids`."""

    def __init__(self, node_ids: np.ndarray, transitions: np.ndarray) -> None:
        self.node_ids = node_ids
        self.transitions = np.where(
            transitions == UNEXPLORED, UNEXPLORED, np.searchsorted(node_ids, transitions)
        )
        self.frontier = np.flatnonzero((transitions == UNEXPLORED).any(axis=1))
        self._distance_cache: LRUCache[object, np.ndarray] = LRUCache(MAX_CACHED_GOALS)
        self._lock = threading.Lock()

    @cached_property
    def reversed_graph(self) -> csr_array:
        return build_reversed_graph(self.transitions)

    @cached_property
    def frontier_distances(self) -> np.ndarray:
        return dijkstra(self.reversed_graph, indices=self.frontier, unweighted=True, min_only=True)

    def get_rows(self, node_ids: np.ndarray | int) -> np.ndarray:
        return np.asarray(self.node_ids.searchsorted(node_ids))

    def get_step_distance(self, node_id: int, goal_id: int) -> float:
        return self._compute_goal_distances(goal_id)[self.get_rows(node_id)]

    @cachedmethod(lambda self: self._distance_cache, lock=lambda self: self._lock)
    def _compute_goal_distances(self, goal_id: int) -> np.ndarray:
        return compute_step_distances(self.reversed_graph, self.get_rows(goal_id)[None])[0]

    def sample_random_walks(self, walk_count: int, length: int, rng: np.random.Generator) -> np.ndarray:
        """Return up to `walk_count` walks over rows, as an array of shape (N, length).

        Some repeat their first row, as the frame stack does at the start of an episode.
        """
        walks = [rng.permutation(len(self.node_ids))[:walk_count]]
        start_delays = rng.integers(-length, length, len(walks[0]))
        for step in range(1, length):
            next_rows = self.transitions[
                walks[-1], rng.integers(self.transitions.shape[1], size=len(start_delays))
            ]
            walks.append(np.where((next_rows == UNEXPLORED) | (step <= start_delays), walks[-1], next_rows))
        return np.column_stack(walks)
