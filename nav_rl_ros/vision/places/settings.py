"""The tuning values of visual localization."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class LocalizerSettings:
    """Lengths are in meters and angles in radians. A score is `PoseSearch.compute_score`."""

    # Pose priors. Standard deviations are in camera pose order: x, y, z, yaw, pitch, roll, zoom.
    calibrated_camera_stds: tuple[float, ...] = (3, 3, 0.01, 3, 0.005, 0.005, 0.005)
    mounted_camera_stds: tuple[float, ...] = (3, 3, 0.02, 3, 0.02, 0.01, 0.02)  # a nominal mount
    hand_held_stds: tuple[float, ...] = (3, 3, 0.22, 3, 0.09, 0.03, 0.02)
    hand_held_height: float = 1.25
    unknown_zoom_std: float = 0.15
    # An unknown pitch is searched in bins with these centers and this standard deviation.
    robot_pitches: tuple[float, ...] = (0.0, 0.25, 0.5)
    hand_held_pitches: tuple[float, ...] = (-0.5, -0.25, 0.25, 0.5)  # besides level
    pitch_bin_std: float = 0.09
    pitch_bin_count: int = 2  # only the priors with the best appearance scores are searched
    free_space_std: float = 0.15
    max_free_space_cost: float = 16.0  # without a scanner, the only known free space is the trajectory
    max_free_space_distance: float = 1.0  # a hand-held camera may be above a table

    # Rectification and retrieval.
    min_rectified_angle: float = 0.05  # a smaller rotation from the survey camera is not warped
    min_overlap: float = 0.3  # fraction of the query's patches that must survive the rotation
    max_fov_tangent_ratio: float = 10.0  # query over survey; above it, a frame covers too little of the query
    retrieval_frame_count: int = 15  # the query is matched with the landmarks of this many frames

    # Search.
    hypothesis_count: int = 4  # RANSAC hypotheses per prior
    sufficient_inlier_score: float = 15.0  # above it, the coordinate ascent is skipped
    ascent_start_count: int = 3
    start_yaw_offsets: tuple[float, ...] = (-0.17, 0.0, 0.17)  # survey frames are about 0.5 apart
    ascent_step_scales: tuple[float, ...] = (1.5, 1.0, 1.0, 0.5, 0.5)

    # Score and confidence.
    prior_cost_weight: float = 0.003
    inlier_score_weight: float = 0.18
    score_threshold: float = 0.73  # the confidence is 0.5 at this score
    log_odds_per_score: float = 30.0
    min_confidence: float = 0.5
    # A rotated query overlaps the survey's frames less, so it matches by chance more often. The score drops
    # by this much times the fraction of patches lost.
    overlap_penalty: float = 0.15
    # At another camera height even the correct pose scores lower, so the threshold drops by this much per
    # meter, up to one meter.
    height_discount: float = 0.15
    # Perceptual aliasing: a scene with the same furniture yields many matches but few inliers. So the
    # threshold rises by up to `max_aliasing_margin` over this range of matched keypoints.
    aliasing_match_range: tuple[float, float] = (100, 190)
    max_aliasing_margin: float = 0.15

    def reduce_search_effort(self) -> Self:
        """Return the settings for the pitch bins, which are too many to search with the full effort."""
        return replace(self, retrieval_frame_count=6, hypothesis_count=2, ascent_start_count=1)
