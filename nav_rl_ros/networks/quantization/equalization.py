"""Cross-layer equalization and activation clipping: the same ResNet features, with less int8 error."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.resnet.modeling_resnet import ResNetConvLayer, ResNetModel, ResNetShortCut

# Relative to the largest channel. A channel that calibration barely activates needs headroom for real images.
MIN_CHANNEL_SCALE = 0.1

CalibrationRunner = Callable[[], None]  # runs the model on the calibration images


def supports_equalization(model: nn.Module, stage: int) -> bool:
    """Require a projection shortcut after the stem, and an output `stage` after the rescaled channels."""
    if not isinstance(model, ResNetModel):
        return False
    stages: Any = model.encoder.stages
    return isinstance(stages[0].layers[0].shortcut, ResNetShortCut) and stage % (len(stages) + 1) > 1


@torch.no_grad()
def equalize_model(model: Any, run_calibration: CalibrationRunner) -> None:
    for layer in model.modules():
        if isinstance(layer, ResNetConvLayer | ResNetShortCut):
            layer.convolution = nn.utils.fuse_conv_bn_eval(layer.convolution, layer.normalization)
            layer.normalization = nn.Identity()  # type: ignore[assignment]
    _equalize_first_stage(model, _collect_channel_maxima(run_calibration))
    _clip_summands(model, _collect_channel_maxima(run_calibration))


def _collect_channel_maxima(run_calibration: CalibrationRunner) -> dict[nn.Module, Tensor]:
    """Return each layer's maximum activation per output channel."""
    maxima: dict[nn.Module, Tensor] = {}

    def record_maximum(layer: nn.Module, _: object, output: object) -> None:
        if isinstance(output, Tensor) and output.dim() == 4:
            batch_maximum = output.amax((0, 2, 3))
            maxima[layer] = batch_maximum.maximum(maxima.get(layer, batch_maximum))

    with nn.modules.module.register_module_forward_hook(record_maximum):
        run_calibration()
    return maxima


def _equalize_first_stage(model: Any, maxima: dict[nn.Module, Tensor]) -> None:
    """Rescale the outlier channels that set a per-tensor scale. In later stages this reduces accuracy."""

    def equalize_channels(
        producers: Sequence[Any], consumers: Sequence[Any], outputs: Sequence[nn.Module]
    ) -> None:
        channel_maxima = torch.stack([maxima[output] for output in outputs]).amax(0)
        scales = (channel_maxima / channel_maxima.max()).clamp(min=MIN_CHANNEL_SCALE)
        for producer in producers:
            producer.convolution.weight /= scales[:, None, None, None]
            producer.convolution.bias /= scales
        for consumer in consumers:
            consumer.convolution.weight *= scales[:, None, None]

    stem, blocks = model.embedder.embedder, list(model.encoder.stages[0].layers)
    first_block, next_stage_block = blocks[0], model.encoder.stages[1].layers[0]
    equalize_channels([stem], [first_block.layer[0], first_block.shortcut], [stem])
    for block in blocks:
        for producer, consumer in pairwise(block.layer):
            equalize_channels([producer], [consumer], [producer])
    equalize_channels(
        [first_block.shortcut, *(block.layer[-1] for block in blocks)],
        [next_stage_block.shortcut, *(block.layer[0] for block in [*blocks[1:], next_stage_block])],
        [first_block.shortcut, first_block.layer, *blocks],
    )


def _clip_summands(model: Any, maxima: dict[nn.Module, Tensor]) -> None:
    """Clip each residual summand at minus the other's maximum. The ReLU after the sum zeroes lower values."""
    for block in (block for stage in model.encoder.stages for block in stage.layers):
        for summand, other_summand in ((block.layer[-1], block.shortcut), (block.shortcut, block.layer)):
            if not isinstance(summand, nn.Identity):
                summand.normalization = nn.Hardtanh(-float(maxima[other_summand].max()), math.inf)
