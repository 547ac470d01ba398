"""Timing-dependent CommandArbiter behaviour. nodes/test_base_driver.py covers the rest."""

import numpy as np
import pytest

from nav_rl_ros.control.base_controller import CONTROL_PERIOD, ZERO_VELOCITY, Velocity
from nav_rl_ros.control.command_arbiter import STOP_REPEAT_COUNT, CommandArbiter
from nav_rl_ros.control.commands import Command
from nav_rl_ros.core.motion import Action, Outcome
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings

CONTACT_SCAN = Scan(np.zeros(1), np.full(1, 0.1))


class FakeBase:
    """A BaseInterface with ideal kinematics. It has no scanner unless `scan` is set."""

    def __init__(self):
        self.odometry, self.scan, self.now = Pose(), None, 0.0
        self.sent_velocities, self.results = [], []
        self.arbiter = CommandArbiter(RobotSettings(), self)

    def get_fault(self):
        return ""

    def get_base_time(self):
        return self.now

    def send_velocity(self, velocity):
        self.sent_velocities.append(velocity)
        self.odometry = self.odometry.compose(Pose(velocity.linear * CONTROL_PERIOD))

    def send_result(self, command_id, result, end_time):
        self.results.append(result)

    def run_until(self, condition):
        while not condition():
            self.now += CONTROL_PERIOD
            self.arbiter.tick(self.now)

    def advance_time(self, seconds):
        end_time = self.now + seconds
        self.run_until(lambda: self.now >= end_time)

    def submit_motion(self, action, amount):
        self.arbiter.submit(Command(0, 0.0, action, amount), self.now)

    def execute_motion(self, action, amount):
        self.submit_motion(action, amount)
        self.run_until(lambda: not self.arbiter.active_command)
        return self.results[-1].outcome


@pytest.fixture
def base():
    return FakeBase()


def test_reverse_without_scan_is_limited_to_recently_traversed_segment(base):
    for _ in range(3):
        assert base.execute_motion(Action.MOVE_AHEAD, 0.5) == Outcome.DONE
        base.advance_time(3)
    assert base.execute_motion(Action.MOVE_BACK, 1.5) == Outcome.BLOCKED
    assert base.execute_motion(Action.MOVE_BACK, 0.5) == Outcome.DONE


def test_blocked_forward_motion_does_not_refresh_traversed_segment(base):
    base.execute_motion(Action.MOVE_AHEAD, 0.5)
    base.scan = CONTACT_SCAN
    for _ in range(3):
        base.advance_time(5)
        assert base.execute_motion(Action.MOVE_AHEAD, 0.5) == Outcome.BLOCKED
    assert base.execute_motion(Action.MOVE_BACK, 0.3) == Outcome.BLOCKED


def test_arbiter_repeats_stop_when_done_at_nonzero_velocity(base):
    base.submit_motion(Action.MOVE_AHEAD, 0.5)
    base.run_until(lambda: base.odometry.x > 0.49)
    base.scan, sent_count = CONTACT_SCAN, len(base.sent_velocities)
    base.advance_time(1)
    assert base.results[-1].outcome == Outcome.DONE
    assert base.sent_velocities[sent_count:] == [ZERO_VELOCITY] * (1 + STOP_REPEAT_COUNT)


@pytest.mark.parametrize(
    ("teleop_velocity", "repeat_count"), [(ZERO_VELOCITY, STOP_REPEAT_COUNT), (Velocity(0.1), 0)]
)
def test_arbiter_repeats_stop_unless_teleop_velocity_is_nonzero(base, teleop_velocity, repeat_count):
    base.submit_motion(Action.MOVE_AHEAD, 1.0)
    base.advance_time(1)
    sent_count = len(base.sent_velocities)
    base.arbiter.yield_to_teleop(teleop_velocity, base.now)
    base.advance_time(1)
    assert base.results[-1].outcome == Outcome.ABORTED
    assert base.sent_velocities[sent_count:] == [ZERO_VELOCITY] * (1 + repeat_count)
