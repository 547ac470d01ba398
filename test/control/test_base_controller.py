"""BaseController on a base with command latency, across motions and limits."""

import math
from collections import deque

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nav_rl_ros.control.base_controller import CONTROL_PERIOD, ZERO_VELOCITY, BaseController
from nav_rl_ros.core.motion import Action, Motion, Outcome, Result
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings

ANGLES = np.radians(np.arange(-180, 180))
robots = st.builds(
    RobotSettings,
    max_speed=st.floats(0.1, 0.5),
    max_turn_rate=st.floats(0.3, 2),
    max_acceleration=st.floats(0.3, 2),
    max_turn_acceleration=st.floats(1, 6),
)
start_poses = st.builds(Pose, st.floats(-50, 50), st.floats(-50, 50), st.floats(-math.pi, math.pi))
translations = st.builds(Motion, st.sampled_from([Action.MOVE_AHEAD, Action.MOVE_BACK]), st.floats(0.02, 2))
rotations = st.builds(
    Motion, st.sampled_from([Action.ROTATE_LEFT, Action.ROTATE_RIGHT]), st.floats(0.02, 6.28)
)
delays = st.integers(0, 4)  # control periods


def simulate_motion(
    robot,
    start,
    motion,
    delay,
    get_ranges=lambda _: np.full(360, np.inf),
    actuator_model=lambda velocity: velocity,
):
    """Return the result, all poses until standstill, and the commanded velocities."""
    controller, poses, commands, delayed_commands = (
        BaseController(robot),
        [start],
        [ZERO_VELOCITY],
        deque([ZERO_VELOCITY] * delay),
    )
    controller.start(motion, start, 0.0)

    def integrate_velocity(velocity):
        linear, angular = actuator_model(velocity)
        poses.append(poses[-1].compose(Pose(linear * CONTROL_PERIOD, 0, angular * CONTROL_PERIOD)))

    while True:
        output = controller.update(
            poses[-1], Scan(ANGLES, get_ranges(poses[-1])), len(commands) * CONTROL_PERIOD
        )
        if isinstance(output, Result):
            for velocity in delayed_commands:
                integrate_velocity(velocity)
            return output, poses, np.array(commands)
        commands.append(output)
        delayed_commands.append(output)
        integrate_velocity(delayed_commands.popleft())


@given(robots, start_poses, translations | rotations, delays)
@example(RobotSettings(max_speed=1, max_acceleration=0.05), Pose(), Motion(Action.MOVE_AHEAD, 5), 0)
@example(RobotSettings(max_turn_rate=3, max_turn_acceleration=0.1), Pose(), Motion(Action.ROTATE_LEFT, 6), 0)
def test_controller_reaches_goal_tolerance_within_velocity_and_acceleration_limits(
    robot, start, motion, delay
):
    result, poses, commands = simulate_motion(robot, start, motion, delay)
    assert result.outcome == Outcome.DONE, result.message
    assert poses[-1].distance_to(start.after(motion)) < 0.02
    assert poses[-1].angle_to(start.after(motion)) < math.radians(1)
    assert (np.abs(commands) <= (robot.max_speed, robot.max_turn_rate)).all()
    accelerations = np.abs(np.diff(commands, axis=0)) / CONTROL_PERIOD
    assert (accelerations - 1e-6 <= (robot.max_acceleration, robot.max_turn_acceleration)).all()


@given(translations, st.floats(0.2, 2.3), delays)
def test_controller_never_collides_with_scanned_wall(motion, wall_distance, delay):
    robot, sign = RobotSettings(), 1 if motion.action == Action.MOVE_AHEAD else -1

    def get_ranges(pose):
        cosines = sign * np.cos(ANGLES)
        return np.where(cosines > 0.01, (wall_distance - sign * pose.x) / cosines, np.inf)

    result, poses, _ = simulate_motion(robot, Pose(), motion, delay, get_ranges)
    assert max(sign * pose.x for pose in poses) + robot.radius < wall_distance
    assert result.outcome == Outcome.DONE or motion.amount + robot.radius > wall_distance - 0.04


@pytest.mark.parametrize("motion", [Motion(Action.MOVE_AHEAD, 0.5), Motion(Action.ROTATE_LEFT, 1.5)])
def test_controller_stops_base_with_inverted_velocity_signs(motion):
    result, _, commands = simulate_motion(RobotSettings(), Pose(), motion, 0, actuator_model=np.negative)
    assert result.outcome == Outcome.BLOCKED and "opposite direction" in result.message
    assert len(commands) * CONTROL_PERIOD < 1.7


def test_controller_stops_base_with_one_failed_wheel():
    def drive_one_wheel(velocity):
        return velocity.linear / 2, velocity.linear / 0.3

    result, poses, _ = simulate_motion(
        RobotSettings(), Pose(), Motion(Action.MOVE_AHEAD, 1.0), 0, actuator_model=drive_one_wheel
    )
    assert result.outcome == Outcome.BLOCKED and "heading error" in result.message
    assert max(abs(pose.yaw) for pose in poses) < math.radians(50)


def test_controller_aborts_when_odometry_jumps_past_goal():
    controller = BaseController(RobotSettings())
    controller.start(Motion(Action.MOVE_AHEAD, 0.1), Pose(), 0.0)
    result = controller.update(Pose(0.45), None, CONTROL_PERIOD)
    assert isinstance(result, Result) and result.outcome == Outcome.ABORTED
