"""The default actor-critic for lattice scenes."""

import torch
from torch import Tensor, nn

from nav_rl_ros.networks.base import Shape, StandardisingNetwork

HIDDEN_SIZE = 256
EMBEDDING_SIZE = 128


class DefaultNetwork(StandardisingNetwork):
    """One head for all scenes. The elementwise product of the embeddings compares view and goal."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.per_frame = nn.Sequential(nn.Linear(shape.features, HIDDEN_SIZE), nn.ReLU())
        self.over_frames = self.build_history_encoder()
        self.trunk = nn.Sequential(
            nn.Linear(3 * EMBEDDING_SIZE, HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
            nn.ReLU(),
        )
        self.actor = nn.Linear(HIDDEN_SIZE, shape.motions)
        self.critic = nn.Linear(HIDDEN_SIZE, 1)

    def build_history_encoder(self) -> nn.Module:
        return nn.Linear(self.shape.history * HIDDEN_SIZE, EMBEDDING_SIZE)

    def encode_history(self, frames: Tensor) -> Tensor:
        return self.over_frames(frames.flatten(1))

    def embed(self, frames: Tensor) -> Tensor:
        return nn.functional.layer_norm(
            self.encode_history(self.per_frame(self.standardise(frames))), (EMBEDDING_SIZE,)
        )

    def decide(self, views: Tensor, goals: Tensor, scenes: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.trunk(fuse_embeddings(views, goals))
        return self.actor(hidden), self.critic(hidden)[:, 0]


def fuse_embeddings(views: Tensor, goals: Tensor) -> Tensor:
    return torch.cat([views, goals, views * goals], dim=1)
