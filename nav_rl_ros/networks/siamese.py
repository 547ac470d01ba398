"""The network of Zhu et al. (2017), as published."""

import torch
from torch import Tensor, nn

from nav_rl_ros.networks.base import Network, Shape

WIDTH = 512


class SiameseNetwork(Network):
    """Shared siamese and fusion layers, followed by one head per scene."""

    shared_layers = ("siamese", "fusion")

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.siamese = nn.Linear(shape.history * shape.features, WIDTH)
        self.fusion = nn.Linear(2 * WIDTH, WIDTH)
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, shape.motions + 1))
            for _ in range(shape.scenes)
        )

    def embed(self, frames: Tensor) -> Tensor:
        return self.siamese(frames.flatten(1)).relu()

    def decide(self, views: Tensor, goals: Tensor, scenes: Tensor) -> tuple[Tensor, Tensor]:
        return self.apply_scene_heads(self.fusion(torch.cat([views, goals], dim=1)).relu(), scenes)

    def apply_scene_heads(self, fused: Tensor, scenes: Tensor) -> tuple[Tensor, Tensor]:
        unique_scenes = scenes.unique().tolist()
        if len(unique_scenes) == 1:
            outputs = self.heads[unique_scenes[0]](fused)
        else:
            outputs = fused.new_empty(len(fused), self.shape.motions + 1)
            for scene in unique_scenes:
                outputs[scenes == scene] = self.heads[scene](fused[scenes == scene])
        return outputs[:, :-1], outputs[:, -1]


class OneHeadSiameseNetwork(SiameseNetwork):
    """The published variant with one head for all scenes."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape._replace(scenes=1))

    def apply_scene_heads(self, fused: Tensor, scenes: Tensor) -> tuple[Tensor, Tensor]:
        return super().apply_scene_heads(fused, torch.zeros_like(scenes))
