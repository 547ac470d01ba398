"""A cache for the siamese network's first layer, which accounts for five sixths of its FLOPs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nav_rl_ros.training.huge_pages import allocate_on_huge_pages


class CachedLinear:
    """A linear layer over frame stacks, valid until the weights of `layer` change.

    The output is a sum of one term per (node id, history index) pair. Each term is computed once, however
    many stacks contain it, so the loss computation reuses the terms from the rollout.
    """

    def __init__(
        self, layer: nn.Linear, history_length: int, get_features: Callable[[np.ndarray], Tensor]
    ) -> None:
        self._layer, self._get_features = layer, get_features
        self._weight_blocks = layer.weight.detach().chunk(history_length, dim=1)  # One per history index.
        # For each history index: node id -> row of `_terms`.
        self._term_rows: list[dict[int, int]] = [{} for _ in range(history_length)]
        self._terms, self._term_count = layer.weight.new_empty(0, layer.out_features), 0
        # Reuse the last update's gradient buffer: allocating one can cost as much as computing the gradient.
        self._gradient_buffer, layer.weight.grad = layer.weight.grad, None

    def __call__(self, stacks: np.ndarray) -> Tensor:
        """Return the layer's outputs for `stacks`: (N, history) node ids, oldest frame first."""
        rows = torch.as_tensor(self.cache_terms(stacks), device=self._terms.device)
        sums = nn.functional.embedding_bag(rows, self._terms, mode="sum")
        if torch.is_grad_enabled():
            sums = _AttachWeightGradient.apply(
                sums, self._layer.weight, partial(self._compute_weight_gradient, stacks)
            )
        return sums + self._layer.bias

    def cache_terms(self, stacks: np.ndarray) -> np.ndarray:
        """Compute the missing terms of `stacks`, and return the cache row of each entry."""
        columns, stack_rows = stacks.T.tolist(), np.empty_like(stacks)
        for history_index, rows in enumerate(self._term_rows):
            if not rows.keys() >= set(columns[history_index]):
                # Newer frames will shift to this index. Including them now saves passes over its weights.
                self._compute_terms(
                    history_index, sorted(set().union(*columns[history_index:]) - rows.keys())
                )
            stack_rows[:, history_index] = [rows[node_id] for node_id in columns[history_index]]
        return stack_rows

    def _compute_terms(self, history_index: int, node_ids: list[int]) -> None:
        start, end = self._term_count, self._term_count + len(node_ids)
        if end > len(self._terms):
            old_terms = self._terms[:start]
            self._terms = self._terms.new_empty(2 * end, self._layer.out_features)
            self._terms[:start] = old_terms
        torch.mm(
            self._get_features(np.array(node_ids)),
            self._weight_blocks[history_index].T,
            out=self._terms[start:end],
        )
        self._term_rows[history_index].update(zip(node_ids, range(start, end), strict=True))
        self._term_count = end

    def _compute_weight_gradient(self, stacks: np.ndarray, output_gradient: Tensor) -> Tensor:
        gradient = (
            allocate_on_huge_pages(self._layer.weight)
            if self._gradient_buffer is None
            else self._gradient_buffer
        )
        self._gradient_buffer = None
        for node_ids, block_gradient in zip(
            stacks.T, gradient.chunk(len(self._weight_blocks), dim=1), strict=True
        ):
            unique_ids, inverse = np.unique(node_ids, return_inverse=True)
            term_gradient = output_gradient.new_zeros(len(unique_ids), output_gradient.shape[1])
            term_gradient.index_add_(
                0, torch.as_tensor(inverse, device=term_gradient.device), output_gradient
            )
            torch.mm(term_gradient.T, self._get_features(unique_ids), out=block_gradient)
        return gradient


class _AttachWeightGradient(torch.autograd.Function):
    """Connects `outputs`, which were computed outside the autograd graph, to `weight`."""

    @staticmethod
    def forward(
        context: Any, outputs: Tensor, weight: Tensor, compute_gradient: Callable[[Tensor], Tensor]
    ) -> Tensor:
        context.compute_gradient = compute_gradient
        return outputs

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[None, Tensor, None]:
        return None, context.compute_gradient(output_gradient), None
