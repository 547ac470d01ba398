import numpy as np

from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.mapping.occupancy import OccupancyGridMapper

ANGLES = np.radians(np.arange(-180, 180))


def test_grid_mapper_clears_dynamic_obstacle():
    mapper, wall_ranges = OccupancyGridMapper(Pose()), np.full(360, 2.0)
    mapper.add_swept_footprint(Pose(), Pose(), RobotSettings().radius)
    mapper.add_scan(Scan(ANGLES, np.where(np.abs(ANGLES) < 0.2, 1.0, wall_ranges)), Pose())
    assert mapper.get_occupancy_grid().get_clearance(np.array([1, 0])) == 0
    for _ in range(10):
        mapper.add_scan(Scan(ANGLES, wall_ranges), Pose())
    assert mapper.get_occupancy_grid().get_clearance(np.array([1, 0])) > 0.9
