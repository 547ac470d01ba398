"""The frozen pretrained image encoder, run by ONNX Runtime."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import xxhash

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.encoder_spec import EncoderSpec
from nav_rl_ros.core.errors import ModelError
from nav_rl_ros.core.paths import expand_user, get_cache_directory
from nav_rl_ros.perception.onnx_runtime import CPU_PROVIDER, create_session

CUDA_PROVIDER = "CUDAExecutionProvider"
EXPORTER_MODULE = "nav_rl_ros.networks.encoder_export"


def ensure_encoder_exported(spec: EncoderSpec, weights_directory: str = "") -> Path:
    """Return the path of the encoder's cached ONNX graph, and export the graph on a cache miss.

    `weights_directory` replaces the download of `spec.name` on a robot without network access.
    """
    weights_directory = weights_directory and str(expand_user(weights_directory))
    cache_key = xxhash.xxh3_64_hexdigest(spec.model_dump_json(exclude={"grid"}).encode())
    filename = f"{Path(spec.name).name}-{cache_key}{'-refined' * spec.needs_calibration}.onnx"
    graph_path = get_cache_directory() / "encoders" / filename
    if not graph_path.is_file():
        if weights_directory and not Path(weights_directory, "config.json").is_file():
            raise ModelError(f"--encoder-folder={weights_directory} contains no config.json")
        if not spec.is_default_model and not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise ModelError(
                f"exporting the encoder {spec.name} requires torch and transformers. Run `make setup` "
                f"without ROBOT=1, or copy {filename} from another computer's cache to {graph_path.parent}"
            )
        print(f"Exporting the encoder {spec.name} to ONNX (first use only)...", file=sys.stderr, flush=True)
        _run_exporter(spec, weights_directory or spec.name, graph_path)
    return graph_path


def _run_exporter(spec: EncoderSpec, source: str, graph_path: Path) -> None:
    """Export in a subprocess, so that the caller's peak memory does not grow."""
    command = [sys.executable, "-P", "-m", EXPORTER_MODULE, spec.model_dump_json(), source, str(graph_path)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        failure_reason = result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"
        raise ModelError(
            f"cannot load the encoder {source} ({failure_reason}). "
            "Without network access, set --encoder-folder to a directory that contains its weights"
        )


def _select_providers() -> list[str]:
    """Prefer CUDA if onnxruntime-gpu is installed. CUDA_VISIBLE_DEVICES="" disables it, as in torch."""
    if (
        CUDA_PROVIDER not in onnxruntime.get_available_providers()
        or os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    ):
        return [CPU_PROVIDER]
    onnxruntime.preload_dlls()  # CUDA and cuDNN from the wheels that torch depends on
    return [CUDA_PROVIDER, CPU_PROVIDER]


class Encoder:
    def __init__(self, spec: EncoderSpec, weights_directory: str = "", thread_count: int = 1) -> None:
        self.spec = spec
        self._session = create_session(
            ensure_encoder_exported(spec, weights_directory), _select_providers(), thread_count
        )

    @property
    def feature_size(self) -> int:
        return self.spec.grid**2 * self._session.get_outputs()[0].shape[-1]

    def resize_image(self, image: Image) -> Image:
        """Resize `image` to the network's input size, `spec.size` x `spec.size`."""
        size = self.spec.size
        # Halving is the area filter's fast path, and bilinear does not alias below a factor of two.
        while max(image.shape[:2]) >= 2 * size:
            height, width = (length // 2 if length >= 2 * size else length for length in image.shape[:2])
            image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        return cv2.resize(image, (size, size), interpolation=cv2.INTER_LINEAR)

    def compute_feature_map(self, image: Image) -> np.ndarray:
        """Return float32 features of shape (rows, columns, channels)."""
        return self._session.run(None, {"image": self.resize_image(image)[None]})[0][0]

    def encode(self, image: Image) -> np.ndarray:
        """Return the feature map, average-pooled to `spec.grid` x `spec.grid` cells and flattened."""
        grid_size = self.spec.grid
        row_blocks = np.array_split(self.compute_feature_map(image), grid_size)
        cells = [cell for rows in row_blocks for cell in np.array_split(rows.mean(axis=0), grid_size)]
        return np.concatenate([cell.mean(axis=0) for cell in cells])
