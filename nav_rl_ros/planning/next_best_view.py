"""Next-best-view selection among in-place rotations, which add no path length."""

import math
from dataclasses import dataclass

import numpy as np

from nav_rl_ros.core.pose import Pose, wrap_angle

_CANDIDATE_ROTATIONS = np.radians([45, -45, 90, -90, 135, -135, 180])
_CANDIDATE_MOTION_COUNTS = np.array([1, 1, 1, 1, 2, 2, 2])


@dataclass(frozen=True)
class NextBestViewSettings:
    scene_depth: float = 3.0  # assumed metres from the goal camera to the scene that it shows
    # Radians from the optical axis within which a scene is visible, and is matched reliably.
    visible_half_angle: float = math.radians(60)
    reliable_half_angle: float = 0.5
    # (metres within which an earlier viewpoint makes a view redundant, minimum gain for a rotation)
    search_thresholds: tuple[float, float] = (2.0, 0.06)
    approach_thresholds: tuple[float, float] = (0.9, 0.2)


@dataclass(frozen=True)
class NextBestView:
    """All poses are base poses. `goal_samples` (N, 3) are samples of the goal pose."""

    camera_yaw: float  # in the base frame
    settings: NextBestViewSettings

    def compute_visibility(self, goal_samples: np.ndarray, pose: Pose) -> float:
        """Return the probability that the camera at `pose` faces the scene in the goal image."""
        angles = wrap_angle(self._compute_scene_headings(goal_samples, pose) - pose.yaw)
        return float((np.abs(angles) < self.settings.visible_half_angle).mean())

    def select_heading(
        self, goal_samples: np.ndarray, pose: Pose, viewpoints: np.ndarray, is_searching: bool
    ) -> float | None:
        """Return the yaw with the highest gain per motion, or None if no gain reaches the threshold.

        The gain is the probability that the goal's scene is in view at that yaw and that none of the nearby
        `viewpoints` (M, 3) has faced it.
        """
        settings, headings = self.settings, self._compute_scene_headings(goal_samples, pose)
        radius, min_gain = settings.search_thresholds if is_searching else settings.approach_thresholds
        half_angle = settings.reliable_half_angle
        faced = _compute_soft_window(wrap_angle(headings[:, None] - viewpoints[:, 2]), half_angle)
        observed = faced * _compute_soft_window(np.hypot(*(viewpoints[:, :2] - pose[:2]).T), radius)
        yaws = pose.yaw + _CANDIDATE_ROTATIONS
        visible = _compute_soft_window(wrap_angle(headings - yaws[:, None]), half_angle)
        gains = (visible * (1 - observed.max(axis=1, initial=0))).mean(axis=1)
        is_eligible = gains >= min_gain
        best_index = (is_eligible * gains / _CANDIDATE_MOTION_COUNTS).argmax()
        return float(yaws[best_index]) if is_eligible.any() else None

    def _compute_scene_headings(self, goal_samples: np.ndarray, pose: Pose) -> np.ndarray:
        """Return, for each sample, the base yaw at which the camera at `pose` faces its scene."""
        x, y, yaw = goal_samples.T
        scenes = x + 1j * y + self.settings.scene_depth * np.exp(1j * (yaw + self.camera_yaw))
        return np.angle(scenes - complex(pose.x, pose.y)) - self.camera_yaw


def _compute_soft_window(offsets: np.ndarray, half_width: float) -> np.ndarray:
    """Return super-Gaussian weights: 1 at offset 0, falling to 0 around `half_width`."""
    return np.exp(-np.square(np.minimum(np.square(offsets / half_width), 6)))
