"""Photometric augmentation: gain, gamma, color cast, blur, sensor noise and low light."""

from functools import lru_cache

import cv2
import numpy as np

from nav_rl_ros.core.camera import Camera, Image
from nav_rl_ros.core.simulator import FrameLighting, PhotoLighting

GAIN_RANGE = (0.7, 1.25)
GAMMA_RANGE = (0.8, 1.25)
MAX_COLOR_CAST = 0.08
BLUR_SIGMA_RANGE = (0.3, 0.8)  # standard deviation, in pixels
NOISE_STDS = {"normal": 3.0, "dim": 8.0, "night": 6.0}  # in gray levels
NOISE_OFFSET_COUNT = 1 << 16
DIM_GAIN = 0.3
DISPLAY_GAMMA = 2.2
LAMP_COLOR, NIGHT_AMBIENT_COLOR = (2.0, 1.1, 0.45), (0.003, 0.003, 0.004)  # linear RGB
LAMP_RADIUS = 0.3  # meters at which the irradiance is half of its maximum
LAMP_DEPTH_FRACTION_RANGE = (0.6, 0.9)  # of the depth of the surface behind the lamp
MAX_LAMP_DEPTH = 4.0  # meters


@lru_cache(maxsize=4)
def _get_noise_buffer(size: int, noise_std: float) -> np.ndarray:
    """Return a cached noise buffer to read at random offsets: sampling costs more than rendering a frame."""
    normal = np.random.default_rng(0).standard_normal(size + NOISE_OFFSET_COUNT, dtype=np.float32)
    return np.rint(normal * noise_std).astype(np.int8)


class PhotometricAugmentation:
    def __init__(self, rng: np.random.Generator, lighting: FrameLighting | PhotoLighting = "normal") -> None:
        gains = rng.uniform(*GAIN_RANGE) * (1 + rng.uniform(-MAX_COLOR_CAST, MAX_COLOR_CAST, 3))
        gains *= DIM_GAIN if lighting == "dim" else 1.0
        levels = np.linspace(0, 1, 256)[:, None, None] ** rng.uniform(*GAMMA_RANGE)
        self._lookup_table = np.rint(255 * (levels * gains).clip(0, 1)).astype(np.uint8)
        self._blur_sigma = rng.uniform(*BLUR_SIGMA_RANGE)
        self._noise_std = NOISE_STDS[lighting]

    def apply(self, image: Image, noise_offset: int) -> Image:
        """Augment `image`. `noise_offset`, in [0, NOISE_OFFSET_COUNT), selects the noise pattern."""
        blurred = cv2.GaussianBlur(cv2.LUT(image, self._lookup_table), (3, 3), self._blur_sigma)
        noise = _get_noise_buffer(image.size, self._noise_std)[noise_offset : noise_offset + image.size]
        return cv2.add(blurred, noise.reshape(image.shape), dtype=cv2.CV_8U)


def apply_lamp_light(image: Image, depths: np.ndarray, camera: Camera, rng: np.random.Generator) -> Image:
    """Relight `image` by one warm point light in view, with inverse-square falloff and no shadows."""
    rows, columns = np.indices(depths.shape, np.float32)
    focal_length = camera.focal_length
    rays = np.dstack(
        [
            (columns - camera.width / 2) / focal_length,
            (rows - camera.height / 2) / focal_length,
            np.ones_like(rows),
        ]
    )
    lamp_pixel = tuple((rng.uniform(0.2, 0.8, 2) * depths.shape).astype(int))
    lamp_depth = min(depths[lamp_pixel], MAX_LAMP_DEPTH) * rng.uniform(*LAMP_DEPTH_FRACTION_RANGE)
    offsets = rays * np.nan_to_num(depths, posinf=1e3)[..., None] - rays[lamp_pixel] * lamp_depth
    irradiance = 1 / (1 + np.square(offsets).sum(axis=2, keepdims=True) / LAMP_RADIUS**2)
    gains = (irradiance * LAMP_COLOR + NIGHT_AMBIENT_COLOR) ** (1 / DISPLAY_GAMMA)
    return np.rint(image * gains).clip(0, 255).astype(np.uint8)
