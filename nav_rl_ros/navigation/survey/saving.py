"""Saving a survey: periodically as a recording, and finally as a model."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nav_rl_ros.core.recording import Recording, write_recording
from nav_rl_ros.mapping.visualization import draw_coverage
from nav_rl_ros.navigation.survey.survey import Survey
from nav_rl_ros.storage.atomic import check_overwrite_allowed
from nav_rl_ros.storage.model import save_map_model
from nav_rl_ros.vision.map_builder import build_map

SAVE_PERIOD = 30.0  # wall-clock seconds


class RecordingWriter:
    """Writes the recording to `output_path` (ROOM.h5), and its coverage plot to ROOM.png."""

    def __init__(self, survey: Survey, output_path: Path, overwrite: bool) -> None:
        self._survey = survey
        self.recording_path, self.coverage_image_path = output_path, output_path.with_suffix(".png")
        # The first save is due immediately, so that an unwritable directory stops the survey early.
        self._last_save_time = -math.inf
        for path in (self.recording_path, self.coverage_image_path):
            check_overwrite_allowed(path, overwrite)

    def save_if_due(self) -> None:
        if self._survey.frame_count and time.monotonic() - self._last_save_time > SAVE_PERIOD:
            self.save()

    def save(self) -> None:
        recording = self._survey.build_recording()
        write_recording(self.recording_path, recording)
        grid_mapper = self._survey.mapper.grid_mapper
        draw_coverage(
            self.coverage_image_path,
            grid_mapper.get_occupancy_grid(),
            grid_mapper.get_obstacle_mask(),
            np.array(recording.poses),
        )
        self._last_save_time = time.monotonic()


def build_map_model(
    directory: Path,
    recording: Recording,
    scene_name: str,
    encoder_folder: str,
    on_progress: Callable[[float], object] = lambda _: None,
) -> None:
    start_time = time.monotonic()
    built_map = build_map(recording, encoder_folder, on_progress)
    save_map_model(directory, built_map, scene_name, time.monotonic() - start_time)
