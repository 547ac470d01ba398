"""The training loop and checkpoints of the relative-pose network."""

import json
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor, nn
from tqdm import tqdm

from nav_rl_ros.networks.relative_pose import RelativePoseNetwork
from nav_rl_ros.networks.weights import get_weights, restore_weights
from nav_rl_ros.storage.atomic import atomic_write
from nav_rl_ros.storage.migrations import migrate_relative_pose_keys
from nav_rl_ros.storage.model import add_prefixes, strip_prefix
from nav_rl_ros.training.checkpoint import (
    CHECKPOINT_FILENAME,
    check_settings_match,
    get_optimizer_arrays,
    restore_optimizer,
    translate_checkpoint_errors,
)
from nav_rl_ros.training.logger import TENSORBOARD_DIRECTORY, TensorBoardLogger
from nav_rl_ros.training.optimizers.muon import Muon
from nav_rl_ros.training.pretraining.dataset import PosedViewDataset
from nav_rl_ros.training.pretraining.distributed import ProcessGroup
from nav_rl_ros.training.pretraining.pair_sampler import PairBatch, PairSampler
from nav_rl_ros.training.pretraining.settings import PretrainConfig

LEARNING_RATE, PROJECTION_LR_SCALE = 4e-3, 0.25
WARMUP_UPDATES = 50
DECAY_FRACTION = 0.7  # The learning rate decays linearly to 0 over this final fraction of the updates.
WHITENING_SAMPLE_COUNT = 2000


class _PairLoss(nn.Module):
    """`DistributedDataParallel` requires every use of the parameters to be inside one `forward` call."""

    def __init__(self, network: RelativePoseNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: PairBatch) -> Tensor:
        return batch.compute_loss(self.network)


class RelativePoseTrainer:
    """Each batch is seeded with `update_count`, so a resumed run reproduces an uninterrupted one."""

    def __init__(
        self, config: PretrainConfig, scenes: list[str], process_group: ProcessGroup, output_directory: Path
    ) -> None:
        self._config, self._process_group, self._output_directory = config, process_group, output_directory
        self._immutable_settings = config.model_dump() | {"scenes": scenes}
        self.update_count, self.elapsed_seconds = 0, 0.0
        torch.manual_seed(config.seed)
        self.network = network = RelativePoseNetwork().to(process_group.device)
        hidden_weights = network.get_hidden_weights()
        other_parameters = [
            parameter
            for parameter in network.parameters()
            if all(
                parameter is not weight for weight in (*hidden_weights, network.descriptor_projection.weight)
            )
        ]
        param_groups: list[dict[str, Any]] = [
            {"params": other_parameters},
            {"params": [network.descriptor_projection.weight], "lr_scale": PROJECTION_LR_SCALE},
        ]
        self._optimizers = [
            torch.optim.AdamW(param_groups, betas=(0.9, 0.99), fused=True),
            Muon(hidden_weights, 0.0),
        ]
        if (output_directory / CHECKPOINT_FILENAME).exists() and process_group.rank == 0:
            self._load_checkpoint((output_directory / CHECKPOINT_FILENAME).read_bytes())

    def train_network(self, datasets: Sequence[PosedViewDataset], checkpoint_seconds: float) -> None:
        process_group, sampler = self._process_group, PairSampler(datasets)
        if not self.update_count:
            samples = np.concatenate(
                [
                    dataset.features.quantized_features[: 1 + WHITENING_SAMPLE_COUNT // len(datasets)]
                    for dataset in datasets
                ]
            )
            self.network.initialize_whitening(torch.from_numpy(samples).to(process_group.device))
        self._load_checkpoint(process_group.broadcast_bytes(self._serialize_checkpoint()))
        pair_loss = process_group.wrap_module(_PairLoss(self.network))
        if process_group.world_size > 1:
            # DDP reorders its gradient buckets after the first backward pass, which changes the rounding
            # of the all-reduce. Discard one pass, so that the first update after a resume is not affected.
            pair_loss(sampler.sample_batch(np.random.default_rng(0))).backward()
        last_checkpoint_time, total_updates = time.monotonic(), self._config.updates
        start_time = last_checkpoint_time - self.elapsed_seconds
        with ExitStack() as stack:
            logger = None
            if process_group.rank == 0:
                logger = TensorBoardLogger(
                    self._output_directory / TENSORBOARD_DIRECTORY, self.update_count + 1
                )
                stack.enter_context(closing(logger))
            progress_bar = stack.enter_context(
                tqdm(desc="relative pose", total=total_updates, initial=self.update_count, disable=not logger)
            )
            while self.update_count < total_updates:
                loss = self._run_update(pair_loss, sampler)
                progress_bar.update()
                self.elapsed_seconds = time.monotonic() - start_time
                if logger is None:  # Only rank 0 writes files.
                    continue
                logger.log_scalars(self.update_count, {"comparing/loss": loss})
                if (
                    time.monotonic() - last_checkpoint_time > checkpoint_seconds
                    or self.update_count == total_updates
                ):
                    with atomic_write(self._output_directory / CHECKPOINT_FILENAME) as temporary_path:
                        temporary_path.write_bytes(self._serialize_checkpoint())
                    last_checkpoint_time = time.monotonic()

    def _run_update(self, pair_loss: nn.Module, sampler: PairSampler) -> float:
        config, network = self._config, self.network
        rng = np.random.default_rng([config.seed, self._process_group.rank, self.update_count])
        loss = pair_loss(sampler.sample_batch(rng))
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        remaining_fraction = 1 - self.update_count / config.updates
        learning_rate = LEARNING_RATE * min(
            (self.update_count + 1) / WARMUP_UPDATES, 1, remaining_fraction / DECAY_FRACTION
        )
        for optimizer in self._optimizers:
            for param_group in optimizer.param_groups:
                param_group["lr"] = learning_rate * param_group.get("lr_scale", 1)
            optimizer.step()
        self.update_count += 1
        return loss.item()

    def _serialize_checkpoint(self) -> bytes:
        metadata = json.dumps(
            {
                "identity": self._immutable_settings,
                "update": self.update_count,
                "seconds": self.elapsed_seconds,
            }
        )
        optimizer_arrays = {
            str(index): get_optimizer_arrays(optimizer) for index, optimizer in enumerate(self._optimizers)
        }
        arrays = add_prefixes(network=get_weights(self.network), **optimizer_arrays)
        return safetensors.numpy.save(arrays | {"facts": np.frombuffer(metadata.encode(), np.uint8)})

    def _load_checkpoint(self, data: bytes) -> None:
        with translate_checkpoint_errors(path := self._output_directory / CHECKPOINT_FILENAME):
            # Version 0.2.0 used "/" as the key separator.
            arrays = {key.replace("/", "."): array for key, array in safetensors.numpy.load(data).items()}
            metadata = json.loads(arrays["facts"].tobytes())
            check_settings_match(path, metadata["identity"], self._immutable_settings)
            self.update_count, self.elapsed_seconds = metadata["update"], metadata["seconds"]
            restore_weights(self.network, migrate_relative_pose_keys(strip_prefix(arrays, "network")))
            for index, optimizer in enumerate(self._optimizers):
                restore_optimizer(optimizer, strip_prefix(arrays, str(index)))
