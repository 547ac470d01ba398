"""Calibration images and int8 quantization of an encoder's ONNX graph. Neither needs torch."""

import math
from pathlib import Path

import cv2
import numpy as np
from onnxruntime import quantization

CALIBRATION_IMAGE_COUNT = 32


class SyntheticCalibrationReader(quantization.CalibrationDataReader):
    """Seeded images of overlapping polygons, with scene-like edge statistics, identical on every machine."""

    def __init__(self, image_size: int) -> None:
        self._seeds, self._image_size = iter(range(CALIBRATION_IMAGE_COUNT)), image_size

    def get_next(self) -> dict[str, np.ndarray] | None:
        seed = next(self._seeds, None)
        if seed is None:
            return None
        rng, size = np.random.default_rng(seed), self._image_size
        image = np.full((size, size, 3), 128, np.uint8)
        for rank in range(1, 10 + 8 * seed):
            vertices = rng.uniform(0, size, 2) + rng.normal(0, size / math.sqrt(rank), (4, 2))
            color = (rng.uniform(0, 255) + rng.normal(0, 40, 3)).clip(0, 255)
            cv2.fillPoly(image, [vertices.astype(np.int32)], color.tolist(), cv2.LINE_AA)
        return {"image": image[None]}


def quantize_graph(graph_path: Path, image_size: int, is_convolutional: bool) -> None:
    # 7-bit weights cannot saturate, so CPUs with and without VNNI compute the same result.
    weight_options = {"per_channel": True, "reduce_range": True}
    if is_convolutional:
        quantization.quantize_static(
            graph_path,
            graph_path,
            SyntheticCalibrationReader(image_size),
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Add", "Relu", "Clip", "MaxPool", "MatMul"],
            **weight_options,
        )
    else:  # outlier activations would dominate the range of a transformer's additions, so those stay float
        quantization.quantize_dynamic(
            graph_path, graph_path, op_types_to_quantize=["MatMul"], **weight_options
        )
