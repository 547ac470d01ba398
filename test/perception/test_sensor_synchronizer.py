import math

import numpy as np
import pytest

from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.perception.sensor_synchronizer import SensorSynchronizer


def make_rotating_synchronizer(duration=2.0):
    synchronizer = SensorSynchronizer()
    for time in np.arange(0, duration + 0.01, 0.1):
        synchronizer.add_odometry(100 + time, Pose(yaw=time))
    return synchronizer


def test_synchronizer_deskews_scan_to_frame_time():
    synchronizer = make_rotating_synchronizer()
    synchronizer.add_scan(101.0, 0.1, Scan(np.zeros(2), np.ones(2)))
    x, y = synchronizer.get_deskewed_scan(101.25).points().T
    assert np.arctan2(y, x) == pytest.approx([-0.25, -0.15])
    assert synchronizer.get_deskewed_scan(101.5) is None


def test_synchronizer_accepts_stamp_from_other_clock_only_when_stationary():
    synchronizer = make_rotating_synchronizer()
    assert synchronizer.estimate_capture_time(101.8, 102) == 101.8
    assert synchronizer.estimate_capture_time(5.0, 102) is None
    for time in 102.25, 102.5, 102.75:
        synchronizer.add_odometry(time, Pose(yaw=2))
    assert synchronizer.estimate_capture_time(5.0, 102.75) == 102.75


def test_synchronizer_ignores_odometry_reset_and_nan():
    synchronizer = SensorSynchronizer()
    for time, x in (1.0, 5), (1.1, math.nan), (1.2, 0), (1.3, 0.02):
        synchronizer.add_odometry(time, Pose(x))
    assert synchronizer.interpolate_odometry(1.3) == pytest.approx(Pose(5.02))


def test_synchronizer_recovers_after_backward_clock_jump():
    synchronizer = make_rotating_synchronizer()
    for step in range(10):
        synchronizer.add_odometry(50 + step / 10, Pose(yaw=2 + step / 10))
    synchronizer.add_scan(50.5, 0.0, Scan(np.zeros(1), np.ones(1)))
    capture_time = synchronizer.estimate_capture_time(50.5, synchronizer.latest_time)
    assert synchronizer.interpolate_odometry(capture_time).yaw == pytest.approx(2.5)
    assert synchronizer.get_deskewed_scan(capture_time).points()[0] == pytest.approx([1, 0])


@pytest.mark.parametrize("clock_jump", [-50, 86_400])
def test_synchronizer_excludes_clock_jump_from_elapsed_time(clock_jump):
    synchronizer = SensorSynchronizer()
    for step in range(200):
        synchronizer.add_odometry(100 + step / 10 + clock_jump * (step >= 100), Pose())
    assert synchronizer.elapsed_time == pytest.approx(20, abs=1)


def test_synchronizer_extrapolates_delayed_slam_pose_by_odometry():
    synchronizer = make_rotating_synchronizer()
    assert synchronizer.transform_to_slam_frame(Pose()) is None
    synchronizer.add_slam_pose(101.0, Pose(3, 4, 0))
    synchronizer.add_odometry(102.1, Pose(yaw=2.1))
    assert synchronizer.transform_to_slam_frame(Pose(yaw=2.1)) == pytest.approx(Pose(3, 4, 1.1))
