"""GPTQ with bias correction: round convolution weights to 7 bits with minimal output error."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

MAX_WEIGHT_LEVEL = 64  # quantized weights range from -MAX_WEIGHT_LEVEL to MAX_WEIGHT_LEVEL
MAX_GPTQ_FAN_IN = 576  # wider layers use round-to-nearest: GPTQ is much slower there, and no more accurate
PATCHES_PER_IMAGE = 256  # sampled for each layer
DAMPING = 0.01


@torch.no_grad()
def round_weights(run_calibration: Callable[[], None]) -> None:
    """Round, in place, the convolutions that `run_calibration` runs to the ONNX quantizer's levels."""
    samples_by_layer: dict[Any, list[Tensor]] = defaultdict(list)
    generator = torch.Generator().manual_seed(0)

    def record_inputs(layer: Any, inputs: tuple[Tensor]) -> None:
        if isinstance(layer, nn.Conv2d) and layer.groups == 1 and not isinstance(layer.padding, str):
            unfold_arguments = layer.kernel_size, layer.dilation, layer.padding, layer.stride
            patches = nn.functional.unfold(inputs[0], *unfold_arguments)[0].T
            if patches.shape[1] > MAX_GPTQ_FAN_IN:
                patches = patches.mean(0, keepdim=True)
            samples_by_layer[layer].append(
                patches[torch.randperm(len(patches), generator=generator)[:PATCHES_PER_IMAGE]]
            )

    with nn.modules.module.register_module_forward_pre_hook(record_inputs):
        run_calibration()
    for layer, samples in samples_by_layer.items():
        patches, weights = torch.cat(samples), layer.weight.flatten(1)
        scales = weights.abs().amax(1, keepdim=True).clamp(min=1e-30) / MAX_WEIGHT_LEVEL
        scaled_weights = weights / scales
        is_wide = patches.shape[1] > MAX_GPTQ_FAN_IN
        rounded = scales * (scaled_weights.round() if is_wide else _round_with_gptq(scaled_weights, patches))
        mean_error = (rounded - weights) @ patches.mean(0)
        layer.bias = nn.Parameter(-mean_error if layer.bias is None else layer.bias - mean_error)
        layer.weight.copy_(rounded.reshape(layer.weight.shape))


def _round_with_gptq(scaled_weights: Tensor, patches: Tensor) -> Tensor:
    """Round one input column at a time, and propagate its error to the columns of correlated inputs."""
    covariance = torch.atleast_2d(patches.T.cov()).double()
    covariance.diagonal().add_(DAMPING * covariance.diagonal().mean() + 1e-12)
    cholesky = torch.linalg.cholesky(covariance.inverse(), upper=True).float()
    coefficients, columns = cholesky / cholesky.diagonal()[:, None], scaled_weights.T.clone()
    errors = torch.zeros_like(columns)
    for index, column in enumerate(columns):
        compensated = column - coefficients[:index, index] @ errors[:index]
        # The largest weight determines the quantizer's scale, so it must not change.
        unrounded = torch.where(column.abs() > MAX_WEIGHT_LEVEL - 0.5, column, compensated)
        columns[index] = unrounded.round().clamp(-MAX_WEIGHT_LEVEL, MAX_WEIGHT_LEVEL)
        errors[index] = compensated - columns[index]
    return columns.T
