"""TensorFlow-style RMSProp, as in Zhu et al. (2017). At epsilon 0.1, torch's takes 3 times larger steps."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.optim.adagrad import adagrad

from nav_rl_ros.training.huge_pages import allocate_on_huge_pages

DECAY, EPSILON = 0.99, 0.1


class RMSpropTFLike(torch.optim.Optimizer):
    """EPSILON is inside the square root, the mean square starts at 1, and gradients are clipped per tensor.

    Torch has a fused Adagrad but no fused RMSProp. With sum = (mean square + EPSILON) / (1 - DECAY), a step
    equals an Adagrad step on the decayed sum, which takes two passes over memory instead of five.
    """

    def __init__(self, parameters: Iterable[Any], max_grad_norm: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "max_grad_norm": max_grad_norm})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            for parameter in parameters:
                if (norm := torch.linalg.vector_norm(parameter.grad)) > group["max_grad_norm"]:
                    parameter.grad.mul_(group["max_grad_norm"] / norm)
            adagrad(
                parameters,
                [parameter.grad for parameter in parameters],
                [self._decay_sum(parameter) for parameter in parameters],
                [parameter.new_zeros(()) for parameter in parameters],
                fused=True,
                lr=group["lr"] / (1 - DECAY) ** 0.5,
                weight_decay=0.0,
                lr_decay=0.0,
                eps=0.0,
                maximize=False,
            )

    def _decay_sum(self, parameter: torch.Tensor) -> torch.Tensor:
        state = self.state[parameter]
        if "sum" not in state:
            # Checkpoints of version 0.1 store "mean_square" instead of "sum".
            mean_square = state.pop("mean_square") if state else allocate_on_huge_pages(parameter).fill_(1)
            state["sum"] = mean_square.add_(EPSILON).div_(1 - DECAY)
        return state["sum"].lerp_(parameter.new_tensor(EPSILON / (1 - DECAY)), 1 - DECAY)
