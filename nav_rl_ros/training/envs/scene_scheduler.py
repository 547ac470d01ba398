"""Assignment of scenes to simulators."""

import threading

import numpy as np

from nav_rl_ros.training.buffers.state_graph import StateGraph


class SceneScheduler:
    """Balances the frames per node across scenes. Switches are rare, because each restarts THOR."""

    def __init__(self, state_graph: StateGraph, scene_count: int, min_steps_in_scene: int) -> None:
        self._state_graph, self._min_steps_in_scene = state_graph, min_steps_in_scene
        self.frame_counts = np.zeros(scene_count, np.int64)
        self.scene_by_simulator: dict[int, int] = {}
        self._lock = threading.Lock()

    def select_scene(self, simulator_id: int, steps_in_scene: int, prefer_frontier: bool) -> int:
        """Return the scene index of the next episode. `prefer_frontier` favours unexplored scenes."""
        with self._lock:
            scene_indices = range(len(self.frame_counts))
            scene_index = self.scene_by_simulator.pop(simulator_id, None)
            is_assigned = np.isin(scene_indices, list(self.scene_by_simulator.values()))
            has_frontier = np.array(
                [
                    prefer_frontier and len(self._state_graph.get_subgraph(index).frontier) > 0
                    for index in scene_indices
                ]
            )
            should_switch_early = (
                scene_index is not None
                and not has_frontier[scene_index]
                and (has_frontier & ~is_assigned).any()
            )
            if scene_index is None or should_switch_early or steps_in_scene >= self._min_steps_in_scene:
                node_counts = np.bincount(
                    self._state_graph.scenes[: self._state_graph.node_count], minlength=len(scene_indices)
                )
                scene_index = int(
                    np.lexsort((self.frame_counts / node_counts, ~has_frontier, is_assigned))[0]
                )
            self.scene_by_simulator[simulator_id] = scene_index
            return scene_index
