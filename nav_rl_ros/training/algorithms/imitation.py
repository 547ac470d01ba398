"""Frontier exploration of the state graph, and imitation of shortest paths over its observed transitions."""

import numpy as np
import torch
from torch import Tensor

from nav_rl_ros.core.lattice import compute_step_distances
from nav_rl_ros.networks.base import Network
from nav_rl_ros.networks.q_values import compute_logits_and_values
from nav_rl_ros.training.buffers.state_graph import UNEXPLORED
from nav_rl_ros.training.envs.vector_env import GoalConditionedVecEnv

OBSERVATIONS_PER_BATCH = 64
GOALS_PER_BATCH = 16
FIXED_TARGETS_PER_BATCH = 4  # Included in GOALS_PER_BATCH.
# Relative to the feature std. JPEG, or int8 kernels on another processor, cause an error of this size.
FEATURE_NOISE_SCALE = 0.25
CRITIC_LOSS_WEIGHT = 5.0


def apply_frontier_actions(env: GoalConditionedVecEnv, actions: np.ndarray) -> np.ndarray:
    """Overwrite `actions` in place with steps towards the nearest unexplored transition.

    Return the mask of overwritten entries.
    """
    state_graph, overridden = env.training_state.state_graph, np.zeros(len(actions), bool)
    if not env.training_state.uses_imitation:
        return overridden
    for env_index, node_id in enumerate(env.states.tolist()):
        graph = state_graph.get_subgraph(int(state_graph.scenes[node_id]))
        if not len(graph.frontier):
            continue
        next_rows = graph.transitions[graph.get_rows(node_id)]
        costs = (
            np.where(next_rows == UNEXPLORED, -1.0, 0.0)
            if UNEXPLORED in next_rows
            else graph.frontier_distances[next_rows]
        )
        if np.isfinite(costs.min()):
            actions[env_index] = env.rng.choice(np.flatnonzero(costs == costs.min()))
            overridden[env_index] = True
    return overridden


def compute_imitation_loss(env: GoalConditionedVecEnv, network: Network) -> Tensor:
    """Return the actor and critic loss against shortest paths between sampled nodes of one scene."""
    state, rng = env.training_state, env.rng
    scene_index = int(state.state_graph.scenes[rng.integers(state.state_graph.node_count)])
    graph = state.state_graph.get_subgraph(scene_index)
    walks = graph.sample_random_walks(OBSERVATIONS_PER_BATCH, state.settings.history, rng)
    goal_rows = graph.get_rows(rng.permutation(state.scene_targets[scene_index])[:FIXED_TARGETS_PER_BATCH])
    if network.any_goal:
        goal_rows = np.concatenate([goal_rows, rng.permutation(len(graph.node_ids))])[:GOALS_PER_BATCH]
    start_rows = walks[:, -1]

    distances = compute_step_distances(graph.reversed_graph, goal_rows)
    goal_indices, start_indices = np.nonzero(
        np.isfinite(distances[:, start_rows]) & (distances[:, start_rows] > 0)
    )
    if not len(goal_indices):
        return torch.zeros((), device=state.device)
    pair_distances = distances[goal_indices, start_rows[start_indices]]
    next_rows = graph.transitions[start_rows[start_indices]]
    is_optimal = (next_rows != UNEXPLORED) & (
        distances[goal_indices[:, None], next_rows] < pair_distances[:, None]
    )

    goal_stacks = state.inputs.make_goal_stacks(graph.node_ids[goal_rows])
    features = state.inputs.get_features(
        np.concatenate([state.inputs.apply_flicker(graph.node_ids[walks], rng), goal_stacks])
    )
    if state.observation_spec.uses_camera:
        features += FEATURE_NOISE_SCALE * (features - features.mean(dim=0)).std() * torch.randn_like(features)
    embeddings = network.embed(features)
    logits, values = compute_logits_and_values(
        network,
        embeddings.index_select(0, state.to_tensor(start_indices)),
        embeddings.index_select(0, state.to_tensor(len(start_rows) + goal_indices)),
        torch.full((len(start_indices),), scene_index, device=state.device),
        state.settings.head,
    )
    # Shortest paths are not unique, so maximize the total probability of all optimal actions.
    policy_loss = (
        -logits.log_softmax(dim=1)
        .masked_fill(~state.to_tensor(is_optimal), -torch.inf)
        .logsumexp(dim=1)
        .mean()
    )
    critic_loss = (
        (values - state.to_tensor(state.settings.rewards.compute_return(pair_distances))).square().mean()
    )
    state.metrics |= {"lesson/policy_loss": policy_loss.item(), "lesson/critic_loss": critic_loss.item()}
    return policy_loss + CRITIC_LOSS_WEIGHT * critic_loss
