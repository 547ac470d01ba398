import numpy as np
import pytest

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.motion import Action, Motion, Outcome
from nav_rl_ros.core.observation import Observation, Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.mapping.mapper import Mapper, MapperSettings
from nav_rl_ros.planning.costmap import CostmapCache, CostmapSettings

FRAME, STEP = Picture(np.zeros((2, 2, 3), np.uint8)), Motion(Action.MOVE_AHEAD, 0.5)
ANGLES = np.radians(np.arange(-180, 180))


def test_costmap_avoids_collision_mapped_without_odometry():
    mapper = Mapper(0.18, MapperSettings())
    costmaps = CostmapCache(mapper, CostmapSettings())

    def get_cost_to_go():
        costmap = costmaps.get_costmap()
        return costmap.compute_cost_to_go(Pose(2.0))[costmap.grid.get_cell_indices(mapper.pose[:2])]

    mapper.update(Observation(FRAME))
    mapper.update(Observation(FRAME, last_motion=(STEP, Outcome.DONE)))
    unobstructed_cost = get_cost_to_go()
    mapper.update(Observation(FRAME, last_motion=(STEP, Outcome.BLOCKED)))
    assert mapper.pose.x == pytest.approx(0.5)
    assert get_cost_to_go() > unobstructed_cost + 0.15


def test_mapper_ignores_odometry_reset():
    mapper = Mapper(0.18, MapperSettings())
    mapper.update(Observation(FRAME, Pose(5000.0, -3000.0)))
    mapper.update(Observation(FRAME, Pose(), last_motion=(STEP, Outcome.DONE)))
    assert mapper.pose == Pose(0.5)


def test_mapper_forgets_blocking_obstacle_that_scan_showed():
    mapper, walls = Mapper(0.18, MapperSettings(update_distance=0)), np.full(360, 2.0)
    person = Scan(ANGLES, np.where(np.abs(ANGLES) < 0.2, 0.5, walls))
    mapper.update(Observation(FRAME, Pose(), person, (STEP, Outcome.BLOCKED)))
    assert mapper.grid_mapper.get_optimistic_grid().get_clearance(np.array([0.5, 0])) < 0.1
    for _ in range(40):
        mapper.update(Observation(FRAME, Pose(), Scan(ANGLES, walls)))
    assert mapper.grid_mapper.get_optimistic_grid().get_clearance(np.array([0.5, 0])) > 1
