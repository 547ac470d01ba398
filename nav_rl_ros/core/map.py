"""The map of an environment: keyframes, the grids drawn from them, and visual features."""

from dataclasses import dataclass

import numpy as np

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.encoder_spec import EncoderSpec
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.recording import Recording


@dataclass(frozen=True, eq=False)
class Map:
    camera: Camera  # of the keyframes
    grid: OccupancyGrid  # occupied and unobserved cells are blocked
    hits: np.ndarray  # the cells of `grid` that contain scan endpoints
    keyframes: Recording | None  # None in a map migrated from a version 1 model, which stored none
    encoder: EncoderSpec  # computed `visual_features`
    visual_features: dict[str, np.ndarray]
