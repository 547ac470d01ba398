"""Log-odds grid over the pose of the goal image, accumulated from the goal estimators' evidence."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nav_rl_ros.core.pose import Pose, wrap_angle
from nav_rl_ros.networks.pose_likelihood import PoseLikelihood

GRID_RESOLUTION = 0.2  # metres
YAW_BINS = np.radians(np.arange(-180, 180, 10, dtype=np.float32))


@dataclass(frozen=True)
class GoalBeliefSettings:
    """Lengths are in metres and angles in radians."""

    measurement_weight: float = 0.7
    # A verification frame is captured at the candidate goal pose, where the network is most accurate.
    verification_weight: float = 1.5
    min_verification_spacing: float = 0.08
    # Measurements from similar viewpoints have correlated errors, so a repeated viewpoint is down-weighted.
    viewpoint_distance_sigma: float = 0.5
    viewpoint_yaw_sigma: float = 0.5
    repeated_viewpoint_weight: float = 0.3
    # Negative evidence ignores occlusion and accumulates. A short range spares unvisited cells.
    negative_evidence_range: float = 2.0
    positive_evidence_range: float = 6.0
    max_replayed_measurements: int = 16  # applied to newly added cells; bounds the decision latency
    # The Gaussian peak of a pose estimate in the map frame.
    estimate_log_odds: float = 30.0
    estimate_distance_sigma: float = 0.1
    estimate_yaw_sigma: float = math.radians(6)
    # The penalty of a rejected pose: a constant, plus a fraction of the pose's positive log odds.
    rejection_log_odds: float = 5.0
    rejection_decay_fraction: float = 0.3
    kernel_distance: float = 0.35
    kernel_angle: float = math.radians(15)


class _Measurement(NamedTuple):
    likelihood: PoseLikelihood
    robot_pose: Pose
    weight: float

    def update_log_odds(
        self, log_odds: np.ndarray, positions: np.ndarray, settings: GoalBeliefSettings
    ) -> None:
        """Add the weighted evidence at `positions` (N, 2) to `log_odds` (N, YAW_BINS), in place."""
        offsets = Pose().relative_to(self.robot_pose).transform(positions).astype(np.float32)
        squared_ranges = (offsets**2).sum(axis=1)
        indices = np.flatnonzero(squared_ranges < settings.positive_evidence_range**2)
        poses = np.ones((4, len(indices), len(YAW_BINS)), np.float32)
        poses[:2], poses[2] = offsets[indices].T[..., None], wrap_angle(YAW_BINS - self.robot_pose.yaw)
        log_ratios = self.likelihood.compute_log_ratios(poses.reshape(1, 4, len(indices) * len(YAW_BINS)))
        evidence = log_ratios.reshape(len(indices), len(YAW_BINS))
        range_terms = squared_ranges[indices, None] / settings.negative_evidence_range**2
        falloff = np.exp(-(np.minimum(range_terms, 4) ** 2))
        log_odds[indices] += self.weight * np.maximum(evidence, falloff * evidence)


class GoalPoseBelief:
    """Belief over the goal pose, on a sparse grid of `positions` (N, 2) in the map frame.

    `log_odds` (N, YAW_BINS) is relative to a pose for which there is no evidence.
    """

    def __init__(self, settings: GoalBeliefSettings) -> None:
        self._settings = settings
        self._pose_estimates: list[Pose] = []
        self.positions = np.empty((0, 2), np.float32)
        self.log_odds = np.empty((0, len(YAW_BINS)), np.float32)
        self._cell_keys = np.empty(0, np.complex64)
        self._measurements: list[_Measurement] = []
        self._verification_poses: list[Pose] = []

    @property
    def viewpoints(self) -> np.ndarray:
        """The robot's x, y and yaw at each measurement, shape (N, 3)."""
        return np.reshape([measurement.robot_pose[:3] for measurement in self._measurements], (-1, 3))

    def add_measurement(
        self, likelihood: PoseLikelihood, robot_pose: Pose, is_verification: bool = False
    ) -> None:
        """Fuse `likelihood`, measured at `robot_pose`. Set `is_verification` at a candidate goal."""
        # Zero the background, since a frame carries no evidence about distant poses. A positive component
        # counts only by its margin over a positive background.
        positive_log_ratios = likelihood.positive_log_ratios - likelihood.background_log_ratios.clip(0)
        settings = self._settings
        # Each position gets verification_weight once, so repeated verification cannot confirm a false goal.
        if is_verification and all(
            robot_pose.distance_to(pose) >= settings.min_verification_spacing
            for pose in self._verification_poses
        ):
            self._verification_poses.append(robot_pose)
            weight = settings.verification_weight
        else:
            similarity = self.compute_viewpoint_similarity(robot_pose)
            weight = settings.measurement_weight * (1 - (1 - settings.repeated_viewpoint_weight) * similarity)
        normalized_likelihood = likelihood._replace(
            background_log_ratios=0 * likelihood.background_log_ratios,
            positive_log_ratios=positive_log_ratios,
        )
        measurement = _Measurement(normalized_likelihood, robot_pose, weight)
        measurement.update_log_odds(self.log_odds, self.positions, settings)
        self._measurements.append(measurement)

    def add_pose_estimate(self, pose: Pose) -> None:
        """Fuse an estimate of the goal pose in the map frame, which also applies to all later cells."""
        self._pose_estimates.append(pose)
        self.log_odds += self._compute_estimate_log_odds(pose, self.positions)

    def _compute_estimate_log_odds(self, pose: Pose, positions: np.ndarray) -> np.ndarray:
        settings = self._settings
        position_terms = ((positions - pose[:2]) ** 2).sum(axis=1) / settings.estimate_distance_sigma**2
        yaw_terms = (wrap_angle(YAW_BINS - pose.yaw) / settings.estimate_yaw_sigma) ** 2
        return (settings.estimate_log_odds - (position_terms[:, None] + yaw_terms) / 2).clip(0)

    def set_support(self, points: np.ndarray) -> None:
        """Keep exactly the cells nearest to `points` (N, 2), and replay recent measurements on new cells."""
        # Index pairs are viewed as complex numbers so that NumPy's 1-D set operations apply.
        keys = np.unique(np.rint(points / GRID_RESOLUTION).astype(np.float32, order="C").view(np.complex64))
        keep_mask = np.isin(self._cell_keys, keys, assume_unique=True)
        new_keys = np.setdiff1d(keys, self._cell_keys, assume_unique=True)
        new_positions = GRID_RESOLUTION * new_keys[:, None].view(np.float32)
        new_log_odds = np.zeros((len(new_keys), len(YAW_BINS)), np.float32)
        for measurement in (
            self._measurements[-self._settings.max_replayed_measurements :] if len(new_keys) else ()
        ):
            measurement.update_log_odds(new_log_odds, new_positions, self._settings)
        for pose in self._pose_estimates:
            new_log_odds += self._compute_estimate_log_odds(pose, new_positions)
        self._cell_keys = np.concatenate([self._cell_keys[keep_mask], new_keys])
        self.positions = np.concatenate([self.positions[keep_mask], new_positions])
        self.log_odds = np.concatenate([self.log_odds[keep_mask], new_log_odds])

    def penalize_pose(self, rejected_pose: Pose) -> None:
        """Lower `log_odds` around `rejected_pose`, which was unreachable or failed goal verification."""
        penalty = (
            self._settings.rejection_log_odds
            + self._settings.rejection_decay_fraction * self.log_odds.clip(0)
        )
        self.log_odds -= penalty * self.compute_pose_kernel(rejected_pose)

    def compute_pose_kernel(self, pose: Pose) -> np.ndarray:
        """Return (N, YAW_BINS) weights: 1 at `pose`, falling to 0 beyond kernel_distance or kernel_angle."""
        offsets = self.positions - np.array(pose[:2], np.float32)
        position_terms = (offsets**2).sum(axis=1) / self._settings.kernel_distance**2
        yaw_terms = (wrap_angle(YAW_BINS - pose.yaw) / self._settings.kernel_angle) ** 2
        return np.outer(*(np.exp(-(np.minimum(terms, 6) ** 2)) for terms in (position_terms, yaw_terms)))

    def compute_viewpoint_similarity(self, pose: Pose) -> float:
        """Return the Gaussian similarity in [0, 1] of `pose` to the nearest viewpoint; 0 if there is none."""
        dx, dy, dyaw = (self.viewpoints - pose[:3]).T
        position_terms = (dx**2 + dy**2) / self._settings.viewpoint_distance_sigma**2
        squared_distances = position_terms + (wrap_angle(dyaw) / self._settings.viewpoint_yaw_sigma) ** 2
        return math.exp(-squared_distances.min(initial=math.inf) / 2)
