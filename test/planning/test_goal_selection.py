"""Goal selection, next-best-view selection and path following in a circular room of radius 3 m."""

import math

import numpy as np
import pytest

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.motion import Action, Motion
from nav_rl_ros.core.observation import Observation, Scan
from nav_rl_ros.core.pose import Pose, wrap_angle
from nav_rl_ros.localization.goal_belief import GoalBeliefSettings, GoalPoseBelief
from nav_rl_ros.mapping.mapper import Mapper, MapperSettings
from nav_rl_ros.planning.costmap import Costmap, CostmapSettings
from nav_rl_ros.planning.goal_selection import GoalSelector, GoalSelectorSettings
from nav_rl_ros.planning.local_planner import LocalPlanner, LocalPlannerSettings
from nav_rl_ros.planning.motion_primitives import MOTIONS
from nav_rl_ros.planning.next_best_view import NextBestView, NextBestViewSettings

ANGLES = np.radians(np.arange(-180, 180, 0.5))
WALL = Scan(ANGLES, np.full(len(ANGLES), 3.0))


@pytest.fixture(scope="module")
def costmap():
    mapper = Mapper(0.18, MapperSettings())
    mapper.update(Observation(Picture(np.zeros((2, 2, 3), np.uint8)), Pose(), WALL))
    return Costmap(mapper, CostmapSettings())


def make_selector(costmap, *estimates):
    belief = GoalPoseBelief(GoalBeliefSettings())
    for pose in estimates:
        belief.add_pose_estimate(pose)
    return GoalSelector(costmap, Pose(), belief, GoalSelectorSettings())


def test_selector_recovers_goal_between_belief_cells(costmap):
    goal = Pose(1.07, -0.93, math.radians(34))
    selector = make_selector(costmap, goal)
    assert selector.select_goal(None) == pytest.approx(goal, abs=0.03)
    assert not selector.is_searching
    assert selector.get_probability_near(goal) > 0.5 > 100 * selector.get_probability_near(Pose())


def test_selector_prefers_nearer_of_two_equal_peaks(costmap):
    selector = make_selector(costmap, Pose(2.4), Pose(-0.6))
    assert selector.select_goal(None) == pytest.approx(Pose(-0.6), abs=0.05)


@pytest.mark.parametrize("current_goal", [Pose(2.0), Pose(-1.6)])
def test_selector_keeps_current_goal_among_similar_peaks(costmap, current_goal):
    selector = make_selector(costmap, Pose(2.0), Pose(-1.6))
    assert selector.select_goal(current_goal) == pytest.approx(current_goal, abs=0.05)


def test_selector_ignores_peak_behind_wall(costmap):
    selector = make_selector(costmap, Pose(3.8))
    assert selector.is_searching
    assert selector.log_odds == pytest.approx(0, abs=0.01)
    assert selector.select_goal(None).distance_to(Pose()) < 2.8


@pytest.mark.parametrize("camera_yaw", [0, math.pi / 2])
def test_next_best_view_points_camera_at_unobserved_scene(camera_yaw):
    views, samples = NextBestView(camera_yaw, NextBestViewSettings()), np.array([[0, 0.5, math.pi / 2]])
    heading = views.select_heading(samples, Pose(), np.zeros((1, 3)), is_searching=True)
    assert wrap_angle(heading) == pytest.approx(math.pi / 2)
    assert views.select_heading(samples, Pose(), np.array([[0, 0, heading]]), is_searching=True) is None


@pytest.mark.parametrize(
    ("goal", "expected_motion"),
    [(Pose(2.0), Motion(Action.MOVE_AHEAD, 0.5)), (Pose(0, -2.0), Motion(Action.ROTATE_RIGHT, math.pi / 2))],
)
def test_local_planner_follows_shortest_path(costmap, goal, expected_motion):
    logits, cost_to_go = LocalPlanner(costmap, Pose(), WALL, LocalPlannerSettings()).score_motions(goal)
    assert MOTIONS[logits.argmax()] == expected_motion
    assert cost_to_go == pytest.approx(2.0, abs=0.1)


def test_local_planner_masks_steps_into_unmapped_scan_point(costmap):
    scan = Scan(ANGLES, np.where(np.abs(ANGLES) < 0.02, 0.4, WALL.ranges))
    mask = LocalPlanner(costmap, Pose(), scan, LocalPlannerSettings()).compute_action_mask()
    assert mask[0].tolist() == [True, False, False]
    assert mask[len(mask) // 2].all()
