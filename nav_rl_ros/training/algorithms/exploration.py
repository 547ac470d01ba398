"""Action selection and overrides, auxiliary losses and optimal values, shared by the algorithms."""

import numpy as np
import torch
from torch import Tensor

from nav_rl_ros.networks.base import Network, PosePredictor
from nav_rl_ros.training.algorithms.imitation import apply_frontier_actions, compute_imitation_loss
from nav_rl_ros.training.envs.vector_env import GoalConditionedVecEnv
from nav_rl_ros.training.state import TrainingState

CYCLE_COUNT_THRESHOLD = 3  # Excess of an action's count over the minimum count in the same state.
POSE_BATCH_SIZE = 32
POSE_LOSS_WEIGHT = 0.1


def select_epsilon_greedy(q_values: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    """Return each row's argmax, or a random action with probability `epsilon`. Ties break randomly."""
    is_candidate = (q_values == q_values.max(axis=1, keepdims=True)) | (
        rng.random((len(q_values), 1)) < epsilon
    )
    return (is_candidate + rng.random(q_values.shape)).argmax(axis=1)


def override_actions(env: GoalConditionedVecEnv, actions: np.ndarray) -> np.ndarray:
    """Overwrite `actions` in place to break cycles and explore. Return the mask of overwritten entries."""
    return _break_cycles(env, actions) | apply_frontier_actions(env, actions)


def _break_cycles(env: GoalConditionedVecEnv, actions: np.ndarray) -> np.ndarray:
    overridden = np.zeros(len(actions), bool)
    if not env.training_state.settings.break_loops:
        return overridden
    for env_index, node_id in enumerate(env.states.tolist()):
        action_counts = env.action_counts[env_index][node_id]
        if action_counts[actions[env_index]] >= action_counts.min() + CYCLE_COUNT_THRESHOLD:
            actions[env_index] = env.rng.choice(np.flatnonzero(action_counts == action_counts.min()))
            overridden[env_index] = True
    return overridden


def compute_auxiliary_loss(env: GoalConditionedVecEnv, network: Network) -> Tensor:
    """Return the imitation loss, if enabled, plus the pose loss if `network` is a `PosePredictor`."""
    loss = (
        compute_imitation_loss(env, network)
        if env.training_state.uses_imitation
        else torch.zeros((), device=env.training_state.device)
    )
    return (
        loss + POSE_LOSS_WEIGHT * _compute_pose_loss(env, network)
        if isinstance(network, PosePredictor)
        else loss
    )


def _compute_pose_loss(env: GoalConditionedVecEnv, network: PosePredictor) -> Tensor:
    state, state_graph = env.training_state, env.training_state.state_graph
    graph = state_graph.get_subgraph(int(state_graph.scenes[env.rng.integers(state_graph.node_count)]))
    frame_stacks = graph.node_ids[graph.sample_random_walks(POSE_BATCH_SIZE, state.settings.history, env.rng)]
    x, y, yaw, _ = state_graph.poses[frame_stacks[:, -1]].T
    origin = state_graph.poses[graph.node_ids[0]]  # A scene may be far from the origin of its map frame.
    target_poses = np.column_stack([x - origin[0], y - origin[1], np.cos(yaw), np.sin(yaw)])
    predicted_poses = network.locate(
        state.inputs.get_features(state.inputs.apply_flicker(frame_stacks, env.rng))
    )
    loss = torch.nn.functional.mse_loss(predicted_poses, state.to_tensor(target_poses))
    state.metrics["pose_loss"] = loss.item()
    return loss


def compute_optimal_values(state: TrainingState, node_ids: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """Return the optimal value of each of `node_ids` for its goal, over the transitions observed so far."""
    graphs = [
        state.state_graph.get_subgraph(scene_index)
        for scene_index in state.state_graph.scenes[goals].tolist()
    ]
    step_distances = [
        graph.get_step_distance(*pair) for graph, *pair in zip(graphs, node_ids, goals, strict=True)
    ]
    return state.settings.rewards.compute_return(np.maximum(step_distances, 1))
