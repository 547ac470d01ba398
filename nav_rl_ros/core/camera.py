"""Pinhole camera model and image types."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Image = np.ndarray  # (height, width, 3), uint8, RGB

MAX_FRAME_SIDE = 4096


@dataclass(frozen=True)
class Camera:
    """A pinhole camera with square pixels, a centred principal point and no distortion.

    The defaults are THOR's camera at the resolution of Zhu et al. (2017).
    """

    width: int = 224
    height: int = 224
    vertical_fov_deg: float = 90.0
    mount_height: float = 1.576

    @property
    def is_within_limits(self) -> bool:
        is_size_valid = all(0 < side <= MAX_FRAME_SIDE for side in (self.width, self.height))
        return is_size_valid and 0 < self.vertical_fov_deg < 180 and math.isfinite(self.mount_height)

    @property
    def focal_length(self) -> float:
        """Focal length in pixels."""
        return self.height / 2 / math.tan(math.radians(self.vertical_fov_deg) / 2)

    @property
    def half_fov_tangent(self) -> tuple[float, float]:
        """tan(FOV / 2), horizontal and vertical."""
        return self.width / (2 * self.focal_length), self.height / (2 * self.focal_length)

    @property
    def horizontal_fov_deg(self) -> float:
        return math.degrees(2 * math.atan(self.width / 2 / self.focal_length))


class CameraMount(NamedTuple):
    """The camera pose in the base frame (REP 103), in metres and radians. `z` is the height above the floor.

    The rotation is Rz(yaw) Ry(pitch) Rx(roll), so a positive `pitch` is downward.
    """

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    yaw: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0


@dataclass(frozen=True)
class Picture:
    """An upright image, with its vertical field of view and its camera's mounting where they are known."""

    image: Image
    vertical_fov_deg: float | None = None
    mount: CameraMount | None = None
