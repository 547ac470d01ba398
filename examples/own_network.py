"""A custom network that compares the view and goal embeddings by their difference.

export PYTHONPATH=examples
nav-rl train --scene bathroom --network own_network:DifferenceNetwork --out runs/own
nav-rl evaluate --scene bathroom --network own_network:DifferenceNetwork --model runs/own
nav-rl policy --network own_network:DifferenceNetwork --model runs/own
"""

import torch
from torch import Tensor, nn

from nav_rl_ros.networks.base import Shape, StandardisingNetwork

HIDDEN_SIZE = 128


class DifferenceNetwork(StandardisingNetwork):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.embedding = nn.Linear(shape.history * shape.features, HIDDEN_SIZE)
        self.head = nn.Sequential(
            nn.Linear(2 * HIDDEN_SIZE, 2 * HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(2 * HIDDEN_SIZE, shape.motions + 1),
        )

    def embed(self, frames: Tensor) -> Tensor:
        return self.embedding(self.standardise(frames).flatten(1))

    def decide(self, views: Tensor, goals: Tensor, scenes: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.head(torch.cat([views, goals - views], dim=1))
        return outputs[:, :-1], outputs[:, -1]
