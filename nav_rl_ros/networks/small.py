"""Tabular, linear and MLP baselines of the kitchen grid study."""

import torch
from torch import Tensor, nn

from nav_rl_ros.networks.base import Network, Shape, StandardisingNetwork

MLP_LAYER_COUNT, MLP_HIDDEN_SIZE = 4, 100


class TableNetwork(Network):
    """A Q-value for each fixed target, view and motion. A frame is mapped to its nearest view."""

    any_goal = False
    views: Tensor
    goals: Tensor
    q: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        for name in ("views", "goals", "q"):
            self.register_buffer(name, torch.zeros(0))
        # The view count is known only after exploration, so take the buffer shapes from the state dict.
        self.register_load_state_dict_pre_hook(lambda table, state_dict, *_: table.set_table(**state_dict))

    def set_table(self, views: Tensor, goals: Tensor, q: Tensor) -> None:
        """Set `views` (views, features), `goals` (row indices into it) and `q` (targets, views, motions)."""
        self.views, self.goals, self.q = views, goals, q

    def embed(self, frames: Tensor) -> Tensor:
        return torch.cdist(frames[:, -1], self.views).argmin(dim=1, keepdim=True)

    def decide(self, views: Tensor, goals: Tensor, scenes: Tensor) -> tuple[Tensor, Tensor]:
        is_target, target_indices = (goals == self.goals).max(dim=1)
        q_values = self.q[target_indices, views[:, 0]] * is_target[:, None]
        return q_values, q_values.amax(dim=1)


class LinearNetwork(StandardisingNetwork):
    """Linear in the view's features, with separate weights for each fixed target."""

    any_goal = False
    targets: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.register_buffer("targets", torch.zeros(shape.targets, shape.features))
        self.linear = nn.Linear(shape.history * shape.features, shape.targets * (shape.motions + 1))
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def adapt(self, features: Tensor, targets: Tensor) -> None:
        super().adapt(features, targets)
        self.targets.copy_(targets)

    def embed(self, frames: Tensor) -> Tensor:
        return frames.flatten(1)

    def decide(self, views: Tensor, goals: Tensor, scenes: Tensor) -> tuple[Tensor, Tensor]:
        target_indices = torch.cdist(goals[:, -self.shape.features :], self.targets).argmin(dim=1)
        frames = self.standardise(views.unflatten(1, (self.shape.history, -1))).flatten(1)
        # With unit-norm input_sizes, an optimizer step changes Q equally for any feature count.
        outputs = self.linear(frames / frames.shape[1] ** 0.5).unflatten(1, (self.shape.targets, -1))
        target_outputs = outputs[torch.arange(len(target_indices)), target_indices]
        return target_outputs[:, :-1], target_outputs[:, -1]


class MLPNetwork(StandardisingNetwork):
    """The study's MLP: four layers of 100 units on the concatenated view and goal."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        input_sizes = [2 * shape.history * shape.features, *[MLP_HIDDEN_SIZE] * (MLP_LAYER_COUNT - 1)]
        hidden_layers = [nn.Sequential(nn.Linear(size, MLP_HIDDEN_SIZE), nn.ReLU()) for size in input_sizes]
        self.layers = nn.Sequential(*hidden_layers, nn.Linear(MLP_HIDDEN_SIZE, shape.motions + 1))

    def embed(self, frames: Tensor) -> Tensor:
        return self.standardise(frames).flatten(1)

    def decide(self, views: Tensor, goals: Tensor, scenes: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.layers(torch.cat([views, goals], dim=1))
        return outputs[:, :-1], outputs[:, -1]
