"""Learning tests for every algorithm. Each takes a few seconds on a few cells of a built-in room."""

import numpy as np
import pytest
import torch
from lattice_harness import compute_metrics, make_small_room, train_model

from nav_rl_ros.core.errors import ModelError
from nav_rl_ros.networks.base import Shape
from nav_rl_ros.networks.registry import build_network
from nav_rl_ros.training.settings import TrainSettings

# Paths are three steps long here, and a low discount factor separates the action values sooner.
REWARD_ONLY = {"guidance": "off", "simulators": 8, "episode_steps": 50, "discount": 0.7}
DQN = REWARD_ONLY | {"algo": "dqn", "dueling": False, "frames": 3000, "target_period": 15, "batch": 32}
# With a lower entropy_weight, some seeds converge to a suboptimal path.
A3C = REWARD_ONLY | {"workers": 1, "rollout": 2, "frames": 5000, "entropy_weight": 0.05}
# At the preset's learning_rate, zhu2017 needs far more frames than a test can run.
ZHU2017 = {"preset": "zhu2017", "encoder": "microsoft/resnet-18", "encoder_grid": 2, "history": 1}
ZHU2017 |= {"targets": 1, "frames": 3000, "discount": 0.7, "learning_rate": 0.05}
# Floating-point differences between processors act like a different seed, so every seed needs a margin.
MIN_SPL = 0.6
METHODS = {
    "linear Q": DQN
    | {"network": "linear", "replay": 0, "target_period": 0, "learning_rate": 0.01, "frames": 4000},
    "DQN": DQN,
    "no replay": DQN | {"replay": 0, "frames": 4000},
    "no target network": DQN | {"target_period": 0},
    "Double": DQN | {"double": True},
    "Dueling": DQN | {"dueling": True},
    "prioritized": DQN | {"prioritized": True},
    "hindsight": DQN | {"hindsight": 0.5},
    "auxiliary": DQN | {"network": "auxiliary"},
    "shaping": DQN | {"shaping": 0.1},
    "DRQN": DQN | {"network": "recurrent", "history": 3},
    "h-DQN": DQN
    | {"algo": "h-dqn", "hindsight": 0.3, "epsilon": 0.5, "batch": 64, "target_period": 8}
    | {"learning_rate": 1e-3, "frames": 4000},
    "history": DQN | {"history": 4, "epsilon": 0.3},
    "pose": DQN | {"state": "pose"},
    "panorama": DQN | {"state": "panorama"},
    "A3C": A3C,
    "pre-training": A3C | {"guidance": "pretrain"},
    "loop breaking": A3C | {"break_loops": True},
    "exact critic": A3C | {"exact_critic": True},
    "image to position": A3C
    | {
        "network": "image-to-position",
        "simulators": 16,
        "rollout": 1,
        "entropy_weight": 0.03,
        "frames": 12_000,
    },
}


def compute_mean_spl(model, room):
    return np.mean([target["spl"] for target in compute_metrics(model, room)["targets"]])


@pytest.mark.parametrize("settings", [DQN, A3C, METHODS["panorama"]], ids=["DQN", "A3C", "panorama"])
def test_undertrained_network_is_below_min_spl(tmp_path, settings):
    assert (
        compute_mean_spl(
            train_model(tmp_path, [make_small_room()], **settings | {"frames": 50}), make_small_room()
        )
        < MIN_SPL - 0.1
    )


@pytest.mark.parametrize("method", METHODS)
def test_algorithm_exceeds_min_spl(tmp_path, method):
    model = train_model(tmp_path, [make_small_room()], **METHODS[method])
    assert model.config.training_frames <= METHODS[method]["frames"]
    assert compute_mean_spl(model, make_small_room()) > MIN_SPL


@pytest.mark.parametrize(
    "settings",
    [
        {"state": "panorama", "workers": 1},
        {"history": 3, "workers": 1, "lessons": 4},
        DQN | {"algo": "h-dqn", "guidance": "on", "hindsight": 0.5, "learning_rate": 2e-3, "frames": 1200},
    ],
    ids=["panorama", "history", "h-DQN"],
)
def test_navigator_reaches_goals_with_every_image_based_model(tmp_path, settings):
    model = train_model(tmp_path, [make_small_room()], **{"frames": 600, "simulators": 2} | settings)
    metrics = compute_metrics(model, make_small_room(), new_targets=20)
    assert metrics["success"] == 1
    # A panorama takes three rotations per cell. With wrong headings, only the cycle breaker would succeed.
    assert metrics["spl"] > (0.4 if "state" in settings else 0.6)


def test_zhu2017_preset_matches_the_paper():
    settings = TrainSettings(preset="zhu2017")
    assert (settings.guidance, settings.rollout, settings.discount) == ("off", 5, 0.99)
    encoder = settings.encoder_spec
    assert (encoder.name, encoder.size, encoder.grid, encoder.precision) == (
        "microsoft/resnet-50",
        224,
        1,
        "float32",
    )
    network = build_network(settings.network, Shape(2048, settings.history, 4, 2))
    weights = [tuple(tensor.shape) for tensor in network.parameters() if tensor.dim() == 2]
    assert weights == [(512, 8192), (512, 1024), *[(512, 512), (4 + 1, 512)] * 2]


def test_zhu2017_preset_allows_encoder_overrides():
    encoder = TrainSettings(preset="zhu2017", encoder_precision="int8", encoder_size=160).encoder_spec
    assert (encoder.name, encoder.size, encoder.precision) == ("microsoft/resnet-50", 160, "int8")


def test_zhu2017_learns_and_transfer_trains_only_the_head(tmp_path):
    source_room = make_small_room(cell_count=2)
    target_room = make_small_room("bedroom", 2)
    source_directory = str(tmp_path / "source")
    source_model = train_model(tmp_path / "source", [source_room], **ZHU2017)
    assert (
        compute_metrics(source_model, source_room)["steps_over_shortest"] < 2.5
    )  # A random policy scores 6.
    transferred_model = train_model(
        tmp_path / "transferred", [target_room], **ZHU2017, transfer=source_directory
    )
    assert compute_metrics(transferred_model, target_room)["steps_over_shortest"] < 2.5
    for name, weights in transferred_model.weights.items():
        assert np.array_equal(weights, source_model.weights[name]) != name.startswith("heads")
    with pytest.raises(ModelError, match="history=1, not 2"):
        train_model(
            tmp_path / "incompatible", [target_room], **ZHU2017 | {"history": 2}, transfer=source_directory
        )


@pytest.mark.parametrize(("network", "head_count"), [("siamese", 2), ("siamese-one-head", 1)])
def test_siamese_network_has_per_scene_or_shared_head(network, head_count):
    siamese, embeddings = build_network(network, Shape(8, 1, 4, 2)), torch.ones(2, 512)
    values = siamese.decide(embeddings, embeddings, torch.tensor([0, 1]))[1]
    assert len(siamese.heads) == len(values.round(decimals=5).unique()) == head_count
