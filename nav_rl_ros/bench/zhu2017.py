"""Shared benchmark setup: the network of Zhu et al. (2017) in a built-in scene."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.storage.model import Model
from nav_rl_ros.storage.scene_set import resolve_room
from nav_rl_ros.training.envs.environment import LocalEnvironment
from nav_rl_ros.training.runner import train
from nav_rl_ros.training.settings import TrainSettings
from nav_rl_ros.training.state import TrainingState
from sim_bridge.backends import open_scene

SCENE = "living_room"
ZHU2017_SETTINGS = {"preset": "zhu2017", "encoder_precision": "int8", "device": "cpu"}


def create_zhu2017_settings(**overrides: Any) -> TrainSettings:
    """Apply `overrides` to the preset. The default is one worker, because benchmarks are single-threaded."""
    return TrainSettings.from_values(
        ZHU2017_SETTINGS | {"worker_per_target": False, "workers": 1} | overrides
    )


def train_in_process(settings: TrainSettings) -> tuple[TrainingState, Model]:
    state = TrainingState(settings, [resolve_room(SCENE)], Encoder(settings.encoder_spec))
    with tempfile.TemporaryDirectory() as output_directory:
        model = train(
            state, partial(LocalEnvironment, partial(open_scene, camera=Camera())), Path(output_directory)
        )
    return state, model
