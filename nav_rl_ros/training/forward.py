"""The forward pass of a lattice network on state-graph node ids."""

import numpy as np
from torch import Tensor

from nav_rl_ros.networks.base import Network
from nav_rl_ros.networks.q_values import compute_logits_and_values
from nav_rl_ros.training.state import TrainingState


def compute_embeddings(
    state: TrainingState, network: Network, observations: np.ndarray, goals: np.ndarray
) -> tuple[Tensor, Tensor]:
    """Embed (N, history) `observations` and (N,) `goals`. Duplicate stacks are embedded once."""
    stacks = np.concatenate([observations, state.inputs.make_goal_stacks(goals)])
    row_by_stack: dict[tuple[int, ...], int] = {}
    rows = state.to_tensor(
        np.array([row_by_stack.setdefault(tuple(stack), len(row_by_stack)) for stack in stacks.tolist()])
    )
    embeddings = network.embed(state.inputs.get_features(np.array(list(row_by_stack)))).index_select(0, rows)
    return embeddings[: len(goals)], embeddings[len(goals) :]


def compute_outputs(
    state: TrainingState, network: Network, observations: np.ndarray, goals: np.ndarray
) -> tuple[Tensor, Tensor]:
    """Return (N, actions) logits and (N,) values."""
    scene_indices = state.to_tensor(state.state_graph.scenes[goals])
    return compute_logits_and_values(
        network, *compute_embeddings(state, network, observations, goals), scene_indices, state.settings.head
    )
