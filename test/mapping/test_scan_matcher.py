import math

import numpy as np
import pytest
from scipy import ndimage

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.mapping.scan_matcher import ScanMatcher
from sim_bridge.hardware.base import open_base


def make_matcher(grid):
    return ScanMatcher(grid, grid.blocked & ndimage.binary_dilation(~grid.blocked))


@pytest.fixture(scope="module")
def base():
    return open_base("bedroom", Camera(64, 48, 60, 1.0), 0)


def sample_scans(base, scan_count):
    rng = np.random.default_rng(0)
    for position in rng.choice(
        base.occupancy_grid.get_cell_centers(base.occupancy_grid.clearances > 0.25), scan_count
    ):
        base.set_pose(Pose(*position, rng.uniform(-3, 3)))
        yield base.pose, base.get_scan().points()


def is_near(actual, expected):
    return actual.distance_to(expected) < 0.03 and actual.angle_to(expected) < math.radians(1)


def test_refine_pose_corrects_initial_pose_error(base):
    matcher = make_matcher(base.occupancy_grid)
    for pose, points in sample_scans(base, 10):
        estimate, fitness = matcher.refine_pose(points, pose.compose(Pose(0.2, -0.15, math.radians(8))))
        assert is_near(estimate, pose)
        assert fitness > 0.8


def test_refine_pose_ignores_unmapped_obstacle(base):
    matcher = make_matcher(base.occupancy_grid)
    for pose, points in sample_scans(base, 5):
        points[:70] *= 0.25 / np.hypot(*points[:70].T)[:, None]  # an unmapped obstacle next to the robot
        assert is_near(matcher.refine_pose(points, pose.compose(Pose(0.1, 0.1, 0.05)))[0], pose)


def test_find_candidate_poses_localizes_globally(base):
    matcher = make_matcher(base.occupancy_grid)
    for pose, points in sample_scans(base, 5):
        assert is_near(matcher.find_candidate_poses(points, 3)[0][0], pose)


def make_rectangular_grid(length, width):
    blocked = np.ones((round(length / 0.025) + 11, round(width / 0.025) + 11), bool)
    blocked[6:-6, 6:-6] = False
    return OccupancyGrid(blocked, (-length / 2 - 0.125, -width / 2 - 0.125), 0.025)


def get_wall_points(grid, pose):
    walls = grid.get_cell_centers(grid.blocked & ndimage.binary_dilation(~grid.blocked))
    return Pose().relative_to(pose).transform(walls[np.argsort(np.arctan2(*walls.T))])


def test_find_candidate_poses_returns_both_poses_in_symmetric_room():
    grid, pose = make_rectangular_grid(4, 3), Pose(1, 0.5, 0.3)
    candidates = [pose for pose, _ in make_matcher(grid).find_candidate_poses(get_wall_points(grid, pose), 2)]
    for expected in pose, Pose(yaw=math.pi).compose(pose):
        assert any(is_near(candidate, expected) for candidate in candidates)


def test_refine_pose_keeps_prior_along_corridor():
    grid = make_rectangular_grid(20, 2)
    points = get_wall_points(grid, Pose())
    estimate, _ = make_matcher(grid).refine_pose(points[np.abs(points[:, 0]) < 3], Pose(0.5, 0.1, 0.05))
    assert is_near(estimate, Pose(0.5))


def test_matcher_returns_no_match_for_few_points_or_empty_map():
    grid, initial_pose = make_rectangular_grid(4, 3), Pose(1, 1, 1)
    points, empty_matcher = get_wall_points(grid, Pose()), ScanMatcher(grid, np.zeros_like(grid.blocked))
    assert (
        make_matcher(grid).refine_pose(points[:5], initial_pose)
        == empty_matcher.refine_pose(points, initial_pose)
        == (initial_pose, 0)
    )
    assert (
        make_matcher(grid).find_candidate_poses(points[:0], 3)
        == empty_matcher.find_candidate_poses(points, 3)
        == []
    )
