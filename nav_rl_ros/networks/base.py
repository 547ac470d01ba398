"""The interface of a goal-conditioned network. Subclass `Network` to add an architecture."""

from typing import ClassVar, Protocol, runtime_checkable

import torch
from torch import Tensor, nn

from nav_rl_ros.core.network_shape import Shape


class Network(nn.Module):
    """`embed` is separate from `decide`, so that a view's embedding is reused for every goal."""

    any_goal: ClassVar[bool] = True  # False if it supports only the fixed targets
    shared_layers: ClassVar[tuple[str, ...]] = ()  # the submodules that --transfer copies

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    def embed(self, frames: Tensor) -> Tensor:
        """Map (N, history, features) `frames`, oldest first, to (N, D). A goal is one repeated frame."""
        raise NotImplementedError

    def decide(self, views: Tensor, goals: Tensor, scenes: Tensor) -> tuple[Tensor, Tensor]:
        """Map N view embeddings, goal embeddings and scene indices to (N, motions) logits and (N,) values."""
        raise NotImplementedError

    def adapt(self, features: Tensor, targets: Tensor) -> None:
        """Update input statistics from the `features` of all discovered views and of the fixed `targets`.

        Called whenever the number of discovered views has grown substantially.
        """


class StandardisingNetwork(Network):
    """Standardizes its input: the views of a scene have a large common mean and a small variance."""

    mean: Tensor
    spread: Tensor  # standard deviation

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.register_buffer("mean", torch.zeros(shape.features))
        self.register_buffer("spread", torch.ones(()))

    def adapt(self, features: Tensor, targets: Tensor) -> None:
        self.mean.copy_(features.mean(dim=0))
        # Chunked, because a copy of the features of 200 scenes would set the peak memory of training.
        squared_error_sum = torch.stack(
            [(chunk - self.mean).square().sum() for chunk in features.split(1024)]
        ).sum()
        self.spread.copy_((squared_error_sum / (features.numel() - 1)).sqrt().clamp(min=1e-3))

    def standardise(self, frames: Tensor) -> Tensor:
        return (frames - self.mean) / self.spread


@runtime_checkable
class PosePredictor(Protocol):
    """A network that implements `locate` is also trained with an auxiliary pose loss."""

    def locate(self, frames: Tensor) -> Tensor:
        """Map (N, history, features) `frames` to (N, 4) poses: x, y, cos(yaw) and sin(yaw)."""
