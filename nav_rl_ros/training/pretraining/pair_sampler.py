"""Sampling of (observation, goal image) pairs, and the contrastive loss over their relative poses."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nav_rl_ros.core.pose import wrap_angle
from nav_rl_ros.networks.feature_batch import FeatureBatch
from nav_rl_ros.networks.relative_pose import RelativePoseNetwork
from nav_rl_ros.training.pretraining.dataset import PosedViewDataset

DATASETS_PER_BATCH, PAIRS_PER_DATASET, NEGATIVE_POSE_COUNT = 8, 16, 63
OTHER_SCENE_PAIR_COUNT = 2  # Included in PAIRS_PER_DATASET.
OTHER_CAMERA_PROBABILITY, UNKNOWN_FOV_PROBABILITY, SCAN_DROPOUT_PROBABILITY = 0.2, 0.3, 0.15
HARD_NEGATIVE_DATASET_COUNT = 8  # Datasets of other rooms that supply the goals of the other-scene pairs.
# Goal poses follow a Gaussian mixture around the observation: adjacent, possibly overlapping, and anywhere.
MIXTURE_WEIGHTS = np.array([0.25, 0.55, 0.2])
POSITION_STDS = np.array([0.6, 2.5, 8.0])  # metres
YAW_STDS = np.array([0.4, 0.8, 4.0])  # radians
KERNEL_PSEUDOCOUNT = 0.3  # A component whose kernel sums to this value over all poses loses half its weight.
MAX_EXPONENT = 20  # Prevents underflow of the weights.


class PairBatch(NamedTuple):
    observations: FeatureBatch
    goals: FeatureBatch
    # (N, 4, 1 + NEGATIVE_POSE_COUNT), relative to the observation: the goal pose, then i.i.d. negatives.
    poses: np.ndarray
    is_other_scene: np.ndarray  # (N,) bool: the goal is from another room, so pose 0 is a negative too.

    def compute_loss(self, network: RelativePoseNetwork) -> Tensor:
        """Return the cross-entropy over `poses` plus an other-scene class.

        The negatives have the same distribution as the goal pose, which cancels the pose prior.
        """
        to_tensor = partial(torch.as_tensor, device=network.patch_bias.device)
        observation_descriptors, goal_descriptors = (
            network.compute_descriptors(to_tensor(batch.quantized_features))
            for batch in (self.observations, self.goals)
        )
        likelihood = network(
            observation_descriptors,
            to_tensor(self.observations.half_fov_tangents),
            to_tensor(self.observations.scan_depths),
            goal_descriptors,
            to_tensor(self.goals.half_fov_tangents),
        )
        prior_log_odds = math.log(
            (PAIRS_PER_DATASET / OTHER_SCENE_PAIR_COUNT - 1) / (1 + NEGATIVE_POSE_COUNT)
        )
        logits = likelihood.compute_log_ratios(to_tensor(self.poses), torch) + prior_log_odds
        labels = to_tensor(np.where(self.is_other_scene, 1 + NEGATIVE_POSE_COUNT, 0))
        return torch.nn.functional.cross_entropy(torch.nn.functional.pad(logits, (0, 1)), labels)


class PairSampler:
    def __init__(self, datasets: Sequence[PosedViewDataset]) -> None:
        self._datasets = datasets
        self._datasets_by_room: dict[str, list[PosedViewDataset]] = defaultdict(list)
        for dataset in datasets:
            self._datasets_by_room[dataset.room.name].append(dataset)
        self._hard_negatives = [_select_hard_negatives(dataset, datasets) for dataset in datasets]

    def sample_batch(self, rng: np.random.Generator) -> PairBatch:
        batches = [
            self._sample_from_dataset(int(index), rng)
            for index in rng.integers(len(self._datasets), size=DATASETS_PER_BATCH)
        ]
        observations, goals, poses, is_other_scene = zip(*batches, strict=True)
        return PairBatch(
            FeatureBatch.concatenate(observations),
            FeatureBatch.concatenate(goals),
            np.concatenate(poses),
            np.concatenate(is_other_scene),
        )

    def _sample_from_dataset(self, dataset_index: int, rng: np.random.Generator) -> PairBatch:
        dataset = goal_dataset = self._datasets[dataset_index]
        if rng.random() < OTHER_CAMERA_PROBABILITY:
            room_datasets = self._datasets_by_room[dataset.room.name]
            goal_dataset = room_datasets[rng.integers(len(room_datasets))]
        observation_indices = rng.integers(len(dataset.poses), size=PAIRS_PER_DATASET)
        goal_indices, poses = _sample_goal_poses(dataset.poses[observation_indices], goal_dataset.poses, rng)
        observations = dataset.features.select(observation_indices)
        goals = goal_dataset.features.select(goal_indices)
        observations.scan_depths[rng.random(PAIRS_PER_DATASET) < SCAN_DROPOUT_PROBABILITY] = 0
        if dataset.camera.width == goal_dataset.camera.width and rng.random() < UNKNOWN_FOV_PROBABILITY:
            goals.half_fov_tangents[:] = observations.half_fov_tangents
        is_other_scene = np.arange(PAIRS_PER_DATASET) < OTHER_SCENE_PAIR_COUNT
        hard_negatives = self._hard_negatives[dataset_index]
        negative_features = hard_negatives[rng.integers(len(hard_negatives))].features.quantized_features
        goals.quantized_features[is_other_scene] = negative_features[
            rng.integers(len(negative_features), size=OTHER_SCENE_PAIR_COUNT)
        ]
        return PairBatch(observations, goals, poses, is_other_scene)


def _select_hard_negatives(
    dataset: PosedViewDataset, datasets: Sequence[PosedViewDataset]
) -> list[PosedViewDataset]:
    """Return the datasets of other rooms that are most similar to `dataset` in room type and camera."""

    def compute_dissimilarity(other: PosedViewDataset) -> float:
        fov_difference = np.abs(
            np.log(other.features.half_fov_tangents[0] / dataset.features.half_fov_tangents[0])
        ).sum()
        return (
            fov_difference
            + abs(other.camera.mount_height - dataset.camera.mount_height)
            + (other.room.type != dataset.room.type)
        )

    candidates = (other for other in datasets if other.room.name != dataset.room.name)
    return sorted(candidates, key=compute_dissimilarity)[:HARD_NEGATIVE_DATASET_COUNT]


def _sample_goal_poses(
    origins: np.ndarray, poses: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `origins`, sample one goal and NEGATIVE_POSE_COUNT negatives from `poses`.

    Return the (N,) goal indices, and the sampled poses relative to each origin, as in `PairBatch.poses`.
    """
    offsets = (poses[:, 0] + 1j * poses[:, 1]) - (origins[:, :1] + 1j * origins[:, 1:2])
    offsets *= np.exp(-1j * origins[:, 2:])
    yaw_offsets = wrap_angle(poses[:, 2] - origins[:, 2:])
    squared_distances = offsets.real**2 + offsets.imag**2
    weights = np.zeros_like(squared_distances)
    for mixture_weight, position_std, yaw_std in zip(
        MIXTURE_WEIGHTS.tolist(), POSITION_STDS.tolist(), YAW_STDS.tolist(), strict=True
    ):
        exponents = np.minimum(
            (squared_distances / position_std**2 + (yaw_offsets / yaw_std) ** 2) / 2, MAX_EXPONENT
        )
        kernel = np.exp(-exponents) * (squared_distances > 0)
        weights += mixture_weight * kernel / (kernel.sum(axis=1, keepdims=True) + KERNEL_PSEUDOCOUNT)
    cumulative_weights = weights.cumsum(axis=1)
    indices = np.array(
        [
            np.searchsorted(row, row[-1] * rng.random(1 + NEGATIVE_POSE_COUNT, np.float32), "right")
            for row in cumulative_weights
        ]
    )
    indices = indices.clip(max=len(poses) - 1)
    relative_poses = np.stack([offsets.real, offsets.imag, yaw_offsets, np.ones_like(yaw_offsets)], axis=1)
    return indices[:, 0], np.take_along_axis(relative_poses, indices[:, None], axis=2)
