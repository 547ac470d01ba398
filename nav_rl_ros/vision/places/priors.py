"""Hypotheses about the camera that took a query image: its height, pitch, roll and zoom."""

import numpy as np

from nav_rl_ros.perception.camera_geometry import CAMERA_POSE_SIZE, PITCH, ROLL, ZOOM, Z
from nav_rl_ros.vision.places.absolute_pose import PosePrior
from nav_rl_ros.vision.places.settings import LocalizerSettings


def make_survey_prior(
    extrinsics: np.ndarray, camera_poses: np.ndarray, settings: LocalizerSettings
) -> PosePrior:
    """Return the prior for the survey's camera, widened by the spread of a hand-held survey's poses."""
    stds, indices = np.array(settings.calibrated_camera_stds), [Z, PITCH, ROLL]
    stds[indices] = np.maximum(stds[indices], camera_poses[:, indices].std(axis=0))
    return PosePrior(extrinsics, stds)


def make_hand_held_prior(has_known_fov: bool, settings: LocalizerSettings) -> PosePrior:
    return make_prior(
        settings.hand_held_height * np.eye(CAMERA_POSE_SIZE)[Z],
        settings.hand_held_stds,
        has_known_fov,
        settings,
    )


def make_prior(
    mean: np.ndarray, stds: tuple[float, ...], has_known_fov: bool, settings: LocalizerSettings
) -> PosePrior:
    prior = PosePrior(mean, np.array(stds))
    if not has_known_fov:
        prior.stds[ZOOM] = settings.unknown_zoom_std
    return prior


def make_pitch_bins(
    prior: PosePrior, pitches: tuple[float, ...], settings: LocalizerSettings
) -> list[PosePrior]:
    """Return a copy of `prior` for each of `pitches`."""
    is_pitch = np.arange(CAMERA_POSE_SIZE) == PITCH
    stds = np.where(is_pitch, settings.pitch_bin_std, prior.stds)
    return [PosePrior(np.where(is_pitch, pitch, prior.mean), stds) for pitch in pitches]
