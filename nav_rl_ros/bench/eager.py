"""Latency baseline: float32 ResNet-50 in PyTorch eager mode, as PyTorch ports of Zhu et al. run it."""

import time

import numpy as np
import PIL.Image
import torch
from transformers import ResNetConfig, ResNetModel

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.encoder_spec import ZHU2017_ENCODER

EAGER_BASELINE_NAME = "ResNet-50 in eager float torch"


class EagerResNet:
    """Uses random weights, which have the same inference cost and need no download."""

    def __init__(self) -> None:
        self._model = ResNetModel(ResNetConfig()).eval()
        self._mean, self._std = torch.tensor([ZHU2017_ENCODER.mean, ZHU2017_ENCODER.std])[..., None, None]
        self.measure_latency(np.zeros((480, 640, 3), np.uint8))  # Warm-up: initializes the kernels.

    @torch.inference_mode()
    def measure_latency(self, image: Image) -> float:
        """Return the seconds taken to preprocess and encode `image`."""
        start_time = time.perf_counter()
        resized_image = PIL.Image.fromarray(image).resize(
            (ZHU2017_ENCODER.size,) * 2, PIL.Image.Resampling.BILINEAR
        )
        pixels = torch.from_numpy(np.array(resized_image)).permute(2, 0, 1).contiguous() / 255
        self._model(((pixels - self._mean) / self._std)[None])
        return time.perf_counter() - start_time
