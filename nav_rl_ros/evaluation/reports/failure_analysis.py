"""Detects and describes the failure modes of a lattice policy for one target."""

from collections import Counter
from itertools import groupby
from typing import NamedTuple

import numpy as np

from nav_rl_ros.core.pose import Pose
from nav_rl_ros.evaluation.lattice_metrics import RoomResult, TargetResult
from nav_rl_ros.storage.model import Model
from nav_rl_ros.training.state import EpisodeRecord

MIN_LOOP_VISITS = 3  # per state; a stochastic policy that corrects one wrong action visits a state twice
MIN_REPEATED_COLLISIONS = 10  # per episode
MIN_CONFLICTING_STATES = 10
MIN_GOAL_CONFUSION_FRACTION = 0.6


class TrainingHistory(NamedTuple):
    """The training statistics that a model stores for one room."""

    visit_counts: np.ndarray  # indexed by lattice state
    episodes_by_goal_state: dict[int, list[EpisodeRecord]]

    @classmethod
    def from_model(cls, model: Model, room_result: RoomResult) -> "TrainingHistory | None":
        """Return None if `model` was not trained in the room."""
        if room_result.room.name not in model.config.scenes:
            return None
        map_data, visit_counts = model.map_data, np.zeros(len(room_result.lattice), np.int64)
        node_ids = np.flatnonzero(map_data["scenes"] == model.config.scenes.index(room_result.room.name))
        episodes: dict[int, list[EpisodeRecord]] = {state: [] for state in range(len(visit_counts))}
        rows = map_data["episodes"].reshape(-1, len(EpisodeRecord._fields))
        for node_id in node_ids:
            if (state := room_result.lattice.find_state(Pose(*map_data["poses"][node_id]))) is not None:
                visit_counts[state] = map_data["visits"][node_id]
                episodes[state] = [EpisodeRecord(*row) for row in rows[rows[:, 1] == node_id].tolist()]
        return cls(visit_counts, episodes)


def diagnose_failures(
    room_result: RoomResult, target: TargetResult, history: TrainingHistory | None
) -> list[str]:
    """Return one message for each failure mode detected for `target`."""
    messages = [
        _diagnose_missing_reward(target, history),
        _diagnose_goal_confusion(room_result, target),
        _diagnose_loops(room_result, target),
        _diagnose_collisions(target),
    ]
    return [message for message in messages if message]


def _diagnose_missing_reward(target: TargetResult, history: TrainingHistory | None) -> str:
    if history is None:
        return "No goal reward: the model was not trained in this room."
    episodes = history.episodes_by_goal_state[target.goal_state]
    if any(episode.success for episode in episodes):
        return ""
    cause = (
        f"none of its {len(episodes)} training episodes succeeded"
        if episodes
        else "it had no training episode"
    )
    return f"No goal reward: {cause}."


def _diagnose_goal_confusion(room_result: RoomResult, target: TargetResult) -> str:
    """Check whether the policy acts optimally for another target in states where the two targets conflict."""
    candidates = []
    for other_target in room_result.targets:
        conflict_mask = ~(target.optimal_action_mask & other_target.optimal_action_mask).any(axis=1)
        if conflict_mask.sum() >= MIN_CONFLICTING_STATES:
            is_optimal_for_other = other_target.optimal_action_mask[
                conflict_mask, target.greedy_actions[conflict_mask]
            ]
            candidates.append((is_optimal_for_other.mean(), other_target.goal_state))
    confusion_fraction, other_goal_state = max(candidates, default=(0, 0))
    if confusion_fraction < MIN_GOAL_CONFUSION_FRACTION:
        return ""
    return (
        f"Goal confusion with the target at {room_result.lattice.poses[other_goal_state]}: the policy takes "
        f"that target's optimal action in {confusion_fraction:.0%} of the states where the two differ."
    )


def _diagnose_loops(room_result: RoomResult, target: TargetResult) -> str:
    visit_counts = [Counter(state for state, _ in groupby(episode.path)) for episode in target.episodes]
    loop_visit_counts = [counts for counts in visit_counts if max(counts.values()) >= MIN_LOOP_VISITS]
    if not loop_visit_counts:
        return ""
    ((state, _),) = sum(loop_visit_counts, Counter()).most_common(1)
    pose = room_result.lattice.poses[state]
    return f"Loops in {len(loop_visit_counts)} of {len(visit_counts)} episodes, most often through {pose}."


def _diagnose_collisions(target: TargetResult) -> str:
    episode_count = sum(episode.collision_count >= MIN_REPEATED_COLLISIONS for episode in target.episodes)
    return (
        f"Repeated collisions in {episode_count} of {len(target.episodes)} episodes." if episode_count else ""
    )
