"""Training checkpoints, each stored in one safetensors file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import safetensors.numpy
import torch

from nav_rl_ros.core.errors import ModelError, format_single_line
from nav_rl_ros.networks.weights import get_weights, restore_weights
from nav_rl_ros.storage.atomic import atomic_write
from nav_rl_ros.storage.model import add_prefixes, strip_prefix
from nav_rl_ros.training.envs.vector_env import GoalConditionedVecEnv
from nav_rl_ros.training.settings import TrainSettings
from nav_rl_ros.training.state import EpisodeRecord, TrainingState
from nav_rl_ros.training.updates import adapt_network

CHECKPOINT_FILENAME = "checkpoint.safetensors"
SETTINGS_MUTABLE_ON_RESUME = {"frames", "device", "checkpoint_seconds"}


class Algorithm(Protocol):
    def learn(self, env: GoalConditionedVecEnv) -> None:
        """Collect transitions and update while `TrainingState.is_running`. Runs in each worker thread."""

    def to_arrays(self) -> dict[str, np.ndarray]: ...

    def load_arrays(self, arrays: dict[str, np.ndarray]) -> None: ...


def get_optimizer_arrays(optimizer: torch.optim.Optimizer) -> dict[str, np.ndarray]:
    return {
        f"{index}.{name}": tensor.cpu().numpy()
        for index, state in optimizer.state_dict()["state"].items()
        for name, tensor in state.items()
    }


def restore_optimizer(optimizer: torch.optim.Optimizer, arrays: dict[str, np.ndarray]) -> None:
    state: dict[int, dict[str, torch.Tensor]] = {}
    for key, array in arrays.items():
        index, name = key.split(".")
        state.setdefault(int(index), {})[name] = torch.tensor(array)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def check_settings_match(
    path: Path, saved_settings: dict[str, Any], current_settings: dict[str, Any]
) -> None:
    for name, value in current_settings.items():
        if (saved_value := saved_settings.get(name)) != value:
            raise ModelError(
                f"{path} was trained with {name}={saved_value}, not {value}; pass --overwrite to restart"
            )


@contextmanager
def translate_checkpoint_errors(path: Path) -> Iterator[None]:
    """Raise ModelError if `path` is corrupt, from another kind of training, or for a modified network."""
    try:
        yield
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(
            f"{path} is not a checkpoint of this training run ({format_single_line(error)}); "
            "pass --overwrite to restart"
        ) from error


def _get_immutable_settings(state: TrainingState) -> dict[str, Any]:
    settings = state.settings.model_dump(mode="json", exclude=SETTINGS_MUTABLE_ON_RESUME)
    return settings | {"scenes": [room.name for room in state.rooms]}


def save_checkpoint(path: Path, state: TrainingState, algorithm: Algorithm) -> None:
    with atomic_write(path) as temporary_path, state.lock:
        statistics = {
            "scene_frames": state.scene_scheduler.frame_counts,
            "episodes": np.array(state.episodes[:], np.int64),
        }
        metadata = {
            "identity": _get_immutable_settings(state),
            "targets": state.scene_targets,
            "updates": state.update_count,
            "seconds": state.elapsed_seconds,
        }
        # Read the state graph last, so that it contains every node id in the other arrays.
        arrays = add_prefixes(
            network=get_weights(state.network),
            optimiser=get_optimizer_arrays(state.optimizer),
            run=statistics,
            algorithm=algorithm.to_arrays(),
            experience=state.state_graph.to_arrays(),
        )
        try:
            # Unlike `save`, `save_file` does not copy the arrays.
            safetensors.numpy.save_file(arrays, temporary_path, {"run": json.dumps(metadata)})
        except safetensors.SafetensorError as error:
            raise OSError(error) from error


def restore_checkpoint(path: Path, state: TrainingState, algorithm: Algorithm) -> None:
    with translate_checkpoint_errors(path):
        with safetensors.safe_open(path, "numpy") as file:
            metadata = json.loads(file.metadata()["run"])
        # A setting that was added after the checkpoint was written counts as its default.
        check_settings_match(
            path,
            TrainSettings().model_dump(mode="json") | metadata["identity"],
            _get_immutable_settings(state),
        )
        arrays = safetensors.numpy.load_file(path)
        state.state_graph.load_arrays(strip_prefix(arrays, "experience"))
        state.scene_targets = metadata["targets"]
        state.update_count = metadata["updates"]
        state.elapsed_seconds = metadata["seconds"]
        adapt_network(state)
        restore_weights(state.network, strip_prefix(arrays, "network"))
        restore_optimizer(state.optimizer, strip_prefix(arrays, "optimiser"))
        algorithm.load_arrays(strip_prefix(arrays, "algorithm"))
        state.scene_scheduler.frame_counts = arrays["run.scene_frames"]
        state.episodes = [EpisodeRecord(*row) for row in arrays["run.episodes"].tolist()]
        state.frame_count = int(state.scene_scheduler.frame_counts.sum())
