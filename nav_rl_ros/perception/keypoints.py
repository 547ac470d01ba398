"""Illumination-robust local features: upright SIFT after local contrast normalization."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from nav_rl_ros.core.camera import Image

MAX_PIXEL_COUNT = 320 * 240  # larger images are downscaled before detection
MAX_KEYPOINTS = 500
SIZE_EXPONENT = 0.5  # ranks larger blobs higher, because the smallest are often noise
CONTRAST_THRESHOLD = 0.012
EDGE_THRESHOLD = 25
CONTRAST_SIGMA = 12.0  # pixels
NOISE_FLOOR = 12.0  # gray levels; limits the gain in low-contrast regions
DESCRIPTOR_SIZE = 128
MIN_MATCH_SIMILARITY = 0.8  # cosine similarity of two descriptors


class Keypoints(NamedTuple):
    """The keypoints of one image, in descending order of score."""

    image_points: np.ndarray  # (N, 2)
    stds: np.ndarray  # (N,): standard deviation of each image point
    histograms: np.ndarray  # (N, DESCRIPTOR_SIZE); uint8, because a large survey has millions in memory

    def compute_descriptors(self) -> np.ndarray:
        """Return unit-length RootSIFT descriptors, to be compared by dot product."""
        return l2_normalize(np.sqrt(self.histograms, dtype=np.float32))


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def _normalize_contrast(gray: np.ndarray) -> np.ndarray:
    def compute_local_mean(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (0, 0), CONTRAST_SIGMA)

    high_pass = gray - compute_local_mean(gray)
    normalized = high_pass / (np.sqrt(compute_local_mean(high_pass**2)) + NOISE_FLOOR)
    return (128 + 56 * normalized).clip(0, 255).astype(np.uint8)


def detect_keypoints(image: Image, focal_length: float) -> Keypoints:
    height, width = image.shape[:2]
    scale = min(math.sqrt(MAX_PIXEL_COUNT / (height * width)), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    gray = cv2.resize(gray, size, interpolation=cv2.INTER_AREA)
    gray = _normalize_contrast(gray.astype(np.float32))
    sift = cv2.SIFT.create(0, 3, CONTRAST_THRESHOLD, EDGE_THRESHOLD, enable_precise_upscale=True)
    # SIFT returns one keypoint per orientation. The camera is upright, so keep one per position.
    unique_points = {point.pt: point for point in sift.detect(gray, None)}.values()
    selected = sorted(unique_points, key=lambda point: -point.response * point.size**SIZE_EXPONENT)
    selected = selected[:MAX_KEYPOINTS]
    if not selected:
        return Keypoints(np.empty((0, 2)), np.empty(0), np.empty((0, DESCRIPTOR_SIZE), np.uint8))
    for point in selected:
        point.angle = 0
    points, histograms = sift.compute(gray, selected)
    pixel_offsets = np.array([point.pt for point in points]) - (np.array(size) - 1) / 2
    pixel_stds = 0.5 + 0.08 * np.array([point.size for point in points])
    focal_length *= scale
    return Keypoints(pixel_offsets / focal_length, pixel_stds / focal_length, histograms.astype(np.uint8))


def match_mutual_nearest(similarity: np.ndarray, ratio_threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the mutual nearest neighbors whose row passes Lowe's ratio test."""
    if not similarity.size:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    rows, columns = np.arange(len(similarity)), similarity.argmax(axis=1)
    best, remaining = similarity[rows, columns], similarity.copy()
    remaining[rows, columns] = -1
    passes_ratio_test = 1 - best < ratio_threshold**2 * (1 - remaining.max(axis=1))
    is_match = (best > MIN_MATCH_SIMILARITY) & passes_ratio_test & (best >= similarity.max(axis=0)[columns])
    return rows[is_match], columns[is_match]
