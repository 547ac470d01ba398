"""Build the default encoder's float32 ONNX graph (ResNet-18) from its safetensors file, without torch.

Stored models and maps depend on the features of torch's ONNX export, so the operators and the order of the
float32 arithmetic are the same as there.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

from nav_rl_ros.core.encoder_spec import EncoderSpec
from nav_rl_ros.core.errors import ModelError

STAGE_COUNT, BLOCKS_PER_STAGE = 4, 2
EXPECTED_CONFIG = {
    "model_type": "resnet",
    "layer_type": "basic",
    "depths": [BLOCKS_PER_STAGE] * STAGE_COUNT,
    "hidden_sizes": [64, 128, 256, 512],
    "hidden_act": "relu",
    "downsample_in_first_stage": False,
}
BATCH_NORM_EPSILON = 1e-5
OPSET_VERSION, IR_VERSION = 20, 9


def load_resnet_weights(source: str, revision: str) -> dict[str, np.ndarray]:
    """Return the weights in the directory or Hub model `source`, keyed as in `transformers.ResNetModel`."""
    config_path, weights_path = (
        Path(source, name)
        if Path(source).is_dir()
        else Path(hf_hub_download(source, name, revision=revision))
        for name in ("config.json", "model.safetensors")
    )
    config = json.loads(config_path.read_text())
    for key, expected in EXPECTED_CONFIG.items():
        if config.get(key) != expected:
            raise ModelError(f"config.json has {key}={config.get(key)!r}; expected {expected!r} (ResNet-18)")
    weights = load_file(weights_path)
    return {key.removeprefix("resnet."): value.astype(np.float32) for key, value in weights.items()}


class _GraphBuilder:
    """Each `add_*` method takes tensor names, and returns the name of its output."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self._weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def add_initializer(self, name: str, value: np.ndarray) -> str:
        self.initializers.append(numpy_helper.from_array(value, name))
        return name

    def add_normalization(self, image: str, spec: EncoderSpec) -> str:
        # Tiled to an image row: ONNX Runtime would broadcast 3 values pixel by pixel, which takes 1.5 ms.
        mean, std = (
            255 * np.tile(np.array(values, np.float32), (spec.size, 1)) for values in (spec.mean, spec.std)
        )
        pixels = self.add_node("Cast", image, to=onnx.TensorProto.FLOAT)
        centered = self.add_node("Sub", pixels, self.add_initializer("mean", mean))
        return self.add_node("Mul", centered, self.add_initializer("scale", 1 / std))

    def add_convolution(self, features: str, layer: str, stride: int = 1) -> str:
        """Add the convolution `layer`, with its batch normalization folded into the kernel and bias."""
        gamma, beta, mean, variance = (
            self._weights[f"{layer}.normalization.{name}"]
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gamma / np.sqrt(variance + BATCH_NORM_EPSILON)
        kernel = self._weights[f"{layer}.convolution.weight"] * scale[:, None, None, None]
        return self.add_node(
            "Conv",
            features,
            self.add_initializer(f"{layer}.weight", kernel),
            self.add_initializer(f"{layer}.bias", beta - mean * scale),
            kernel_shape=kernel.shape[2:],
            pads=[kernel.shape[2] // 2] * 4,
            strides=[stride] * 2,
        )

    def add_residual_block(self, features: str, block: str, stride: int) -> str:
        hidden = self.add_node("Relu", self.add_convolution(features, f"{block}.layer.0", stride))
        residual = self.add_convolution(hidden, f"{block}.layer.1")
        shortcut = self.add_convolution(features, f"{block}.shortcut", stride) if stride > 1 else features
        return self.add_node("Relu", self.add_node("Add", residual, shortcut))


def build_resnet_graph(spec: EncoderSpec, weights: dict[str, np.ndarray]) -> onnx.ModelProto:
    """Return a graph from a (1, size, size, 3) uint8 image to a (1, rows, columns, channels) feature map."""
    hidden_state_count = STAGE_COUNT + 1  # hidden state 0 is the stem's output
    if not -hidden_state_count <= spec.stage < hidden_state_count:
        raise ModelError(f"stage={spec.stage} is out of range for {hidden_state_count} hidden states")
    builder = _GraphBuilder(weights)
    features = builder.add_node("Transpose", builder.add_normalization("image", spec), perm=[0, 3, 1, 2])
    features = builder.add_node("Relu", builder.add_convolution(features, "embedder.embedder", stride=2))
    features = builder.add_node("MaxPool", features, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for stage_index in range(spec.stage % hidden_state_count):
        for block_index in range(BLOCKS_PER_STAGE):
            stride = 2 if stage_index > 0 and block_index == 0 else 1
            block = f"encoder.stages.{stage_index}.layers.{block_index}"
            features = builder.add_residual_block(features, block, stride)
    features = builder.add_node("Transpose", features, perm=[0, 2, 3, 1])
    graph = helper.make_graph(
        builder.nodes,
        spec.name,
        [helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, [1, spec.size, spec.size, 3])],
        [helper.make_tensor_value_info(features, onnx.TensorProto.FLOAT, None)],
        builder.initializers,
    )
    model = helper.make_model(
        graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET_VERSION)]
    )
    return onnx.shape_inference.infer_shapes(model, strict_mode=True)
