"""Image undistortion to a pinhole camera with a centred principal point and square pixels."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from nav_rl_ros.core.camera import Image, Picture
from nav_rl_ros.core.errors import PictureError
from nav_rl_ros.storage.images import PLAUSIBLE_FOV_DEG

_FISHEYE_MODELS = ("equidistant", "fisheye")
_POLYNOMIAL_MODELS = ("plumb_bob", "rational_polynomial", "")
_DISTORTION_COEFFICIENT_COUNT = 14
_IDENTITY_TOLERANCE = 1.05  # pixels; drivers set cx to (w - 1) / 2, w / 2 or (w + 1) / 2
_CROP_FRACTIONS = np.linspace(1.0, 0.5, 26)


class CameraIntrinsics(NamedTuple):
    """A camera calibration, in pixels of a `width` x `height` image."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = ""
    distortion: tuple[float, ...] = ()

    @property
    def is_plausible(self) -> bool:
        """False for the placeholder zeros, ones and NaNs that uncalibrated drivers publish."""
        if not all(map(math.isfinite, self.distortion)):
            return False
        return all(
            abs(principal_point - side / 2) < side * 0.4
            and PLAUSIBLE_FOV_DEG[0] < _compute_fov_deg(side, focal_length) < PLAUSIBLE_FOV_DEG[1]
            for side, focal_length, principal_point in (
                (self.width, self.fx, self.cx),
                (self.height, self.fy, self.cy),
            )
        )

    def scale_to_size(self, width: int, height: int) -> "CameraIntrinsics":
        """Rescale to `width` x `height`, treating a different aspect ratio as a centre crop."""
        scale = max(width / self.width, height / self.height)
        cx = (self.cx - (self.width - 1) / 2) * scale + (width - 1) / 2
        cy = (self.cy - (self.height - 1) / 2) * scale + (height - 1) / 2
        return CameraIntrinsics(
            width, height, self.fx * scale, self.fy * scale, cx, cy, self.model, self.distortion
        )


def undistort_image(image: Image, intrinsics: CameraIntrinsics) -> Picture:
    """Undistort `image` and crop it to valid pixels. An ideal pinhole image is returned unchanged."""
    maps, fov_deg = _compute_undistortion_maps(intrinsics, image.shape[1], image.shape[0])
    if maps is not None:
        image = cv2.remap(image, maps[0], maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return Picture(image, fov_deg)


def _compute_fov_deg(side: float, focal_length: float) -> float:
    return math.degrees(2 * math.atan2(side / 2, focal_length))


@lru_cache(maxsize=4)
def _compute_undistortion_maps(
    calibration: CameraIntrinsics, width: int, height: int
) -> tuple[tuple[np.ndarray, ...] | None, float]:
    intrinsics = calibration.scale_to_size(width, height)
    identity_map = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)
    max_displacement = np.abs(
        _compute_source_pixels(intrinsics, width, height, intrinsics.fy) - identity_map
    ).max()
    if max_displacement <= _IDENTITY_TOLERANCE * max(1.0, intrinsics.fy / calibration.fy):
        return None, _compute_fov_deg(height, intrinsics.fy)
    focal_length = min(intrinsics.fx, intrinsics.fy)
    centered_width = (width - abs(2 * intrinsics.cx + 1 - width)) * focal_length / intrinsics.fx
    centered_height = (height - abs(2 * intrinsics.cy + 1 - height)) * focal_length / intrinsics.fy
    for crop_fraction in _CROP_FRACTIONS:
        size = max(1, int(centered_width * crop_fraction)), max(1, int(centered_height * crop_fraction))
        source_pixels = _compute_source_pixels(intrinsics, *size, focal_length)
        if (source_pixels >= -0.5).all() and (source_pixels <= (width - 0.5, height - 0.5)).all():
            return (source_pixels[..., 0].copy(), source_pixels[..., 1].copy()), _compute_fov_deg(
                size[1], focal_length
            )
    raise PictureError(f"camera_info does not match the {width}x{height} image; recalibrate the camera")


def _compute_source_pixels(
    intrinsics: CameraIntrinsics, width: int, height: int, focal_length: float
) -> np.ndarray:
    """Return the (height, width, 2) distorted-image coordinates of each undistorted pixel."""
    camera_matrix = np.array(
        [[intrinsics.fx, 0, intrinsics.cx], [0, intrinsics.fy, intrinsics.cy], [0, 0, 1]]
    )
    new_camera_matrix = np.array(
        [[focal_length, 0, (width - 1) / 2], [0, focal_length, (height - 1) / 2], [0, 0, 1]]
    )
    coefficients = np.array([*intrinsics.distortion, *[0.0] * _DISTORTION_COEFFICIENT_COUNT])[
        :_DISTORTION_COEFFICIENT_COUNT
    ]
    rectify_arguments = np.eye(3), new_camera_matrix, (width, height), cv2.CV_32FC1
    if intrinsics.model in _FISHEYE_MODELS:
        return np.dstack(
            cv2.fisheye.initUndistortRectifyMap(camera_matrix, coefficients[:4], *rectify_arguments)
        )
    if intrinsics.model in _POLYNOMIAL_MODELS or not coefficients.any():
        return np.dstack(cv2.initUndistortRectifyMap(camera_matrix, coefficients, *rectify_arguments))
    raise PictureError(f"camera_info has the unknown distortion model '{intrinsics.model}'")
