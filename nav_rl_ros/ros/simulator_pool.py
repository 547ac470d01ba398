"""Assignment of episodes to simulators, rebalanced as bridges connect and disconnect."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.pose import Pose

EpisodeState = tuple[str, Pose]  # (scene, robot pose)


@dataclass(eq=False)
class SimulatorSlot:
    """One simulator. If several episodes are assigned to it, each holds `lock` while it uses it."""

    bridge_name: str
    prefix: str
    episode_state: EpisodeState | None = None  # the simulator's current state, if known
    is_available: bool = True
    lock: threading.Lock = field(default_factory=threading.Lock)


class SimulatorPool:
    """Distributes `episode_count` concurrent episodes evenly over the bridges. Thread-safe."""

    def __init__(self, episode_count: int, log: Callable[[str], object]) -> None:
        self.slots: Sequence[SimulatorSlot] = ()  # indexed by episode; empty while there is no simulator
        self._episode_count, self._log = episode_count, log
        self._slots_by_bridge: dict[str, list[SimulatorSlot]] = {}
        self._last_heartbeat_times: dict[str, float] = {}
        self._rejected_bridges: set[str] = set()
        self._lock = threading.RLock()

    def register_bridge(self, bridge_name: str, prefixes: Sequence[str]) -> None:
        """Record a heartbeat from `bridge_name`, which hosts one simulator per topic prefix in `prefixes`."""
        with self._lock:
            if bridge_name in self._rejected_bridges:
                return
            self._last_heartbeat_times[bridge_name] = time.monotonic()
            existing_slots = {slot.prefix: slot for slot in self._slots_by_bridge.get(bridge_name, ())}
            if list(existing_slots) != list(prefixes):
                self._slots_by_bridge[bridge_name] = [
                    existing_slots.pop(prefix, SimulatorSlot(bridge_name, prefix)) for prefix in prefixes
                ]
                self._rebalance_episodes(list(existing_slots.values()), f"{bridge_name} joined")

    def remove_stale_bridges(self, timeout: float) -> None:
        """Remove the bridges with no heartbeat in the last `timeout` seconds. They may register again."""
        with self._lock:
            for bridge_name in [
                name
                for name, heartbeat_time in self._last_heartbeat_times.items()
                if time.monotonic() - heartbeat_time > timeout
            ]:
                self._remove_bridge(bridge_name, f"{bridge_name} timed out")

    def reject_bridge(self, bridge_name: str, reason: str) -> None:
        """Exclude `bridge_name` for the rest of the training run."""
        with self._lock:
            if bridge_name not in self._rejected_bridges:
                self._rejected_bridges.add(bridge_name)
                self._remove_bridge(bridge_name, f"{bridge_name} was rejected: {reason}")

    def report_failure(self, slot: SimulatorSlot, error: SceneError) -> None:
        """Reject the bridge of `slot`, or raise `error` if it is the only bridge."""
        with self._lock:
            if slot.is_available:
                if len(self._slots_by_bridge) == 1:
                    raise error
                self.reject_bridge(slot.bridge_name, str(error))

    def _remove_bridge(self, bridge_name: str, event: str) -> None:
        self._last_heartbeat_times.pop(bridge_name, None)
        self._rebalance_episodes(self._slots_by_bridge.pop(bridge_name, []), event)

    def _rebalance_episodes(self, removed_slots: list[SimulatorSlot], event: str) -> None:
        interleaved_slots = [
            slot for group in itertools.zip_longest(*self._slots_by_bridge.values()) for slot in group if slot
        ]
        capacity = Counter(itertools.islice(itertools.cycle(interleaved_slots), self._episode_count))
        # Keep existing assignments where possible, because migrating an episode may load a scene.
        retained_slots = {}
        for episode, slot in enumerate(self.slots):
            if capacity[slot]:
                retained_slots[episode] = slot
                capacity[slot] -= 1
        free_slots = capacity.elements()
        self.slots = [
            retained_slots.get(episode) or next(free_slots)
            for episode in range(self._episode_count)
            if interleaved_slots
        ]
        for slot in removed_slots:
            slot.is_available = False
        episode_counts = Counter(slot.bridge_name for slot in self.slots)
        summary = ", ".join(f"{name} {episode_counts[name]}" for name in self._slots_by_bridge)
        self._log(f"{event}; {f'episodes: {summary}' if summary else 'waiting for a simulator'}")
