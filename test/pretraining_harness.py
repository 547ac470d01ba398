"""Pretraining on random features, and the functions that training tests run in child processes."""

import os
from contextlib import closing, suppress
from unittest.mock import patch

import numpy as np
import safetensors.numpy
import torch

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.networks.feature_batch import FEATURE_SIZE, GRID_SIZE, FeatureBatch
from nav_rl_ros.networks.weights import get_weights
from nav_rl_ros.storage.scene_set import Room
from nav_rl_ros.training.logger import TensorBoardLogger
from nav_rl_ros.training.pretraining.dataset import PosedViewDataset
from nav_rl_ros.training.pretraining.distributed import ProcessGroup
from nav_rl_ros.training.pretraining.settings import PretrainConfig
from nav_rl_ros.training.pretraining.trainer import RelativePoseTrainer


def make_random_dataset(seed, view_count=16):
    rng, camera = np.random.default_rng(seed), Camera()
    views = [
        FeatureBatch.from_feature_map(feature_map, np.array(camera.half_fov_tangent), None)
        for feature_map in rng.random((view_count, GRID_SIZE, GRID_SIZE, FEATURE_SIZE), np.float32)
    ]
    poses = rng.random((view_count, 3), np.float32)
    return PosedViewDataset(
        Room(name=str(seed), scene="grid"), camera, poses, FeatureBatch.concatenate(views)
    )


def train_until_interrupt(trainer, datasets, update_count):
    """Train with a checkpoint after every update, and interrupt the training after `update_count` updates."""
    run_update = trainer._run_update

    def run_update_or_interrupt(*arguments):
        if trainer.update_count == update_count:
            raise KeyboardInterrupt
        return run_update(*arguments)

    with patch.object(trainer, "_run_update", run_update_or_interrupt), suppress(KeyboardInterrupt):
        trainer.train_network(datasets, 0)


def run_rank(rank, world_size, directory):
    """Save the weights of an uninterrupted and of a resumed training. The ranks share no output directory."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", f"file://{directory}/store", rank=rank, world_size=world_size
    )
    process_group = ProcessGroup(rank, world_size, torch.device("cpu"))
    datasets = [make_random_dataset(2 * rank + index) for index in range(2)]

    def make_trainer(name):
        return RelativePoseTrainer(PretrainConfig(updates=2), [], process_group, directory / f"{name}{rank}")

    train_until_interrupt(make_trainer("resumed"), datasets, 1)
    for name in ("uninterrupted", "resumed"):
        trainer = make_trainer(name)
        trainer.train_network(datasets, 0)
        safetensors.numpy.save_file(get_weights(trainer.network), directory / f"{name}{rank}.safetensors")
    torch.distributed.destroy_process_group()


def log_steps(log_directory, step_count):
    with closing(TensorBoardLogger(log_directory)) as logger:
        for step in range(step_count):
            logger.log_scalars(step, {"loss": 1.0})
