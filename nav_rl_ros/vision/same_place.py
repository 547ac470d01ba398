"""Geometric and photometric verification that a photo and a camera frame show the same place.

The images are aligned by keypoint matches and normalized for illumination. Then each textured patch of one
is block-matched, in intensity and color, within a small search window of the other.
"""

import math
from enum import Enum, auto

import cv2
import numpy as np

from nav_rl_ros.core.camera import Image, Picture
from nav_rl_ros.perception.keypoints import Keypoints, detect_keypoints, match_mutual_nearest

ALIGNMENT_PIXEL_COUNT, COMPARISON_PIXEL_COUNT = 200 * 150, 80 * 60
RATIO_THRESHOLD = 0.85
RANSAC_THRESHOLD = 6.0  # pixels at the alignment resolution
MIN_INLIERS = 6
# Beyond these limits, the viewpoints differ so much that even images of the same place differ in content.
MAX_ANISOTROPY = 1.6  # condition number of the affine transform
MAX_VERTICAL_SHIFT = 0.16  # fraction of the frame's height
MIN_OVERLAP = 0.25  # fraction of the photo's area

MIN_CHROMA = 2.0  # mean range of a pixel's channels, in gray levels
BLACK_OFFSET, SATURATION_LEVEL = 4.0, 246.0  # gray levels
GAMMA_RANGE = (0.55, 1.8)
GLOBAL_RESIDUAL_SCALE, LOCAL_RESIDUAL_SCALE = 0.15, 0.6  # log intensity; larger residuals are downweighted
IRLS_ITERATIONS = 6
LOCAL_GAIN_SIGMA = 10.0  # pixels at the comparison resolution
MAX_LOCAL_GAIN = 1.4
RGB_TO_OPPONENT = np.array([[1 / 3, 1 / 3, 1 / 3], [0.7, -0.7, 0], [0.35, 0.35, -0.7]])

PATCH_SIZE, SEARCH_RADIUS = (7, 7), 4  # pixels at the comparison resolution
NORMALIZED_MEAN = 128  # MIN_CONTRAST and the patch tolerance are in gray levels of an image with this mean
MIN_CONTRAST = 13.0
BASE_PATCH_TOLERANCE, TOLERANCE_PER_CONTRAST = 8.0, 0.35
OCCLUSION_WIDTH_FRACTION = 0.3  # width of the worst-matching vertical band, which is excluded as an occluder
MATCHED_PSEUDO_COUNT = 150  # patches; keeps a small object in a textureless scene from deciding the result
MAX_UNMATCHED_FRACTION = 0.4


class Verdict(Enum):
    SAME = auto()
    DIFFERENT = auto()
    UNSURE = auto()  # too little texture to align, or too large a viewpoint change


class Place:
    """Verifies camera frames against one `photo`."""

    def __init__(self, photo: Picture) -> None:
        self._photo = _resize_to_pixel_count(photo.image, ALIGNMENT_PIXEL_COUNT)
        self._keypoints = detect_keypoints(self._photo, focal_length=1)

    def compare(self, frame: Picture) -> Verdict:
        """Compare `frame` with the photo. Both must be upright and taken at most a few decimeters apart.

        Their sizes and fields of view may differ. Unrelated images rarely align, so most yield UNSURE:
        only SAME is evidence of a match.
        """
        image = _resize_to_pixel_count(frame.image, ALIGNMENT_PIXEL_COUNT)
        affine = _estimate_affine(self._keypoints, self._photo, image)
        aligned = None if affine is None else _align_images(self._photo, image, affine)
        if aligned is None:
            return Verdict.UNSURE
        return Verdict.DIFFERENT if _has_photometric_mismatch(*aligned) else Verdict.SAME


def _resize_to_pixel_count(image: Image, pixel_count: int) -> Image:
    height, width = image.shape[:2]
    scale = math.sqrt(pixel_count / (height * width))
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _estimate_affine(photo_keypoints: Keypoints, photo: Image, frame: Image) -> np.ndarray | None:
    """Return the affine transform from `photo` pixels to `frame` pixels, or None if the viewpoints differ."""
    frame_keypoints = detect_keypoints(frame, focal_length=1)
    rows, columns = match_mutual_nearest(
        photo_keypoints.compute_descriptors() @ frame_keypoints.compute_descriptors().T, RATIO_THRESHOLD
    )
    if len(rows) < MIN_INLIERS:
        return None
    affine, inliers = cv2.estimateAffine2D(
        photo_keypoints.image_points[rows],
        frame_keypoints.image_points[columns],
        ransacReprojThreshold=RANSAC_THRESHOLD,
    )
    if np.count_nonzero(inliers) < MIN_INLIERS:
        return None
    linear, translation = affine[:, :2], affine[:, 2]
    if not np.isfinite(affine).all() or np.linalg.cond(linear) > MAX_ANISOTROPY:
        return None
    if abs(translation[1]) > MAX_VERTICAL_SHIFT * len(frame):
        return None
    photo_center, frame_center = ((np.array(image.shape[1::-1]) - 1) / 2 for image in (photo, frame))
    return np.column_stack([linear, translation + frame_center - linear @ photo_center])


def _align_images(photo: Image, frame: Image, affine: np.ndarray) -> tuple[Image, Image, np.ndarray] | None:
    """Return `photo`, `frame` warped onto it, and their overlap mask; None if the overlap is too small."""

    def warp_image(image: np.ndarray, border_mode: int) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(image, affine, photo.shape[1::-1], flags=flags, borderMode=border_mode)
        return _resize_to_pixel_count(warped, COMPARISON_PIXEL_COUNT)

    coverage = warp_image(np.full(frame.shape[:2], 255, np.uint8), cv2.BORDER_CONSTANT)
    overlap_mask = cv2.erode(coverage, np.ones((5, 5))) == 255
    if overlap_mask.mean() < MIN_OVERLAP:
        return None
    return (
        _resize_to_pixel_count(photo, COMPARISON_PIXEL_COUNT),
        warp_image(frame, cv2.BORDER_REPLICATE),
        overlap_mask,
    )


def _has_photometric_mismatch(photo: Image, frame: Image, overlap_mask: np.ndarray) -> bool:
    """Return whether too many patches are unmatched in both directions, so that an added object passes."""
    images = [photo, frame]
    if any(np.ptp(image, axis=2).mean() < MIN_CHROMA for image in images):
        images = [
            cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB) for image in images
        ]
    # Brightening the darker image saturates it where the brighter image is saturated.
    darker, brighter = sorted(
        (image.astype(np.float32) for image in images), key=lambda image: image[overlap_mask].mean()
    )
    color_matrix = RGB_TO_OPPONENT * NORMALIZED_MEAN / (brighter[overlap_mask].mean() + BLACK_OFFSET)
    first, second = (
        cv2.GaussianBlur(cv2.transform(image, color_matrix), (0, 0), 0.8)
        for image in (brighter, _match_illumination(darker, brighter, overlap_mask))
    )
    return all(
        _compute_unmatched_fraction(*pair, overlap_mask) > MAX_UNMATCHED_FRACTION
        for pair in ((first, second), (second, first))
    )


def _match_illumination(image: np.ndarray, reference: np.ndarray, overlap_mask: np.ndarray) -> np.ndarray:
    """Fit `image` to `reference` with one gamma, a gain per channel, and a smooth local gain."""
    source, target = (
        np.log(cv2.blur(pixels, (5, 5))[overlap_mask][::5] + BLACK_OFFSET) for pixels in (image, reference)
    )
    saturation_weights = np.where(
        np.maximum(source, target) < math.log(SATURATION_LEVEL + BLACK_OFFSET), 1, 1e-6
    )
    gamma, log_gains = 1.0, np.median(target - source, axis=0)
    for _ in range(IRLS_ITERATIONS):
        residuals = (target - gamma * source - log_gains) / GLOBAL_RESIDUAL_SCALE
        weights = saturation_weights * _compute_robust_weights(residuals)[:, None]
        source_mean, target_mean = (np.average(values, 0, weights) for values in (source, target))
        source_scatter, target_scatter = (
            (weights * offsets**2).sum() + 1e-3 for offsets in (source - source_mean, target - target_mean)
        )
        gamma = np.clip(math.sqrt(target_scatter / source_scatter), *GAMMA_RANGE)
        log_gains = target_mean - gamma * source_mean
    corrected = (
        (np.exp(log_gains) * (image + BLACK_OFFSET) ** gamma - BLACK_OFFSET).clip(0, 255).astype(np.float32)
    )
    return (corrected * _estimate_local_gain(corrected, reference, overlap_mask)[..., None]).clip(0, 255)


def _estimate_local_gain(image: np.ndarray, reference: np.ndarray, overlap_mask: np.ndarray) -> np.ndarray:
    """Return a smooth gain from `image` to `reference`. Robust weights suppress dark occluders."""
    log_ratios = np.log((reference + BLACK_OFFSET) / (image + BLACK_OFFSET))
    weights = _compute_robust_weights(log_ratios / LOCAL_RESIDUAL_SCALE) * overlap_mask
    weighted_sum, weight_sum = (
        cv2.GaussianBlur(values, (0, 0), LOCAL_GAIN_SIGMA)
        for values in (weights * log_ratios.mean(axis=2), weights)
    )
    return np.exp(weighted_sum / (weight_sum + 1e-6)).clip(1 / MAX_LOCAL_GAIN, MAX_LOCAL_GAIN)


def _compute_robust_weights(residuals: np.ndarray) -> np.ndarray:
    """Return the Geman-McClure weights of (..., 3) `residuals`, which are divided by their scale."""
    return 1 / (1 + (residuals**2).sum(axis=-1)) ** 2


def _compute_unmatched_fraction(image: np.ndarray, reference: np.ndarray, overlap_mask: np.ndarray) -> float:
    height, width = overlap_mask.shape
    padded = np.pad(
        reference, [(SEARCH_RADIUS, SEARCH_RADIUS), (SEARCH_RADIUS, SEARCH_RADIUS), (0, 0)], "edge"
    )
    min_squared_errors, channel_sum = np.full(overlap_mask.shape, np.inf, np.float32), np.ones((1, 3))
    for dy, dx in np.ndindex(2 * SEARCH_RADIUS + 1, 2 * SEARCH_RADIUS + 1):
        differences = image - padded[dy : dy + height, dx : dx + width]
        min_squared_errors = np.minimum(
            min_squared_errors, cv2.blur(cv2.transform(differences**2, channel_sum), PATCH_SIZE)
        )
    contrast = np.sqrt(
        (cv2.blur(image**2, PATCH_SIZE) - cv2.blur(image, PATCH_SIZE) ** 2).sum(axis=2).clip(0)
    )
    is_textured = overlap_mask & (contrast > MIN_CONTRAST)
    is_unmatched = is_textured & (
        min_squared_errors > (BASE_PATCH_TOLERANCE + TOLERANCE_PER_CONTRAST * contrast) ** 2
    )

    def count_outside_bands(mask: np.ndarray) -> np.ndarray:
        band = np.ones(math.ceil(OCCLUSION_WIDTH_FRACTION * width))
        return mask.sum() - np.convolve(mask.sum(axis=0), band, "valid")

    return float(
        (count_outside_bands(is_unmatched) / (count_outside_bands(is_textured) + MATCHED_PSEUDO_COUNT)).min()
    )
