"""Export a `transformers` vision model to a float32 ONNX graph with torch."""

import math
from io import BytesIO
from typing import Any

import torch
from transformers import AutoModel

from nav_rl_ros.core.encoder_spec import EncoderSpec
from nav_rl_ros.networks.quantization.calibration import SyntheticCalibrationReader
from nav_rl_ros.networks.quantization.equalization import equalize_model, supports_equalization
from nav_rl_ros.networks.quantization.gptq import round_weights


class _FeatureExtractor(torch.nn.Module):
    """Maps a (1, size, size, 3) uint8 image to a (1, rows, columns, channels) feature map."""

    def __init__(self, model: torch.nn.Module, spec: EncoderSpec) -> None:
        super().__init__()
        self.model, self.stage = model, spec.stage
        # Tiled to an image row: ONNX Runtime would broadcast 3 values pixel by pixel, which takes 1.5 ms.
        self.mean = 255 * torch.tensor(spec.mean).repeat(spec.size, 1)
        self.scale = 1 / (255 * torch.tensor(spec.std).repeat(spec.size, 1))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        pixels = ((image.float() - self.mean) * self.scale).permute(0, 3, 1, 2)
        hidden = self.model(pixels, output_hidden_states=True).hidden_states[self.stage]
        if hidden.dim() == 4:
            return hidden.permute(0, 2, 3, 1)
        grid_size = math.isqrt(int(hidden.shape[1]))  # a transformer's class tokens precede its patch tokens
        return hidden[:, -grid_size * grid_size :].reshape(1, grid_size, grid_size, int(hidden.shape[2]))


def _is_convolutional(model: torch.nn.Module) -> bool:
    def count_weights(layer_type: type[torch.nn.Linear | torch.nn.Conv2d]) -> int:
        return sum(layer.weight.numel() for layer in model.modules() if isinstance(layer, layer_type))

    return count_weights(torch.nn.Conv2d) > count_weights(torch.nn.Linear)


def _calibrate_weights(encoder: _FeatureExtractor, image_size: int) -> None:
    def run_calibration() -> None:
        for batch in SyntheticCalibrationReader(image_size):
            encoder(torch.from_numpy(batch["image"]))

    if supports_equalization(encoder.model, encoder.stage):
        equalize_model(encoder.model, run_calibration)
    round_weights(run_calibration)


def export_transformers_model(spec: EncoderSpec, source: str) -> tuple[bytes, bool]:
    """Return the serialized graph of the Hub model or directory `source`, and whether it is convolutional."""
    model = AutoModel.from_pretrained(
        source, revision=spec.revision, use_safetensors=True, trust_remote_code=False
    )
    example_input = torch.zeros(1, spec.size, spec.size, 3, dtype=torch.uint8)
    encoder, is_convolutional = _FeatureExtractor(model, spec).eval(), _is_convolutional(model)
    if spec.needs_calibration and is_convolutional:
        _calibrate_weights(encoder, spec.size)
    buffer: Any = BytesIO()  # the TorchScript exporter takes a file object, which its annotation omits
    torch.onnx.export(encoder, (example_input,), buffer, input_names=["image"], dynamo=False)
    return buffer.getvalue(), is_convolutional
