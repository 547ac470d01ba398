"""The exact effect of DQN's replay buffer and options on small batches."""

import numpy as np
import pytest
import torch
from lattice_harness import (
    GRID_ROOM,
    collect_random_steps,
    make_small_room,
    make_training_state,
    make_transitions,
    make_vector_env,
)

from nav_rl_ros.networks.weights import get_weights
from nav_rl_ros.training.algorithms import dqn as dqn_module
from nav_rl_ros.training.algorithms.dqn import DQN
from nav_rl_ros.training.algorithms.exploration import select_epsilon_greedy
from nav_rl_ros.training.buffers.replay import ReplayBuffer
from nav_rl_ros.training.buffers.transitions import TransitionBatch

GRID_DQN = {"algo": "dqn", "guidance": "off", "state": "pose", "network": "perceptron"}


def test_replay_buffer_samples_future_states_from_the_same_episode():
    buffer, rng = ReplayBuffer(9, 1), np.random.default_rng(0)
    for step in range(6):  # Two simulators; the episode of the first is truncated at step 3.
        buffer.add(make_transitions([step, 100 + step], truncated=np.array([step == 3, False])))
    future_states = [
        set(buffer.sample_future_states(np.full(200, index), 2, rng).tolist()) for index in (4, 5, 8)
    ]
    assert future_states == [{2, 3}, {102, 103, 104, 105}, {4, 5}]


def test_replay_buffer_prioritizes_large_errors_and_weights_correct_the_bias():
    buffer = ReplayBuffer(4, 1)
    buffer.add(make_transitions([0, 1]))
    buffer.update_priorities(np.arange(2), np.array([-1.0, 0.02]))
    indices, weights = buffer.sample_prioritized(20_000, 1.0, np.random.default_rng(0))
    assert np.mean(indices == 0) == pytest.approx(0.91, abs=0.01)
    assert weights[indices == 0].sum() == pytest.approx(weights[indices == 1].sum(), rel=0.1)


def test_replay_buffer_loads_and_writes_released_checkpoint_keys():
    arrays = {
        "states": np.array([1, 2]),
        "views": np.array([[3], [4]]),
        "goals": np.array([5, 6]),
        "motions": np.array([7, 8]),
        "next_states": np.array([9, 10]),
        "next_views": np.array([[11], [12]]),
        "cut_off": np.array([False, True]),
        "lengths": np.array([13, 14]),
        "priorities": np.array([0.5, 0.25]),
    }
    buffer = ReplayBuffer(4, 1)
    buffer.load_arrays(arrays, stride=1)
    expected = TransitionBatch(1, [3], 5, 7, 9, [11], False, 13)
    assert tuple(column[0].tolist() for column in buffer[np.array([0])]) == expected
    np.testing.assert_equal(buffer.to_arrays(), arrays)


@pytest.mark.parametrize(("double", "expected_next_value"), [(False, 5.0), (True, 2.0)])
def test_double_dqn_evaluates_online_action_with_target_network(double, expected_next_value):
    dqn = DQN(make_training_state([make_small_room()], algo="dqn", double=double))

    def compute_q(network, observations, goals):
        return torch.tensor([[5.0, 2.0]] if network is dqn.target_network else [[0.0, 1.0]])

    assert dqn.compute_td_loss(compute_q, make_transitions([1]))[1] == pytest.approx(
        [-0.01 + 0.95 * expected_next_value]
    )


def test_td_target_bootstraps_after_truncation_but_not_termination():
    dqn = DQN(make_training_state([GRID_ROOM], **GRID_DQN, discount=0.5, step_cost=0.25))
    batch = make_transitions([1, 1, -1], truncated=np.array([False, True, False]))  # The goal is -1.
    losses, td_errors = dqn.compute_td_loss(lambda *_: torch.tensor([[0.5, 8.0]] * 3), batch)
    assert td_errors == pytest.approx([-0.25 + 4 - 0.5, -0.25 + 4 - 0.5, 1 - 0.5])
    assert losses.tolist() == pytest.approx([2.75, 2.75, 0.125])


@pytest.mark.parametrize(("dueling", "expected_q"), [(False, [1.0, 3.0]), (True, [9.0, 11.0])])
def test_dueling_adds_centered_advantages_to_the_value(dueling, expected_q):
    env = make_vector_env([GRID_ROOM], **GRID_DQN, dueling=dueling, simulators=1)
    network = env.training_state.network
    network.decide = lambda *_: (torch.tensor([[1.0, 3.0]]), torch.tensor([10.0]))
    q_values = DQN(env.training_state).compute_q(network, env.observations, env.goals)
    assert q_values[0].tolist() == pytest.approx(expected_q)


def test_target_network_is_synchronized_every_target_period(monkeypatch):
    env = make_vector_env([GRID_ROOM], **GRID_DQN, target_period=3, frames=60)
    state, update_network = env.training_state, dqn_module.update_network
    dqn, online_biases, target_biases = DQN(state), [], []

    def record_and_update(*arguments):
        for biases, network in ((online_biases, state.network), (target_biases, dqn.target_network)):
            biases.append(get_weights(network)["layers.4.bias"].tolist())
        update_network(*arguments)

    monkeypatch.setattr(dqn_module, "update_network", record_and_update)
    dqn.learn(env)
    assert online_biases[0] != online_biases[1]
    assert target_biases[:7] == [online_biases[index] for index in (0, 0, 0, 3, 3, 3, 6)]


@pytest.mark.parametrize("hindsight", [0, 0.25, 1])
def test_hindsight_relabels_that_fraction_of_the_batch(hindsight):
    env = make_vector_env([GRID_ROOM], **GRID_DQN, hindsight=hindsight, batch=8)
    dqn, sampled_goals = DQN(env.training_state), []
    transitions = collect_random_steps(env, 1)
    dqn.collect_step = lambda *_: transitions._replace(goals=np.full(4, -1))
    dqn.compute_q = lambda _, __, goals: sampled_goals.append(goals) or torch.zeros(len(goals), 4)
    dqn.collect_and_compute_loss(env)
    assert len(sampled_goals[0]) == 8
    assert np.isin(sampled_goals[0], transitions.next_states).mean() == hindsight
    assert (dqn.replay_buffer[np.arange(4)].goals == -1).all()


def test_prioritized_replay_stores_td_errors_and_weights_the_loss():
    dqn = DQN(make_training_state([GRID_ROOM], **GRID_DQN, prioritized=True, step_cost=0, batch=20_000))
    buffer, rng = dqn.replay_buffer, np.random.default_rng(0)
    buffer.add(make_transitions([-1, 1]))  # With Q = 0, the TD errors are 1 and 0.
    for _ in range(2):
        loss = dqn.compute_replay_loss(lambda _, __, goals: torch.zeros(len(goals), 4), buffer, rng, 0)
    high, low = 1.001**0.6, 0.001**0.6
    assert buffer.to_arrays()["priorities"] == pytest.approx([high, low])
    # Sampling probability * importance weight at beta=0.4 * Huber loss
    assert loss.item() == pytest.approx(high / (high + low) * (high / low) ** -0.4 * 0.5, rel=0.01)


@pytest.mark.parametrize(("frame_count", "expected_epsilon"), [(0, 1), (200, 0.6), (400, 0.2), (900, 0.2)])
def test_epsilon_anneals_over_40_percent_of_the_frames(frame_count, expected_epsilon):
    state = make_training_state([GRID_ROOM], **GRID_DQN, epsilon=0.2, frames=1000)
    state.frame_count = frame_count
    actions = select_epsilon_greedy(
        np.tile([0, 1, 0, 0], (20_000, 1)), state.epsilon, np.random.default_rng(0)
    )
    assert np.mean(actions != 1) == pytest.approx(0.75 * expected_epsilon, abs=0.01)
