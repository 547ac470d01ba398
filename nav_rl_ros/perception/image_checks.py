"""Field-of-view defaults and blank-image detection."""

import math

import cv2
import numpy as np

from nav_rl_ros.core.camera import Camera, Image, Picture

MAX_BLANK_LAPLACIAN = 4  # gray levels
DEFAULT_VERTICAL_FOV_DEG = 60.0
SAME_CAMERA_TOLERANCE = 0.02  # relative difference between two fields of view


def get_half_fov_tangent(picture: Picture, robot_tangent: np.ndarray | None = None) -> np.ndarray:
    """Return the horizontal and vertical tan(FOV / 2) of `picture`, like `Camera.half_fov_tangent`.

    If its FOV is unknown and it has the aspect ratio of `robot_tangent`, assume the robot's camera took it.
    """
    height, width = picture.image.shape[:2]
    has_same_aspect_ratio = robot_tangent is not None and math.isclose(
        width / height, robot_tangent[0] / robot_tangent[1], rel_tol=SAME_CAMERA_TOLERANCE
    )
    if robot_tangent is not None and has_same_aspect_ratio and picture.vertical_fov_deg is None:
        return robot_tangent
    return np.array(
        Camera(width, height, picture.vertical_fov_deg or DEFAULT_VERTICAL_FOV_DEG).half_fov_tangent
    )


def is_blank(image: Image) -> bool:
    """Return whether `image` is textureless (a covered lens, a bare wall) and so matches any bare wall."""
    thumbnail = cv2.resize(image, (48, 48), interpolation=cv2.INTER_AREA)
    return int(np.abs(cv2.Laplacian(thumbnail, cv2.CV_16S)).max()) <= MAX_BLANK_LAPLACIAN
