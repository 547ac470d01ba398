"""Baselines for the general model. They have no stop action, so episodes end with an oracle stop."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import softmax

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.motion import Action, Motion
from nav_rl_ros.core.observation import Observation, Robot
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import ErrorCode, NavigationFailure, State, Status
from nav_rl_ros.evaluation.episodes import Episode, GroundTruthBase
from nav_rl_ros.evaluation.robot import (
    LOOSE_TOLERANCE,
    EpisodeResult,
    PreparationStats,
    run_in_process_episode,
)
from nav_rl_ros.navigation.lattice_agent import LatticePolicy, crop_to_camera_fov
from nav_rl_ros.planning.motion_primitives import MOTIONS

BaselineAgent = Callable[[Observation], Motion]
BaselineAgentFactory = Callable[[Picture, np.random.Generator], BaselineAgent]  # called per goal image
MAX_BASELINE_STEPS = 200
RANDOM_MOTIONS = [motion for motion in MOTIONS if motion.amount >= 0.5] + [Motion(Action.MOVE_AHEAD, 0.5)] * 3


def create_random_agent(goal_image: Picture, rng: np.random.Generator) -> BaselineAgent:
    """Return an agent that moves 0.5 m with probability 0.5, and otherwise rotates by 45 or 90 degrees."""
    return lambda _: RANDOM_MOTIONS[rng.integers(len(RANDOM_MOTIONS))]


def create_rotating_agent(goal_image: Picture, rng: np.random.Generator) -> BaselineAgent:
    return lambda _: Motion(Action.ROTATE_LEFT, np.radians(15))


def create_lattice_agent(
    policy: LatticePolicy, goal_image: Picture, rng: np.random.Generator
) -> BaselineAgent:
    """Return an agent that samples actions from the network of `policy` directly, as Zhu et al. do."""

    def encode_image(picture: Picture) -> np.ndarray:
        return policy.feature_cache(crop_to_camera_fov(picture, policy.config.camera)[0])

    goal, history_length = policy.encode_goal(encode_image(goal_image)), policy.config.shape.history
    history: deque[np.ndarray] = deque(maxlen=history_length)

    def select_motion(observation: Observation) -> Motion:
        history.extend([encode_image(observation.picture)] * (1 if history else history_length))
        logits = policy.compute_logits_and_values(np.stack(history)[None], goal)[0][0]
        return policy.motions[rng.choice(len(logits), p=softmax(logits.astype(float)))]

    return select_motion


class BaselineRunner:
    """Implements EpisodeRunner. An episode succeeds as soon as the pose is within LOOSE_TOLERANCE."""

    def __init__(
        self, base: GroundTruthBase, create_agent: BaselineAgentFactory, training_frames: int, seed: int
    ) -> None:
        self._base, self._create_agent, self._training_frames = base, create_agent, training_frames
        self._rng = np.random.default_rng(seed)

    def prepare_model(self, start_pose: Pose, max_survey_minutes: float) -> PreparationStats:
        return PreparationStats(self._training_frames, 0.0)

    def run_episode(self, episode: Episode) -> EpisodeResult:
        robot_settings = RobotSettings(has_scan=self._base.has_scan)
        return run_in_process_episode(self._base, robot_settings, episode, partial(self._navigate, episode))

    def _navigate(self, episode: Episode, robot: Robot) -> Status:
        select_motion = self._create_agent(episode.goal_image, self._rng)
        for step_count in range(1, MAX_BASELINE_STEPS + 1):
            try:
                robot.move(select_motion(robot.get_observation()))
            except NavigationFailure as failure:
                return Status(State.FAILED, failure.code, str(failure), step_count - 1)
            if LOOSE_TOLERANCE.is_satisfied(self._base.pose, episode.target):
                return Status(State.ARRIVED, steps=step_count)
        return Status(State.FAILED, ErrorCode.STEP_LIMIT, steps=MAX_BASELINE_STEPS)
