"""Training and evaluation with a user-defined network or encoder."""

import sys
from pathlib import Path

import pytest
import torch
from lattice_harness import compute_metrics, make_small_room, train_model

from nav_rl_ros.core.errors import ModelError

EXAMPLE_NETWORK = "own_network:DifferenceNetwork"
FAST_SETTINGS = {"frames": 1000, "workers": 1, "simulators": 2, "learning_rate": 3e-3}


def test_custom_network_learns_and_is_imported_only_when_specified(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    model = train_model(tmp_path, [make_small_room()], network=EXAMPLE_NETWORK, **FAST_SETTINGS)
    del sys.modules["own_network"]
    with pytest.raises(ModelError, match=f"pass --network {EXAMPLE_NETWORK}"):
        compute_metrics(model, make_small_room())
    assert "own_network" not in sys.modules
    metrics = compute_metrics(model, make_small_room(), new_targets=20, network=EXAMPLE_NETWORK)
    assert metrics["steps_over_shortest"] < 1.5 and metrics["success"] == 1


def test_local_encoder_learns_and_loads_from_another_working_directory(tmp_path, monkeypatch):
    from transformers import ResNetConfig, ResNetModel

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    ResNetModel(ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])).save_pretrained("tiny")
    model = train_model(
        tmp_path / "model", [make_small_room()], encoder="tiny", encoder_grid=4, **FAST_SETTINGS
    )
    assert model.config.shape.features == 4 * 4 * 32
    monkeypatch.chdir(tmp_path / "model")
    metrics = compute_metrics(model, make_small_room(), new_targets=20)
    assert metrics["steps_over_shortest"] < 1.5 and metrics["success"] >= 0.9
