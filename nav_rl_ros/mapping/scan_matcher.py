"""Scan-to-map matching: correlative search, then point-to-line ICP.

Points are complex numbers internally, so a rotation is one multiplication.
"""

import cmath
import math
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose, wrap_angle

MIN_POINT_COUNT = 12  # fewer points do not constrain a pose
FITNESS_SIGMA = 0.05  # metres from the map at which a point begins to count as an outlier
NORMAL_ESTIMATION_RADIUS = 0.075  # metres
# The coarse stage scores a subsampled scan at each translation and rotation, on a likelihood field with
# this sigma in metres.
COARSE_POINT_COUNT, COARSE_SIGMA = 60, 0.12
COARSE_TRANSLATIONS = np.add.outer(np.arange(-3, 4), 1j * np.arange(-3, 4)).ravel() * 0.1
COARSE_ROTATIONS = np.radians(np.arange(-12, 13, 4))
# The robust kernel's scale in metres, for each Gauss-Newton iteration. Larger residuals are down-weighted.
ROBUST_KERNEL_SCALES = (0.12, 0.08, 0.05, 0.035, 0.025, 0.025)
# Holds the initial pose along a direction that the scan does not constrain, as in a corridor. One point has
# weight 1.
PRIOR_WEIGHT = 0.5
GLOBAL_SEARCH_SPACING, GLOBAL_SEARCH_TOP_K = 0.15, 600  # metres; poses
GLOBAL_SEARCH_YAWS = np.radians(np.arange(0, 360, 6))
NMS_DISTANCE, NMS_ANGLE = 0.3, math.radians(15)


def to_complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


def estimate_normals(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a line to the neighbourhood of each of `points` (N, 2).

    Return each point's projection onto its line and the line's unit normal, both complex of shape (N,).
    Where the neighbourhood is not linear, as at a corner or a chair leg, the normal is 0.
    """
    positions = to_complex(points)
    distances, indices = KDTree(points).query(points, k=12, distance_upper_bound=NORMAL_ESTIMATION_RADIUS)
    weights = np.isfinite(distances) / np.isfinite(distances).sum(axis=1, keepdims=True)
    neighbors = positions[indices.clip(max=len(positions) - 1)]
    centroids = (neighbors * weights).sum(axis=1)
    offsets = neighbors - centroids[:, None]
    # Squaring doubles the angle, so opposite offsets add instead of cancelling.
    anisotropy, variance = (offsets**2 * weights).sum(axis=1), (np.abs(offsets) ** 2 * weights).sum(axis=1)
    is_linear = np.abs(anisotropy) > variance / 2
    normals = np.where(is_linear, 1j * np.exp(0.5j * np.angle(anisotropy)), 0)
    return positions - normals * ((positions - centroids) * normals.conj()).real, normals


class ScanMatcher:
    """Matches scans against the cells of `grid` in `hit_mask`, which are those that return the beam.

    `hit_positions` (N, 2) optionally gives their sub-cell positions; the default is the cell centres.
    """

    def __init__(
        self, grid: OccupancyGrid, hit_mask: np.ndarray, hit_positions: np.ndarray | None = None
    ) -> None:
        self._grid = grid
        self._is_empty = not hit_mask.any()
        if self._is_empty:
            return
        self._map_points, self._normals = estimate_normals(
            grid.get_cell_centers(hit_mask) if hit_positions is None else hit_positions
        )
        point_indices = np.zeros(hit_mask.shape, dtype=np.int32)
        point_indices[hit_mask] = np.arange(len(self._map_points))
        cell_distances, nearest_cells = ndimage.distance_transform_edt(~hit_mask, return_indices=True)
        self._nearest_point_by_cell = point_indices[tuple(nearest_cells)].ravel()
        self._distance_field = (cell_distances * grid.resolution).astype(np.float32)
        self._likelihood_field = _compute_gaussian_scores(self._distance_field, COARSE_SIGMA)
        # Points outside the grid are clamped to its border, which must therefore score 0.
        self._likelihood_field[[0, -1]] = self._likelihood_field[:, [0, -1]] = 0

    def refine_pose(self, points: np.ndarray, initial_pose: Pose) -> tuple[Pose, float]:
        """Return the best pose within about 0.3 m and 10 degrees of `initial_pose`, and its fitness.

        `points` (N, 2) is the scan in the robot frame. The fitness is the soft fraction of inliers.
        """
        if self._is_empty or len(points) < MIN_POINT_COUNT:
            return initial_pose, 0.0
        scan = to_complex(points)
        translation, yaw = self._match_coarse(
            _subsample_scan(scan), complex(initial_pose.x, initial_pose.y), initial_pose.yaw
        )
        for kernel_scale in ROBUST_KERNEL_SCALES:
            rotated = scan * cmath.exp(1j * yaw)
            matches = self._nearest_point_by_cell[self._get_flat_indices(rotated + translation)]
            offsets, normals = rotated + translation - self._map_points[matches], self._normals[matches]
            distances = np.abs(offsets)
            normals = np.where(normals == 0, offsets / (distances + 1e-9), normals)
            weights = 1 / (1 + (distances / (2 * kernel_scale)) ** 2) ** 2
            jacobian = np.array([normals.real, normals.imag, (rotated.conj() * normals).imag])
            prior_residual = np.array(
                [translation.real - initial_pose.x, translation.imag - initial_pose.y, yaw - initial_pose.yaw]
            )
            weighted_jacobian = jacobian * weights
            step = np.linalg.solve(
                weighted_jacobian @ jacobian.T + PRIOR_WEIGHT * np.eye(3),
                -weighted_jacobian @ (offsets * normals.conj()).real - PRIOR_WEIGHT * prior_residual,
            )
            translation, yaw = translation + complex(step[0], step[1]), yaw + float(step[2])
        transformed = scan * cmath.exp(1j * yaw) + translation
        matches = self._nearest_point_by_cell[self._get_flat_indices(transformed)]
        distances = np.abs(transformed - self._map_points[matches])
        pose = Pose(translation.real, translation.imag, wrap_angle(yaw), initial_pose.pitch)
        return pose, float(_compute_gaussian_scores(distances, FITNESS_SIGMA).mean())

    def find_candidate_poses(self, points: np.ndarray, max_count: int) -> list[tuple[Pose, float]]:
        """Search all free space, and return up to `max_count` distinct (pose, fitness) pairs, best first."""
        if self._is_empty or len(points) < MIN_POINT_COUNT:
            return []
        coarse_matches = _suppress_non_maxima(
            self._search_globally(_subsample_scan(to_complex(points))), 2 * max_count + 24
        )
        matches = [self.refine_pose(points, pose) for pose, _ in coarse_matches]
        free_matches = [match for match in matches if self._grid.get_clearance(np.array(match[0][:2])) > 0]
        return _suppress_non_maxima(sorted(free_matches, key=lambda match: -match[1]), max_count)

    def _get_flat_indices(self, positions: np.ndarray) -> np.ndarray:
        """Return the flat cell index of each of the complex `positions`, clamped to the grid."""
        row_count, column_count = self._likelihood_field.shape
        cells = (positions - complex(*self._grid.origin)) / self._grid.resolution + (0.5 + 0.5j)
        rows = np.minimum(np.maximum(cells.real, 0), row_count - 1).astype(np.intp)
        return rows * column_count + np.minimum(np.maximum(cells.imag, 0), column_count - 1).astype(np.intp)

    def _match_coarse(self, scan: np.ndarray, translation: complex, yaw: float) -> tuple[complex, float]:
        transformed = np.exp(1j * (yaw + COARSE_ROTATIONS))[:, None] * scan + translation
        cells = self._get_flat_indices(transformed[:, None] + COARSE_TRANSLATIONS[:, None])
        scores = self._likelihood_field.take(cells).mean(axis=2)
        # Break ties in favour of the initial pose.
        scores -= 0.1 * (np.abs(COARSE_TRANSLATIONS) + np.abs(COARSE_ROTATIONS)[:, None])
        rotation_index, translation_index = np.unravel_index(scores.argmax(), scores.shape)
        return (
            translation + complex(COARSE_TRANSLATIONS[translation_index]),
            yaw + float(COARSE_ROTATIONS[rotation_index]),
        )

    @cached_property
    def _search_positions(self) -> np.ndarray:
        stride = max(1, round(GLOBAL_SEARCH_SPACING / self._grid.resolution))
        mask = np.zeros_like(self._grid.blocked)
        mask[::stride, ::stride] = self._grid.clearances[::stride, ::stride] > GLOBAL_SEARCH_SPACING / 2
        return to_complex(self._grid.get_cell_centers(mask))

    def _search_globally(self, scan: np.ndarray) -> list[tuple[Pose, float]]:
        """Return the GLOBAL_SEARCH_TOP_K best (pose, score) pairs of a coarse grid over the free space."""
        rotated_scans = np.exp(1j * GLOBAL_SEARCH_YAWS)[:, None] * scan
        positions = self._search_positions
        scores = np.array(
            [
                self._likelihood_field.take(self._get_flat_indices(positions[:, None] + rotated)).mean(axis=1)
                for rotated in rotated_scans
            ]
        )
        yaw_indices, position_indices = np.unravel_index(
            np.argsort(-scores, axis=None)[:GLOBAL_SEARCH_TOP_K], scores.shape
        )
        matches = zip(
            positions[position_indices].tolist(),
            GLOBAL_SEARCH_YAWS[yaw_indices],
            scores[yaw_indices, position_indices],
            strict=True,
        )
        return [
            (Pose(position.real, position.imag, float(yaw)), float(score)) for position, yaw, score in matches
        ]


def _compute_gaussian_scores(distances: np.ndarray, sigma: float) -> np.ndarray:
    return np.exp(-0.5 * np.minimum(distances / sigma, 6) ** 2)


def _subsample_scan(scan: np.ndarray) -> np.ndarray:
    """Sample uniformly by arc length, since a nearby wall returns most rays but adds few constraints."""
    arc_lengths = np.cumsum(np.minimum(np.abs(np.diff(scan, prepend=scan[0])), 0.1))
    return scan[np.searchsorted(arc_lengths, np.linspace(0, arc_lengths[-1], COARSE_POINT_COUNT))]


def _suppress_non_maxima(matches: list[tuple[Pose, float]], max_count: int) -> list[tuple[Pose, float]]:
    """Return up to `max_count` mutually distinct entries of `matches`, which must be sorted best first."""
    selected: list[tuple[Pose, float]] = []
    for pose, score in matches:
        if len(selected) == max_count:
            break
        if all(
            pose.distance_to(other) > NMS_DISTANCE or pose.angle_to(other) > NMS_ANGLE
            for other, _ in selected
        ):
            selected.append((pose, score))
    return selected
