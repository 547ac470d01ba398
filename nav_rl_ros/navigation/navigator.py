"""The observe-decide-move loop of one episode, shared by the policy node, evaluation and the demo."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from nav_rl_ros.core.camera import Image, Picture
from nav_rl_ros.core.errors import PictureError
from nav_rl_ros.core.motion import Motion, Outcome
from nav_rl_ros.core.observation import Observation, Robot
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.status import ErrorCode, NavigationFailure, State, Status

MAX_VISITS_PER_POSE = 12
ARRIVAL_CONFIRMATION_FRAMES = 3
POSITION_BIN_SIZE, YAW_BIN_COUNT = 0.05, 72  # pose discretization for visit counts: metres; bins per turn


class AgentOutput(NamedTuple):
    logits: np.ndarray  # one per motion; -inf masks the motion
    arrived: bool = False
    goal_distance: float = np.nan  # estimated remaining path length in metres
    is_searching: bool = False  # the goal has not been detected yet


class Agent(Protocol):
    """The state of a policy during one episode. `compute_action` may raise NavigationFailure."""

    def compute_action(self, observation: Observation) -> AgentOutput: ...


class Policy(Protocol):
    @property
    def motions(self) -> Sequence[Motion]: ...

    @property
    def max_steps(self) -> int: ...

    def preprocess_goal_image(self, goal_image: Picture) -> Image:
        """Return `goal_image` cropped and resized as the encoder receives it."""

    def create_agent(self, goal_image: Picture) -> Agent:
        """Start an episode. Raises NavigationFailure if `goal_image` is rejected, e.g. as another scene."""


class Decision(NamedTuple):
    status: Status
    observation: Observation
    probabilities: np.ndarray


class CycleBreaker:
    """Selects the highest-logit action among those tried least often at the current discretized pose."""

    def __init__(self, action_count: int) -> None:
        self._action_counts: dict[Hashable, np.ndarray] = defaultdict(lambda: np.zeros(action_count))

    def select_action(self, pose: Pose, logits: np.ndarray) -> int:
        yaw_bin = round(np.degrees(pose.yaw) / (360 / YAW_BIN_COUNT)) % YAW_BIN_COUNT
        counts = self._action_counts[
            round(pose.x / POSITION_BIN_SIZE), round(pose.y / POSITION_BIN_SIZE), yaw_bin
        ]
        valid_actions = np.flatnonzero(np.isfinite(logits))
        if not len(valid_actions) or counts.sum() >= MAX_VISITS_PER_POSE:
            raise NavigationFailure(
                ErrorCode.STUCK,
                f"every motion from this pose is blocked or has been tried ({counts.sum():.0f} attempts)",
            )
        action = valid_actions[np.lexsort((-logits[valid_actions], counts[valid_actions]))[0]]
        counts[action] += 1
        return int(action)


class Navigator:
    def __init__(self, policy: Policy, max_steps: int = 0) -> None:
        self.policy, self.max_steps = policy, max_steps or policy.max_steps

    def navigate_to_goal(
        self, goal_image: Picture, robot: Robot, on_decision: Callable[[Decision], None] = lambda _: None
    ) -> Status:
        """Return the ARRIVED or FAILED status of the episode. Call `on_decision` before each motion."""
        create_agent = partial(self.policy.create_agent, goal_image)
        return run_episode(create_agent, self.policy.motions, self.max_steps, robot, on_decision)


def run_episode(
    create_agent: Callable[[], Agent],
    motions: Sequence[Motion],
    max_steps: int,
    robot: Robot,
    on_decision: Callable[[Decision], None],
) -> Status:
    step_count, dead_reckoned_pose, cycle_breaker = 0, Pose(), CycleBreaker(len(motions))
    last_motion = None
    try:
        agent = create_agent()
        while True:
            for _ in range(ARRIVAL_CONFIRMATION_FRAMES):
                observation, last_motion = replace(robot.get_observation(), last_motion=last_motion), None
                output = agent.compute_action(observation)
                if not output.arrived:
                    break
            else:
                return Status(State.ARRIVED, message="arrived", steps=step_count, estimated_distance=0.0)
            if step_count >= max_steps and output.is_searching:
                raise NavigationFailure(
                    ErrorCode.NOT_FOUND,
                    f"the goal was not found within max_steps={max_steps} motions",
                )
            if step_count >= max_steps:
                raise NavigationFailure(
                    ErrorCode.STEP_LIMIT,
                    f"the goal was not reached within max_steps={max_steps} motions",
                )
            action = cycle_breaker.select_action(observation.odometry or dead_reckoned_pose, output.logits)
            motion = motions[action]
            status = Status(State.NAVIGATING, ErrorCode.NONE, str(motion), step_count, output.goal_distance)
            on_decision(Decision(status, observation, softmax(output.logits)))
            result = robot.move(motion)
            if result.outcome == Outcome.REJECTED:
                raise NavigationFailure(
                    ErrorCode.MOTION_REJECTED, f"the base rejected {motion}: {result.message}"
                )
            if result.outcome == Outcome.ABORTED:
                raise NavigationFailure(
                    ErrorCode.MOTION_ABORTED, f"the base aborted {motion}: {result.message}"
                )
            step_count, last_motion = step_count + 1, (motion, result.outcome)
            if result.outcome == Outcome.DONE:
                dead_reckoned_pose = dead_reckoned_pose.after(motion)
    except NavigationFailure as failure:
        return Status(State.FAILED, failure.code, str(failure), step_count)
    except PictureError as error:
        return Status(State.FAILED, ErrorCode.BAD_CAMERA, str(error), step_count)
