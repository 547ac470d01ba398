"""A3C's n-step returns and loss, against values computed by hand."""

import math

import numpy as np
import pytest
import torch
from lattice_harness import GRID_ROOM, make_training_state, make_transitions, make_vector_env

from nav_rl_ros.core.pose import Pose
from nav_rl_ros.training.algorithms.a3c import A3C
from nav_rl_ros.training.buffers.transitions import TransitionBatch

SETTINGS = {"guidance": "off", "state": "pose", "discount": 0.5, "step_cost": 0.25, "workers": 1}
GOAL = -1  # As in `make_transitions`.


def forward(observations, goals):
    """A uniform policy over 4 actions, and a critic whose value is the node id of the observation."""
    return torch.zeros(len(goals), 4), torch.tensor(observations[:, -1], dtype=torch.float32)


def make_algorithm(**overrides):
    return A3C(make_training_state([GRID_ROOM], **SETTINGS | overrides))


def compute_returns(next_states, truncated):
    """Return the returns of a rollout. The arguments and the result have shape (steps, simulators)."""
    rollout = [make_transitions(*step) for step in zip(next_states, np.array(truncated), strict=True)]
    returns = make_algorithm()._compute_returns(forward, rollout, TransitionBatch.concatenate(rollout))
    return returns.reshape(np.shape(next_states))


# (next states, truncated, expected returns), with G[t] = r[t] + 0.5 * G[t + 1] and r = -0.25, or 1 at GOAL.
EPISODES = {
    "continuing": ([2, 4, 8], [0, 0, 0], [0.5625, 1.625, 3.75]),
    "terminated in the middle": ([2, GOAL, 8], [0, 0, 0], [0.25, 1, 3.75]),
    "terminated at the end": ([2, 4, GOAL], [0, 0, 0], [-0.125, 0.25, 1]),
    "truncated in the middle": ([2, 4, 8], [0, 1, 0], [0.625, 1.75, 3.75]),
    "truncated at the end": ([2, 4, 16], [0, 0, 1], [1.5625, 3.625, 7.75]),
    "terminated at the step limit": ([2, GOAL, 8], [0, 1, 0], [0.25, 1, 3.75]),
    "truncated, then terminated": ([2, GOAL, GOAL], [1, 0, 0], [0.75, 1, 1]),
}


@pytest.mark.parametrize("name", EPISODES)
def test_returns_match_hand_computed_values(name):
    next_states, truncated, expected = np.array(EPISODES[name])[..., None]
    assert compute_returns(next_states.astype(int), truncated) == pytest.approx(expected)


def test_returns_of_parallel_simulators_are_independent():
    next_states, truncated, expected = np.array(list(EPISODES.values())).transpose(1, 2, 0)
    assert compute_returns(next_states.astype(int), truncated) == pytest.approx(expected)


@pytest.mark.parametrize("entropy_weight", [0, 0.5])
def test_loss_sums_on_policy_steps_and_averages_over_simulators(entropy_weight):
    rollout = [make_transitions([2, 4]), make_transitions([GOAL, 8])]
    loss = make_algorithm(entropy_weight=entropy_weight)._compute_loss(
        forward, rollout, on_policy_mask=np.array([True, False, True, True])
    )
    advantages = np.array([0.25, 1, 3.75])  # Every observation is node 0, whose value is 0.
    step_losses = math.log(4) * (advantages - entropy_weight) + 0.25 * advantages**2
    assert loss.item() == pytest.approx(step_losses.sum() / 2)


def test_exact_critic_uses_shortest_path_values():
    algorithm = make_algorithm(exact_critic=True, entropy_weight=0)
    graph = algorithm.state.state_graph
    for node_id in range(3):
        graph.add_node(0, Pose(node_id), np.zeros(graph.features.shape[1]))
    for node_id, action, next_node_id in ((0, 0, 1), (0, 1, 2), (1, 0, 0)):
        graph.add_transition(node_id, action, next_node_id)
    # The step from node 0 to node 1 leads away from the goal, node 2: V*(0) = 1 and V*(1) = 0.25.
    batch = make_transitions([1])._replace(goals=np.array([2]))
    advantage = -0.25 + 0.5 * 0.25 - 1
    loss = algorithm._compute_loss(forward, [batch], np.array([True]))
    assert loss.item() == pytest.approx(math.log(4) * advantage + 0.25 * 1**2)


@pytest.mark.parametrize("rollout_length", [1, 7])
def test_rollout_has_the_configured_length(rollout_length):
    env = make_vector_env([GRID_ROOM], **SETTINGS, rollout=rollout_length)
    rollout, _ = A3C(env.training_state)._collect_rollout(env, forward)
    assert len(rollout) == rollout_length
