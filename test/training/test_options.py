"""Every field of `TrainSettings` has an effect. Learning tests cannot show that: small rooms need no option.

test_a3c.py, test_dqn.py and test_components.py check the exact effect of the algorithmic options.
"""

import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import safetensors.numpy
from lattice_harness import (
    GRID_ROOM,
    collect_random_steps,
    make_environment_factory,
    make_small_room,
    make_training_state,
    make_vector_env,
    train_model,
)

from nav_rl_ros.training import runner
from nav_rl_ros.training.settings import ALGORITHMS_BY_SETTING, TrainSettings

SHORT_RUN = {"guidance": "off", "state": "pose", "frames": 100, "simulators": 2, "targets": 2}
SHORT_DQN = {"batch": 8, "target_period": 10, "learning_rate": 0.01}
BASE_SETTINGS = {
    "a3c": {"workers": 1, "network": "perceptron"},
    "dqn": SHORT_DQN | {"network": "perceptron"},
    "h-dqn": SHORT_DQN | {"state": "frames", "frames": 90},
    "q-table": {},
}
# (field, value, settings that both runs need). Each case runs with every algorithm that accepts the field.
RUN_CASES = [
    ("guidance", "on", {}),
    ("guidance", "pretrain", {}),
    ("guidance", "pretrain", {"guidance": "on"}),
    ("seed", 1, {}),
    ("frames", 110, {}),
    ("targets", 1, {}),
    ("simulators", 3, {}),
    ("history", 2, {}),
    ("flicker", 0.5, {"state": "frames"}),
    ("step_cost", 0.2, {}),
    ("shaping", 1.0, {}),
    ("episode_steps", 5, {}),
    ("optimiser", "rmsprop", {}),
    ("learning_rate", 0.003, {}),
    ("gradient_clip", 1e-4, {}),
    ("gradient_clip", 1e-4, {"optimiser": "rmsprop"}),
    ("rollout", 2, {}),
    ("entropy_weight", 0.5, {}),
    ("lessons", 3, {"guidance": "on"}),
    ("exact_critic", True, {}),
    ("batch", 4, {}),
    ("replay", 4, {}),
    ("target_period", 0, {}),
    ("target_period", 2, {}),
    ("epsilon", 1.0, {}),
    ("double", True, {}),
    ("dueling", False, {}),
    ("prioritized", True, {}),
    ("hindsight", 0.5, {}),
]
# (algorithm, field, value, settings that both runs need)
SINGLE_ALGORITHM_CASES = [
    *((algorithm, "discount", 0.5, {}) for algorithm in ("a3c", "dqn", "h-dqn")),
    ("q-table", "discount", 0.5, {"frames": 2000}),  # Q-values are discounted only after a goal is reached.
    ("a3c", "network", "default", {}),
    ("a3c", "state", "position", {}),
    ("a3c", "break_loops", True, {"frames": 300}),
    ("dqn", "break_loops", True, {"frames": 200, "epsilon": 0}),
    ("dqn", "replay", 0, {}),
]
ALL_RUN_CASES = SINGLE_ALGORITHM_CASES + [
    (algorithm, *case)
    for case in RUN_CASES
    for algorithm in BASE_SETTINGS
    if algorithm in ALGORITHMS_BY_SETTING.get(case[0], BASE_SETTINGS)
]
# (field, value, attribute of `EncoderSpec`). test/perception checks that the encoder follows its spec.
ENCODER_CASES = [
    ("encoder", "microsoft/resnet-50", "name"),
    ("encoder_grid", 2, "grid"),
    ("encoder_size", 96, "size"),
    ("encoder_precision", "float32", "precision"),
]
tested_fields = {case[1] for case in ALL_RUN_CASES} | {case[0] for case in ENCODER_CASES}


def register_field(name):
    """Return a decorator that marks a test as the one for the field `name`."""
    tested_fields.add(name)
    return lambda test: test


def test_every_settings_field_has_a_test():
    assert tested_fields == set(TrainSettings.model_fields)


def train_weights(settings):
    state = make_training_state([GRID_ROOM], **dict(settings))
    with TemporaryDirectory() as directory:
        model = runner.train(state, make_environment_factory([GRID_ROOM]), Path(directory))
    return safetensors.numpy.save(model.weights)


get_base_weights = cache(train_weights)


def get_base_settings(algorithm, **overrides):
    return tuple((SHORT_RUN | {"algo": algorithm} | BASE_SETTINGS[algorithm] | overrides).items())


@pytest.mark.parametrize("algorithm", BASE_SETTINGS)
def test_equal_settings_give_equal_weights(algorithm):
    """The control for `test_option_changes_the_trained_weights`."""
    is_equal = train_weights(get_base_settings(algorithm)) == get_base_weights(get_base_settings(algorithm))
    assert is_equal


@pytest.mark.parametrize(("algorithm", "field", "value", "shared_settings"), ALL_RUN_CASES, ids=str)
def test_option_changes_the_trained_weights(algorithm, field, value, shared_settings):
    base_settings = get_base_settings(algorithm, **shared_settings)
    is_equal = train_weights((*base_settings, (field, value))) == get_base_weights(base_settings)
    assert not is_equal  # Asserting on the bytes would make pytest diff them.


@pytest.mark.parametrize(("field", "value", "attribute"), ENCODER_CASES)
def test_encoder_option_sets_the_encoder_spec(field, value, attribute):
    default_spec, spec = TrainSettings().encoder_spec, TrainSettings(**{field: value}).encoder_spec
    assert getattr(default_spec, attribute) != getattr(spec, attribute) == value


@register_field("algo")
def test_algo_selects_the_algorithm():
    settings = SHORT_RUN | {"network": "perceptron"}
    # With the same network and head, only the algorithm can explain a difference.
    weights = {
        train_weights(settings | overrides)
        for overrides in ({"workers": 1}, {"algo": "dqn", "dueling": False})
    }
    assert len(weights) == 2


@register_field("preset")
def test_preset_sets_its_fields():
    assert (TrainSettings().discount, TrainSettings(preset="skov2018").discount) == (0.95, 0.9)


@register_field("device")
def test_device_holds_the_network_and_its_inputs():
    state = make_training_state([GRID_ROOM], device="meta", optimiser="rmsprop")
    tensors = [*state.network.parameters(), state.to_tensor(np.zeros(1))]
    assert {tensor.device.type for tensor in tensors} == {"meta"}


@register_field("checkpoint_seconds")
@pytest.mark.parametrize(("checkpoint_seconds", "saves_during_run"), [(0.001, True), (1000, False)])
def test_checkpoint_seconds_sets_the_interval(tmp_path, monkeypatch, checkpoint_seconds, saves_during_run):
    saved_paths, worker_states = [], iter([([], ["worker"]), ([], [])])  # (finished, running)
    monkeypatch.setattr(runner, "wait", lambda *_, **__: time.sleep(0.01) or next(worker_states))
    monkeypatch.setattr(runner, "save_checkpoint", lambda path, *_: saved_paths.append(path))
    runner._monitor_workers(
        [], make_training_state([GRID_ROOM], checkpoint_seconds=checkpoint_seconds), None, tmp_path
    )
    assert bool(saved_paths) == saves_during_run


@register_field("stay")
@pytest.mark.parametrize("stay", [2, 6])
def test_stay_is_the_minimum_step_count_between_scene_switches(stay):
    rooms = [GRID_ROOM, GRID_ROOM.model_copy(update={"name": "second grid"})]
    env = make_vector_env(rooms, **SHORT_RUN | {"simulators": 1}, stay=stay, episode_steps=1)
    scene_indices = []
    for _ in range(200):
        scene_indices.append(env.training_state.state_graph.scenes[env.states[0]])
        collect_random_steps(env, 1)
    assert np.diff(np.flatnonzero(np.diff(scene_indices))).min() == stay


@register_field("workers")
@pytest.mark.parametrize(("workers", "expected_shards"), [(1, [[0, 1, 2, 3]]), (3, [[0, 1], [2], [3]])])
def test_workers_divide_the_simulators(tmp_path, workers, expected_shards):
    shards, make_environment = [], make_environment_factory([GRID_ROOM])
    state = make_training_state([GRID_ROOM], **SHORT_RUN | {"simulators": 4}, workers=workers)
    runner.train(state, lambda shard: shards.append(shard) or make_environment(shard), tmp_path)
    assert shards == expected_shards


@register_field("worker_per_target")
def test_worker_per_target_fixes_the_goal_of_each_simulator():
    env = make_vector_env(
        [make_small_room(), make_small_room("bedroom")], worker_per_target=True, episode_steps=3
    )
    assert env.training_state.worker_count == 4
    assert (collect_random_steps(env, 10).goals.reshape(10, 4) == env.training_state.all_targets).all()


@register_field("transfer")
def test_transfer_copies_and_freezes_the_shared_layers(tmp_path):
    settings = SHORT_RUN | {"network": "siamese", "workers": 1, "frames": 30}
    source = train_model(tmp_path / "source", [GRID_ROOM], **settings)
    model = train_model(tmp_path / "out", [GRID_ROOM], **settings, seed=1, transfer=str(tmp_path / "source"))
    for name, weights in model.weights.items():
        assert np.array_equal(weights, source.weights[name]) != name.startswith("heads"), name
