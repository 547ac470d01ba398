"""Build a `Map` from a survey, and load the visual localizer of a `Map`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nav_rl_ros.core.map import Map
from nav_rl_ros.core.recording import Recording, check_grid_limits
from nav_rl_ros.mapping.occupancy import draw_grids
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.vision.places import LOCALIZATION_ENCODER, PlaceMemory


def build_map(
    recording: Recording,
    encoder_folder: str = "",
    on_progress: Callable[[float], object] = lambda fraction: None,
) -> Map:
    """Build the map of `recording`. `on_progress` is called with the completed fraction, from 0 to 1."""
    grid, hits = draw_grids(recording) if recording.floor is None else (recording.floor, recording.hits)
    check_grid_limits(grid)
    if hits is None:
        hits = np.zeros_like(grid.blocked)
    keyframes = replace(recording, floor=grid, hits=hits)
    memory = PlaceMemory.build(keyframes, Encoder(LOCALIZATION_ENCODER, encoder_folder), on_progress)
    return Map(recording.camera, grid, hits, keyframes, LOCALIZATION_ENCODER, memory.to_arrays())


def load_place_memory(map: Map, encoder_folder: str = "") -> PlaceMemory:
    return PlaceMemory.from_arrays(map.visual_features, Encoder(map.encoder, encoder_folder))
