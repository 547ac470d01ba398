import numpy as np
import pytest

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.motion import LATTICE_MOTIONS, Outcome, Result
from nav_rl_ros.core.observation import Observation
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.status import ErrorCode, State
from nav_rl_ros.navigation.navigator import AgentOutput, Navigator

PICTURE = Picture(np.zeros((4, 4, 3), np.uint8))
AHEAD, RIGHT, LEFT, BACK = np.eye(4)


class FakePolicyAndRobot:
    """Policy, agent and robot in free space. `get_output` maps the pose to an AgentOutput."""

    motions, max_steps = LATTICE_MOTIONS, 40

    def __init__(self, get_output, outcome=Outcome.DONE):
        self.pose, self._get_output, self._outcome = Pose(), get_output, outcome

    def create_agent(self, goal_image):
        return self

    def compute_action(self, observation):
        return self._get_output(observation.odometry)

    def get_observation(self):
        return Observation(PICTURE, self.pose)

    def move(self, motion):
        if self._outcome == Outcome.DONE:
            self.pose = self.pose.after(motion)
        return Result(self._outcome, "scripted outcome")

    def run_episode(self):
        return Navigator(self).navigate_to_goal(PICTURE, self)


def test_navigator_breaks_action_cycle():
    def oscillate_at_start(pose):
        if pose.x > 0.1:
            return AgentOutput(AHEAD, arrived=pose.x > 0.9)
        return AgentOutput(2 * (RIGHT if pose.yaw > 0.1 else LEFT) + AHEAD)

    status = FakePolicyAndRobot(oscillate_at_start).run_episode()
    assert (status.state, status.steps) == (State.ARRIVED, 4)


def test_navigator_ignores_single_frame_arrival():
    arrival_flags = iter([True, False])
    fake = FakePolicyAndRobot(lambda pose: AgentOutput(AHEAD, arrived=next(arrival_flags, pose.x > 0.9)))
    assert fake.run_episode().state == State.ARRIVED
    assert fake.pose.x == pytest.approx(1.0)


@pytest.mark.parametrize(
    ("logits", "outcome", "expected_error"),
    [
        (AHEAD, Outcome.DONE, ErrorCode.STEP_LIMIT),
        (AHEAD, Outcome.BLOCKED, ErrorCode.STUCK),
        (np.full(4, -np.inf), Outcome.DONE, ErrorCode.STUCK),
        (AHEAD, Outcome.REJECTED, ErrorCode.MOTION_REJECTED),
        (AHEAD, Outcome.ABORTED, ErrorCode.MOTION_ABORTED),
    ],
)
def test_navigator_fails_with_error_code(logits, outcome, expected_error):
    status = FakePolicyAndRobot(lambda pose: AgentOutput(logits), outcome).run_episode()
    assert (status.state, status.error) == (State.FAILED, expected_error)
