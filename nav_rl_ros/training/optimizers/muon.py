"""Muon (Jordan et al. 2024) in float32. `torch.optim.Muon` uses bfloat16, which most CPUs only emulate."""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM, WEIGHT_DECAY = 0.95, 0.05
NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 4
ADAM_UPDATE_RMS = 0.2  # Updates are scaled to Adam's typical RMS, so that both use the same learning rate.


class Muon(torch.optim.Optimizer):
    """For hidden-layer weights. The update is the momentum, approximately orthogonalized."""

    def __init__(self, weights: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(weights, {"lr": learning_rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            update = _orthogonalize_matrix(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
            weight.mul_(1 - group["lr"] * WEIGHT_DECAY)
            weight.sub_(
                update.reshape(weight.shape), alpha=group["lr"] * ADAM_UPDATE_RMS * max(update.shape) ** 0.5
            )


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
