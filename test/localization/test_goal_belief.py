import math

import numpy as np
import pytest

from nav_rl_ros.core.pose import Pose
from nav_rl_ros.localization.goal_belief import YAW_BINS, GoalBeliefSettings, GoalPoseBelief
from nav_rl_ros.networks.pose_likelihood import PoseLikelihood

SETTINGS = GoalBeliefSettings()
SUPPORT = np.mgrid[-4:4.01:0.2, -4:4.01:0.2].reshape(2, -1).T


def make_likelihood(relative_pose=None, negative_weight=0.0):
    """A narrow peak at `relative_pose`, and negative evidence of nearly constant weight."""
    factors = np.zeros((1, 7, 3, 4), np.float32)
    factors[0, :4] = 3 * np.column_stack([np.eye(3), -np.array((relative_pose or Pose())[:3])])
    peaks = np.array([[6 if relative_pose else -30, -30, -30, -30]], np.float32)
    negative_weights = np.array([[negative_weight, 0, 0]], np.float32)
    return PoseLikelihood(np.zeros((1, 1), np.float32), peaks, negative_weights, factors)


def make_belief(support=SUPPORT):
    belief = GoalPoseBelief(SETTINGS)
    belief.set_support(support)
    return belief


def get_mode(belief):
    position_index, yaw_index = np.unravel_index(belief.log_odds.argmax(), belief.log_odds.shape)
    return (*belief.positions[position_index], YAW_BINS[yaw_index])


def get_log_odds(belief, x, y):
    return belief.log_odds[np.linalg.norm(belief.positions - (x, y), axis=1).argmin()].max()


def test_measurement_is_transformed_into_map_frame():
    belief = make_belief()
    belief.add_measurement(make_likelihood(Pose(2, 0, math.pi / 6)), Pose(1, -1, math.pi / 2))
    assert get_mode(belief) == pytest.approx((1, 1, 2 * math.pi / 3), abs=1e-5)
    assert belief.log_odds.max() == pytest.approx(6 * SETTINGS.measurement_weight, abs=0.01)


def test_repeated_viewpoint_counts_less_than_new_one():
    repeated, independent = make_belief(), make_belief()
    for belief in (repeated, independent):
        belief.add_measurement(make_likelihood(Pose(1)), Pose())
    single = repeated.log_odds.max()
    repeated.add_measurement(make_likelihood(Pose(1)), Pose())
    independent.add_measurement(make_likelihood(Pose(4)), Pose(-3))
    assert repeated.log_odds.max() == pytest.approx(single * (1 + SETTINGS.repeated_viewpoint_weight))
    assert independent.log_odds.max() == pytest.approx(2 * single, rel=1e-3)


def test_verification_weight_applies_once_per_position():
    belief, likelihood = make_belief(), make_likelihood(Pose())
    belief.add_measurement(likelihood, Pose(), is_verification=True)
    first = belief.log_odds.max()
    belief.add_measurement(likelihood, Pose(), is_verification=True)
    assert first == pytest.approx(6 * SETTINGS.verification_weight, abs=0.01)
    assert belief.log_odds.max() - first < first / 5


def test_negative_evidence_applies_only_near_robot():
    belief = make_belief()
    belief.add_measurement(make_likelihood(negative_weight=3.0), Pose())
    assert get_log_odds(belief, 0.4, 0) == pytest.approx(-3 * SETTINGS.measurement_weight, abs=0.01)
    assert get_log_odds(belief, 4, 0) == pytest.approx(0, abs=0.01)


def test_new_cells_receive_earlier_evidence():
    growing, complete = make_belief(SUPPORT[SUPPORT[:, 0] < 0]), make_belief()
    for belief in (growing, complete):
        belief.add_measurement(make_likelihood(Pose(2, 1)), Pose())
        belief.add_pose_estimate(Pose(3, -3, math.pi / 2))
    growing.set_support(SUPPORT)
    assert get_mode(growing) == pytest.approx((3, -3, math.pi / 2), abs=1e-5)
    assert get_log_odds(growing, 2, 1) == pytest.approx(get_log_odds(complete, 2, 1))
    assert get_log_odds(growing, 2, 1) > 4


def test_penalty_lowers_only_rejected_pose():
    belief = make_belief()
    belief.add_measurement(make_likelihood(Pose(1)), Pose(), is_verification=True)
    before = belief.log_odds.copy()
    belief.penalize_pose(Pose(1))
    penalties = before - belief.log_odds
    expected = SETTINGS.rejection_log_odds + SETTINGS.rejection_decay_fraction * before.max()
    assert penalties.flat[before.argmax()] == pytest.approx(expected)
    assert penalties[np.linalg.norm(belief.positions - (1, 0), axis=1) > 0.7].max() < 0.01
    assert penalties[:, np.abs(YAW_BINS) > 0.5].max() < 0.01
