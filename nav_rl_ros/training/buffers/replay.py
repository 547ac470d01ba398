"""A replay buffer of node ids, with prioritized sampling and hindsight goals."""

import numpy as np

from nav_rl_ros.training.buffers.transitions import TransitionBatch

PRIORITY_ALPHA = 0.6  # Priority exponent (Schaul et al. 2016).
PRIORITY_EPSILON = 1e-3
HINDSIGHT_HORIZON = 30  # steps
# The checkpoint key of each `TransitionBatch` field.
CHECKPOINT_KEYS = {
    "states": "states",
    "observations": "views",
    "goals": "goals",
    "actions": "motions",
    "next_states": "next_states",
    "next_observations": "next_views",
    "truncated": "cut_off",
    "durations": "lengths",
}


class ReplayBuffer:
    def __init__(self, capacity: int, history_length: int) -> None:
        self.capacity, self.added_count = capacity, 0
        shapes = {
            name: (capacity, history_length) if name.endswith("observations") else capacity
            for name in TransitionBatch._fields
        }
        self._transitions = TransitionBatch(
            *(np.zeros(shape, bool if name == "truncated" else np.int64) for name, shape in shapes.items())
        )
        self._priorities, self._max_priority = np.zeros(capacity), 1.0

    def __len__(self) -> int:
        return min(self.added_count, self.capacity)

    def __getitem__(self, indices: np.ndarray) -> TransitionBatch:
        return self._transitions.select_rows(indices)

    def add(self, batch: TransitionBatch) -> None:
        indices = (self.added_count + np.arange(len(batch.goals))) % self.capacity
        for column, values in zip(self._transitions, batch, strict=True):
            column[indices] = values
        self._priorities[indices] = self._max_priority
        self.added_count += len(indices)

    def sample_prioritized(
        self, batch_size: int, beta: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return indices and their importance weights. `beta` = 1 fully corrects the sampling bias."""
        cumulative_priorities = self._priorities[: len(self)].cumsum()
        indices = cumulative_priorities.searchsorted(rng.random(batch_size) * cumulative_priorities[-1])
        weights = self._priorities[indices] ** -beta
        return indices, weights / weights.max()

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None:
        self._priorities[indices] = (np.abs(td_errors) + PRIORITY_EPSILON) ** PRIORITY_ALPHA
        self._max_priority = max(self._max_priority, self._priorities[indices].max())

    def sample_future_states(self, indices: np.ndarray, stride: int, rng: np.random.Generator) -> np.ndarray:
        """Return a later state of the same episode for each of `indices`.

        Every `add` call must have added `stride` transitions.
        """
        offsets = stride * np.arange(HINDSIGHT_HORIZON)
        future = self[(indices[:, None] + offsets) % self.capacity]
        newer_counts = (self.added_count - 1 - indices) % self.capacity
        is_same_episode = (future.done.cumsum(axis=1) == future.done) & (offsets <= newer_counts[:, None])
        return future.next_states[np.arange(len(indices)), rng.integers(is_same_episode.sum(axis=1))]

    def to_arrays(self) -> dict[str, np.ndarray]:
        oldest_first = np.arange(self.added_count - len(self), self.added_count) % self.capacity
        columns = {CHECKPOINT_KEYS[name]: column for name, column in self[oldest_first]._asdict().items()}
        return columns | {"priorities": self._priorities[oldest_first]}

    def load_arrays(self, arrays: dict[str, np.ndarray], stride: int) -> None:
        batch = TransitionBatch(*(arrays[CHECKPOINT_KEYS[name]] for name in TransitionBatch._fields))
        batch.truncated[-stride:] = True  # Resuming starts new episodes.
        self.add(batch)
        self._priorities[: len(self)] = arrays["priorities"]
