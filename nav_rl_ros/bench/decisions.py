"""Policy latency from camera frame to motion command, measured over complete navigation episodes."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nav_rl_ros.bench.eager import EAGER_BASELINE_NAME, EagerResNet
from nav_rl_ros.bench.result import BenchmarkResult
from nav_rl_ros.bench.zhu2017 import SCENE, create_zhu2017_settings, train_in_process
from nav_rl_ros.core.camera import Camera, Image, Picture
from nav_rl_ros.core.errors import ModelError
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.motion import Motion, Result
from nav_rl_ros.core.observation import Observation, Robot
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import ErrorCode
from nav_rl_ros.evaluation.episodes import TALL_CAMERA, EpisodeSampler
from nav_rl_ros.evaluation.in_process_robot import InProcessRobot
from nav_rl_ros.evaluation.lock_step_robot import LockStepRobot
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.navigation.navigator import Navigator
from nav_rl_ros.storage.model import load_model
from sim_bridge.backends import open_scene
from sim_bridge.hardware.base import open_base

CONTROL_PERIOD_MS = 50.0  # 20 Hz control loop
BASELINE_FRAMES_PER_EPISODE = 2
ZHU2017_MAX_STEPS = 10  # per episode
SMALL_ENCODER_SIZE = 160  # pixels

# Returns the goal image and a robot at the episode's start pose.
EpisodeFactory = Callable[[], tuple[Picture, Robot]]


class _TimedRobot:
    """Records the latency from each observation to the navigator's next `move` or `get_observation` call.

    Call `stop_timer` after the navigator returns to record the last decision.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot, self._start_time = robot, 0.0
        self.latencies_s: list[float] = []
        self.last_image: Image

    def get_observation(self) -> Observation:
        self.stop_timer()
        observation = self._robot.get_observation()
        # A simulated base renders lazily; force it here to exclude rendering from the latency.
        self.last_image = observation.picture.image
        observation = replace(
            observation, picture=Picture(self.last_image, observation.picture.vertical_fov_deg)
        )
        self._start_time = time.perf_counter()
        return observation

    def move(self, motion: Motion) -> Result:
        self.stop_timer()
        return self._robot.move(motion)

    def get_time(self) -> float:
        return self._robot.get_time()

    def stop_timer(self) -> None:
        if self._start_time:
            self.latencies_s.append(time.perf_counter() - self._start_time)
            self._start_time = 0.0


class _NoisyCameraRobot(LockStepRobot):
    """Randomizes the lowest bit of every pixel, so that each frame misses the feature cache."""

    _rng = np.random.default_rng(0)

    def get_observation(self) -> Observation:
        observation = super().get_observation()
        image = observation.picture.image
        noisy_image = image ^ self._rng.integers(2, size=image.shape, dtype=np.uint8)
        return replace(observation, picture=replace(observation.picture, image=noisy_image))


def _measure_latencies_ms(
    navigator: Navigator, create_episode: EpisodeFactory, min_decision_count: int
) -> tuple[np.ndarray, float]:
    """Run complete episodes until `min_decision_count` decisions are timed.

    Return the latency of each decision, and the mean latency of the baseline, which runs between episodes.
    """
    baseline, latencies_s, baseline_latencies_s = EagerResNet(), list[float](), list[float]()
    while len(latencies_s) < min_decision_count:
        goal_image, robot = create_episode()
        status = navigator.navigate_to_goal(goal_image, timed_robot := _TimedRobot(robot))
        timed_robot.stop_timer()
        if status.error == ErrorCode.BAD_CAMERA or not timed_robot.latencies_s:
            raise ModelError(f"cannot benchmark the model: {status.message}")
        latencies_s += timed_robot.latencies_s
        baseline_latencies_s += [
            baseline.measure_latency(timed_robot.last_image) for _ in range(BASELINE_FRAMES_PER_EPISODE)
        ]
    return 1000 * np.array(latencies_s), 1000 * float(np.mean(baseline_latencies_s))


def measure_default_model(
    model_settings: ModelSettings | None = None, min_decision_count: int = 400
) -> list[BenchmarkResult]:
    model_settings = model_settings or ModelSettings()
    robot_settings = RobotSettings(camera_height=TALL_CAMERA.mount_height)
    navigator = Navigator(make_policy(load_model(model_settings.model), model_settings, robot_settings))
    base = open_base(SCENE, TALL_CAMERA, 0)
    sampler = EpisodeSampler(base, np.random.default_rng(0))

    def create_episode() -> tuple[Picture, Robot]:
        episode = sampler.sample_episode()
        base.set_pose(episode.start)
        return episode.goal_image, InProcessRobot(base, robot_settings)

    latencies_ms, baseline_ms = _measure_latencies_ms(navigator, create_episode, min_decision_count)
    p99_latency_ms = float(np.percentile(latencies_ms, 99))
    return [
        BenchmarkResult(
            "default policy: decision",
            float(latencies_ms.mean()),
            baseline_ms,
            "ms",
            10,
            EAGER_BASELINE_NAME,
            lower_is_better=True,
        ),
        BenchmarkResult(
            "default policy: 99th percentile",
            p99_latency_ms,
            CONTROL_PERIOD_MS,
            "ms",
            1,
            "a 20 Hz cycle",
            lower_is_better=True,
        ),
    ]


def measure_zhu2017(min_decision_count: int = 60) -> list[BenchmarkResult]:
    return [
        _measure_zhu2017_latency("published network: decision", 0, min_decision_count),
        _measure_zhu2017_latency(
            f"published network at {SMALL_ENCODER_SIZE} pixels: decision",
            SMALL_ENCODER_SIZE,
            min_decision_count,
        ),
    ]


def _measure_zhu2017_latency(name: str, encoder_size: int, min_decision_count: int) -> BenchmarkResult:
    # Latency is independent of the weights, so train only long enough to populate the view index.
    settings = create_zhu2017_settings(encoder_size=encoder_size, simulators=20, frames=150)
    policy = make_policy(train_in_process(settings)[1], ModelSettings(), RobotSettings())
    simulator, rng = open_scene(SCENE, Camera(640, 480)), np.random.default_rng(0)

    def create_episode() -> tuple[Picture, Robot]:
        goal_pose = simulator.lattice.sample_pose(int(rng.integers(settings.targets)))
        simulator.set_pose(simulator.lattice.sample_pose(int(rng.integers(2**32))))
        goal_image = Picture(simulator.render(goal_pose), simulator.camera.vertical_fov_deg)
        return goal_image, _NoisyCameraRobot(simulator)

    latencies_ms, baseline_ms = _measure_latencies_ms(
        Navigator(policy, ZHU2017_MAX_STEPS), create_episode, min_decision_count
    )
    return BenchmarkResult(
        name, float(latencies_ms.mean()), baseline_ms, "ms", 4, EAGER_BASELINE_NAME, lower_is_better=True
    )
