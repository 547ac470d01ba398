"""The pretraining pipeline of the general model."""

import itertools
from pathlib import Path

import torch
from tqdm import tqdm

from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.paths import get_cache_directory
from nav_rl_ros.networks.feature_batch import RELATIVE_POSE_ENCODER
from nav_rl_ros.networks.weights import get_weights
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.storage.model import Model
from nav_rl_ros.storage.model_config import GeneralModelConfig
from nav_rl_ros.storage.scene_set import Room
from nav_rl_ros.training.pretraining.dataset import RendererFactory, load_dataset
from nav_rl_ros.training.pretraining.distributed import ProcessGroup
from nav_rl_ros.training.pretraining.settings import PretrainSettings
from nav_rl_ros.training.pretraining.trainer import RelativePoseTrainer


def pretrain(
    settings: PretrainSettings,
    rooms: list[Room],
    renderer_factory: RendererFactory,
    process_group: ProcessGroup,
    output_directory: Path,
) -> Model | None:
    """Render and train on this rank's shard of `rooms`. Return the model on rank 0 and None on the others."""
    if len(rooms) < 2 * process_group.world_size:
        raise SettingsError(
            f"each rank needs at least 2 rooms, but there are {len(rooms)} for "
            f"world_size={process_group.world_size}; add rooms, or increase --generated"
        )
    torch.set_flush_denormal(True)  # Peaked softmax outputs contain many denormals, which are slow.
    config, scenes = settings.pretrain_config, [room.name for room in rooms]
    trainer = RelativePoseTrainer(config, scenes, process_group, output_directory)
    encoder = Encoder(RELATIVE_POSE_ENCODER, settings.encoder_folder)
    cache_directory = get_cache_directory() / "albums"
    room_cameras = list(
        itertools.product(rooms[process_group.rank :: process_group.world_size], range(config.cameras))
    )
    datasets = [
        load_dataset(
            room, camera_index, config.views, config.seed, encoder, renderer_factory, cache_directory
        )
        for room, camera_index in tqdm(room_cameras, "views", unit="camera", disable=process_group.rank > 0)
    ]
    trainer.train_network(datasets, settings.checkpoint_seconds)
    if process_group.rank:
        return None
    model_config = GeneralModelConfig(
        encoder=RELATIVE_POSE_ENCODER,
        scenes=scenes,
        training_frames=len(rooms) * config.cameras * config.views,
        training_seconds=round(trainer.elapsed_seconds, 1),
        settings=config.model_dump() | {"learners": process_group.world_size},
    )
    return Model(model_config, get_weights(trainer.network), {})
