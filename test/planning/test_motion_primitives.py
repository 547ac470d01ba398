import math

import numpy as np
import pytest

from nav_rl_ros.core.pose import Pose
from nav_rl_ros.planning.motion_primitives import HEADINGS, MOTIONS, TURN_COUNTS, compute_rotation_logits


def count_rotations(target_yaw, tolerance_deg, actuation_scale=1.0):
    pose = Pose()
    for count in range(10):
        if pose.angle_to(Pose(yaw=target_yaw)) < math.radians(tolerance_deg):
            return count
        motion = MOTIONS[compute_rotation_logits(target_yaw - pose.yaw).argmax()]
        pose = pose.after(motion._replace(amount=motion.amount * actuation_scale))
    return math.inf


def test_every_heading_is_reached_in_its_planned_rotation_count():
    assert [count_rotations(float(heading), 1) for heading in HEADINGS] == TURN_COUNTS.tolist()
    assert TURN_COUNTS.max() <= 4


@pytest.mark.parametrize("actuation_scale", [0.9, 1.1])
def test_rotation_converges_despite_actuation_error(actuation_scale):
    assert max(count_rotations(yaw, 4, actuation_scale) for yaw in np.linspace(-3.1, 3.1, 63)) <= 6
