"""The environment, optimizer, checkpoints and settings of lattice training."""

import numpy as np
import pytest
import torch
from lattice_harness import (
    collect_random_steps,
    compute_metrics,
    make_environment_factory,
    make_small_room,
    make_training_state,
    make_vector_env,
    train_model,
)

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.errors import ModelError, NavError, SceneError, SettingsError
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.nodes.settings import TrainerSettings
from nav_rl_ros.storage.scene_set import Target
from nav_rl_ros.training.algorithms.dqn import DQN
from nav_rl_ros.training.algorithms.exploration import override_actions
from nav_rl_ros.training.checkpoint import CHECKPOINT_FILENAME, restore_checkpoint, save_checkpoint
from nav_rl_ros.training.device import select_device
from nav_rl_ros.training.inputs import DROPPED_FRAME
from nav_rl_ros.training.optimizers.rmsprop import RMSpropTFLike
from nav_rl_ros.training.runner import train


def test_rmsprop_adds_epsilon_inside_the_square_root():
    weight = torch.zeros(1, requires_grad=True)
    optimizer = RMSpropTFLike([weight], max_grad_norm=40)
    optimizer.param_groups[0]["lr"], weight.grad = 1.0, torch.tensor([50.0])
    optimizer.step()
    assert weight.item() == pytest.approx(-40 / (0.99 + 0.01 * 40**2 + 0.1) ** 0.5)


@pytest.mark.parametrize("from_old_checkpoint", [False, True])
def test_rmsprop_matches_reference_formula_over_many_steps(from_old_checkpoint):
    weight, expected, mean_square = torch.zeros(50, requires_grad=True), torch.zeros(50), torch.ones(50)
    optimizer = RMSpropTFLike([weight], max_grad_norm=1000)
    optimizer.param_groups[0]["lr"] = 0.1
    if from_old_checkpoint:
        optimizer.state[weight]["mean_square"] = mean_square = 5 * mean_square
    for gradient in torch.randn(300, 50, generator=torch.manual_seed(0)) * torch.logspace(-3, 1, 50):
        weight.grad, mean_square = gradient, 0.99 * mean_square + 0.01 * gradient**2
        expected -= 0.1 * gradient / (mean_square + 0.1).sqrt()
        optimizer.step()
    torch.testing.assert_close(weight.detach(), expected, rtol=1e-4, atol=1e-5)


def test_shaping_rewards_reduction_in_goal_distance():
    env = make_vector_env([make_small_room()], guidance="off", shaping=1.0, discount=0.9999, step_cost=0)
    batch, positions = collect_random_steps(env, 20), env.training_state.state_graph.poses[:, :2]
    distances, next_distances = (
        np.hypot(*(positions[node_ids] - positions[batch.goals]).T)
        for node_ids in (batch.states, batch.next_states)
    )
    assert (distances > next_distances).any()
    assert batch.compute_rewards(env.training_state) == pytest.approx(
        batch.terminated + distances - next_distances, abs=1e-3
    )


def test_flicker_drops_observations_but_not_states():
    env = make_vector_env([make_small_room()], flicker=0.5)
    batch, state = collect_random_steps(env, 100), env.training_state
    assert np.mean(batch.next_observations == DROPPED_FRAME) == pytest.approx(0.5, abs=0.1)
    assert (batch.next_states >= 0).all()
    np.testing.assert_array_equal(
        state.inputs.get_features(np.array([0, DROPPED_FRAME])),
        [state.state_graph.features[0], state.feature_cache.encode_black_frame()],
    )


@pytest.mark.parametrize("break_loops", [False, True])
def test_break_loops_overrides_a_rotation_only_policy(break_loops):
    env = make_vector_env(
        [make_small_room()], guidance="off", break_loops=break_loops, simulators=1, targets=1
    )
    overridden = []
    for _ in range(100):
        overridden.append(override_actions(env, actions := np.array([1]))[0])
        env.step(actions)
    assert any(overridden) == break_loops


@pytest.mark.parametrize(("network", "predicts_pose"), [("auxiliary", True), ("default", False)])
def test_pose_loss_trains_only_pose_predictors(tmp_path, network, predicts_pose):
    state = make_training_state(
        [make_small_room()], algo="dqn", guidance="off", network=network, frames=500, batch=8
    )
    train(state, make_environment_factory([make_small_room()]), tmp_path)
    assert (state.metrics.get("pose_loss", 1) < 0.05) == predicts_pose


@pytest.mark.parametrize("observation_kind", ["frames", "panorama", "position"])
def test_train_counts_every_received_frame(tmp_path, observation_kind):
    frame_counts = []

    def make_counting_environment(simulator_ids):
        environment = make_environment_factory([make_small_room()])(simulator_ids)
        reset, step = environment.reset, environment.step
        environment.reset = lambda *args: frame_counts.append(1) or reset(*args)
        environment.step = lambda motions: frame_counts.append(len(motions)) or step(motions)
        return environment

    state = make_training_state([make_small_room()], algo="q-table", state=observation_kind, frames=300)
    model = train(state, make_counting_environment, tmp_path)
    assert 250 < sum(frame_counts) == model.config.training_frames <= 300


def test_train_is_deterministic_with_one_worker(tmp_path):
    reference, same_seed, other_seed = (
        train_model(tmp_path / str(index), [make_small_room()], workers=1, frames=200, seed=seed).weights[
            "actor.weight"
        ]
        for index, seed in enumerate([0, 0, 1])
    )
    assert np.array_equal(reference, same_seed) and not np.array_equal(reference, other_seed)


@pytest.mark.parametrize(
    "settings",
    [{"algo": "h-dqn", "prioritized": True, "hindsight": 0.5}, {"algo": "q-table"}, {"optimiser": "rmsprop"}],
    ids=str,
)
def test_train_resumes_after_simulator_failure(tmp_path, settings):
    settings, rooms = settings | {"frames": 300, "guidance": "off"}, [make_small_room()]
    interrupted, resumed = make_training_state(rooms, **settings), make_training_state(rooms, **settings)

    def make_failing_environment(simulator_ids):
        environment = make_environment_factory(rooms)(simulator_ids)
        original_step = environment.step

        def step(motions):
            if interrupted.frame_count > 200:
                raise SceneError("injected failure")
            return original_step(motions)

        environment.step = step
        return environment

    with pytest.raises(SceneError, match="injected failure"):
        train(interrupted, make_failing_environment, tmp_path)
    with pytest.raises(ModelError, match="seed=0, not 1"):
        train(make_training_state(rooms, **settings, seed=1), make_environment_factory(rooms), tmp_path)
    train(resumed, make_environment_factory(rooms), tmp_path)
    assert resumed.episodes[: len(interrupted.episodes)] == interrupted.episodes
    assert resumed.state_graph.visits.sum() == resumed.frame_count > 290


def test_restore_checkpoint_rejects_modified_network_and_truncated_file(tmp_path):
    path = tmp_path / CHECKPOINT_FILENAME
    state = make_vector_env([make_small_room()], algo="dqn").training_state
    save_checkpoint(path, state, DQN(state))
    modified_state = make_training_state([make_small_room()], algo="dqn")
    modified_state.network.add_module("added", torch.nn.Linear(1, 1))
    with pytest.raises(ModelError, match=r"^.*added\.weight.*pass --overwrite to restart$"):
        restore_checkpoint(path, modified_state, DQN(modified_state))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ModelError, match="not a checkpoint"):
        restore_checkpoint(path, state, DQN(state))


def test_train_reports_divergence_and_writes_no_model(tmp_path):
    with pytest.raises(NavError, match="lower --learning-rate"):
        train_model(tmp_path, [make_small_room()], learning_rate=1e30, frames=300)
    assert not (tmp_path / "model.json").exists()


def test_train_names_the_room_of_an_invalid_target(tmp_path):
    room = make_small_room().model_copy(update={"name": "office", "targets": [Target(x=50, y=0, yaw_deg=0)]})
    with pytest.raises(SceneError, match=r"targets listed for office: .*50\.00"):
        train_model(tmp_path, [room], frames=10)


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "hpu"])
def test_select_device_rejects_unavailable_device(name):
    with pytest.raises(SettingsError, match=name):
        select_device(name)


def test_pose_model_is_evaluated_only_in_its_training_room_and_cannot_navigate(tmp_path):
    model = train_model(tmp_path, [make_small_room()], algo="value-iteration", state="pose")
    assert compute_metrics(model, make_small_room(), new_targets=5)["episodes"] == 0
    with pytest.raises(ModelError, match="cannot be evaluated in bedroom"):
        compute_metrics(model, make_small_room("bedroom"))
    with pytest.raises(ModelError, match="state=pose requires ground truth"):
        make_policy(model, ModelSettings(), RobotSettings()).create_agent(
            Picture(np.zeros((64, 64, 3), np.uint8))
        )


def test_settings_precedence_is_options_then_config_file_then_preset(tmp_path):
    (config_path := tmp_path / "config.yaml").write_text("preset: zhu2017\nhistory: 2\nrollout: 9\n")
    settings = TrainerSettings.from_values({"config": str(config_path), "rollout": "7"}).training
    assert (settings.network, settings.history, settings.rollout) == ("siamese", 2, 7)


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"double": True}, "double applies only to dqn and h-dqn, not to algo=a3c"),
        ({"algo": "q-table", "optimiser": "rmsprop"}, "optimiser applies only to a3c and dqn and h-dqn"),
        ({"algo": "value-iteration", "gradient_clip": 5}, "gradient_clip applies only to"),
        ({"preset": "../turtlebot4"}, "choose from skov2018, zhu2017"),
        ({"algo": "q-table", "network": "siamese"}, "requires network=table, not siamese"),
        ({"network": "table"}, "incompatible with algo=a3c"),
        ({"algo": "dqn", "replay": 0, "hindsight": 0.5}, "require a replay buffer"),
        ({"shaping": 0.1}, "disable both"),
        ({"encoder_size": 8}, "at least 32"),
    ],
)
def test_settings_reject_conflicting_values(settings, expected_message):
    with pytest.raises(SettingsError, match=expected_message):
        TrainerSettings.from_values(settings)
