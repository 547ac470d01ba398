"""The kitchen grid of Skov (2018): its reference values, and the convergence of each algorithm class."""

import numpy as np
import pytest
from lattice_harness import GRID_ROOM, compute_metrics, evaluate_model, train_model

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.motion import LATTICE_MOTIONS, Action, Motion, Outcome
from nav_rl_ros.core.observation_spec import ObservationSpec
from nav_rl_ros.core.rewards import RewardFunction
from nav_rl_ros.training.algorithms.dynamic_programming import TabularMDP
from sim_bridge.backends import open_scene
from sim_bridge.backends.grid import cell_to_pose

SKOV2018_SETTINGS = {"preset": "skov2018", "targets": 1}
REWARD_FUNCTION = RewardFunction(step_cost=0.05, discount=0.9)


@pytest.fixture
def position_lattice():
    return ObservationSpec("position", 1).convert_lattice(open_scene("grid", Camera()).lattice)


@pytest.fixture
def mdp(position_lattice):
    return TabularMDP(
        position_lattice.transitions, position_lattice.get_state(cell_to_pose(8, 7)), REWARD_FUNCTION
    )


def test_bellman_backup_matches_reference_values_after_one_sweep(position_lattice, mdp):
    values = mdp.apply_bellman_backup(mdp.make_uniform_policy(), np.zeros(len(position_lattice)))
    assert values[position_lattice.get_state(cell_to_pose(8, 6))] == pytest.approx(0.475)
    assert values[position_lattice.get_state(cell_to_pose(1, 1))] == pytest.approx(-0.05)


@pytest.mark.parametrize("solve_mdp", [TabularMDP.run_policy_iteration, TabularMDP.run_value_iteration])
def test_dynamic_programming_matches_shortest_path_returns(position_lattice, mdp, solve_mdp):
    values = solve_mdp(mdp).max(axis=1)
    step_distances = position_lattice.compute_step_distances(mdp.goal_state)
    assert values[position_lattice.get_state(cell_to_pose(8, 6))] == pytest.approx(1)
    assert values[position_lattice.get_state(cell_to_pose(8, 5))] == pytest.approx(0.85)
    assert step_distances[position_lattice.get_state(cell_to_pose(1, 1))] == 13
    assert values[step_distances > 0] == pytest.approx(
        REWARD_FUNCTION.compute_return(step_distances[step_distances > 0])
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "policy-iteration"},
        {"algo": "value-iteration"},
        {"algo": "q-table", "guidance": "off", "epsilon": 0.3, "frames": 15_000},
    ],
    ids=lambda settings: settings["algo"],
)
def test_tabular_algorithm_converges_to_optimal_q_values(tmp_path, settings):
    result = evaluate_model(train_model(tmp_path, [GRID_ROOM], **SKOV2018_SETTINGS, **settings), GRID_ROOM)
    (target,) = result.targets
    assert result.lattice.poses[target.goal_state].key == cell_to_pose(8, 7).key
    assert target.is_greedy_action_optimal.all()
    assert target.q_errors[target.non_goal_mask].max() < 1e-5


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "dqn", "network": "perceptron", "epsilon": 0.3, "target_period": 20}
        | {"learning_rate": 2e-3, "simulators": 8, "frames": 12_000},
        {"algo": "a3c", "state": "panorama", "workers": 1, "rollout": 1, "entropy_weight": 0.03}
        | {"simulators": 16, "frames": 16_000},
    ],
    ids=lambda settings: settings["algo"],
)
def test_deep_algorithm_reaches_95_percent_optimal_actions_without_imitation(tmp_path, settings):
    model = train_model(tmp_path, [GRID_ROOM], **SKOV2018_SETTINGS, **settings, guidance="off")
    assert compute_metrics(model, GRID_ROOM)["optimal_actions"] >= 0.95


def test_grid_simulator_matches_its_lattice_and_renders_unique_images():
    simulator = open_scene("grid", Camera())
    lattice = simulator.lattice
    for state, pose in enumerate(lattice.poses):
        for motion, next_state in zip(LATTICE_MOTIONS, lattice.transitions[state], strict=True):
            simulator.set_pose(pose)
            assert simulator.move(motion).outcome == (Outcome.BLOCKED if next_state < 0 else Outcome.DONE)
            assert lattice.get_state(simulator.pose) == (state if next_state < 0 else next_state)
    assert len({simulator.render(pose).tobytes() for pose in lattice.poses}) == len(lattice) == 4 * 41
    assert simulator.move(Motion(Action.MOVE_AHEAD, 0.2)).outcome == Outcome.REJECTED
