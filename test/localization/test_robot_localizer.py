"""Localization in a rectangular room, whose scan fits two poses. The visual map is a test double."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.observation import Observation, Scan
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.status import NavigationFailure
from nav_rl_ros.localization.robot_localizer import MultiHypothesisLocalizer, RobotLocalizerSettings
from nav_rl_ros.mapping.scan_matcher import ScanMatcher

FRAME, START = Picture(np.zeros((2, 2, 3), np.uint8)), Pose(1.0, 0.8, 0.5)
ROOM_SIZE, ANGLES = np.array([4.0, 3.0]), np.radians(np.arange(-179.5, 180))


class FakeVisualMap:
    """Recognizes `true_pose`, or nothing if that is None."""

    def __init__(self, true_pose):
        self.true_pose = true_pose

    def locate(self, picture):
        return self.true_pose and SimpleNamespace(pose=self.true_pose)

    def agreement(self, picture, poses):
        if self.true_pose is None:
            return np.full(len(poses), RobotLocalizerSettings().min_visual_agreement)
        return np.array([0.55 if pose.distance_to(self.true_pose) < 0.2 else 0.1 for pose in poses])


def make_localizer(visual_map):
    walls = np.pad(np.zeros((159, 119), bool), 1, constant_values=True)
    grid = OccupancyGrid(np.pad(walls, 8, constant_values=True), (-0.2, -0.2), 0.025)
    return MultiHypothesisLocalizer(visual_map, ScanMatcher(grid, np.pad(walls, 8)), RobotLocalizerSettings())


def observe(pose, odometry=None):
    directions = np.stack([np.cos(pose.yaw + ANGLES), np.sin(pose.yaw + ANGLES)], axis=1)
    ranges = (((directions > 0) * ROOM_SIZE - pose[:2]) / directions).min(axis=1)
    return Observation(FRAME, odometry or Pose(), Scan(ANGLES, ranges))


def test_localizer_does_not_converge_on_symmetric_scan_alone():
    localizer = make_localizer(FakeVisualMap(None))
    assert [localizer.update(observe(START)) for _ in range(5)] == [None] * 5


@pytest.mark.parametrize("pose", [START, Pose(3.0, 2.2, 0.5 - math.pi)])
def test_localizer_resolves_symmetry_by_vision(pose):
    assert make_localizer(FakeVisualMap(pose)).update(observe(pose)) == pytest.approx(pose, abs=0.02)


def test_localizer_corrects_odometry_by_scan():
    localizer = make_localizer(FakeVisualMap(START))
    localizer.update(observe(START))
    end = START.compose(Pose(0.5))
    assert localizer.update(observe(end, Pose(0.65, 0.05, 0.05))) == pytest.approx(end, abs=0.02)


def test_localizer_without_scan_needs_three_consistent_estimates():
    localizer = make_localizer(FakeVisualMap(START))
    poses = [localizer.update(Observation(FRAME, Pose())) for _ in range(3)]
    assert poses == [None, None, pytest.approx(START)]


def test_localizer_resets_after_long_dead_reckoning():
    localizer = make_localizer(visual_map := FakeVisualMap(START))
    for _ in range(3):
        localizer.update(Observation(FRAME, Pose()))
    visual_map.true_pose = None
    assert localizer.update(Observation(FRAME, Pose(2.5))) == pytest.approx(START.compose(Pose(2.5)))
    assert localizer.update(Observation(FRAME, Pose(3.5))) is None


def test_failed_verification_restarts_localization():
    localizer = make_localizer(visual_map := FakeVisualMap(START))
    localizer.update(observe(START))
    assert localizer.verify_pose(FRAME)
    visual_map.true_pose = moved = Pose(3.0, 2.2, 0.5 - math.pi)
    assert not localizer.verify_pose(FRAME)
    assert localizer.update(observe(moved)) == pytest.approx(moved, abs=0.02)


def test_localizer_requires_odometry():
    with pytest.raises(NavigationFailure, match="odometry"):
        make_localizer(FakeVisualMap(START)).update(Observation(FRAME))
