"""Frame throughput of the trainer's topic environment, compared with a plain rclpy loop."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from statistics import median

import numpy as np
import torch
from rclpy.node import Node

from nav_rl_ros.bench import rclpy_baseline
from nav_rl_ros.bench.result import BenchmarkResult
from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.navigation.lattice_agent import LatticePolicy
from nav_rl_ros.nodes.processes import make_unique_namespace, run_child_process
from nav_rl_ros.nodes.trainer import run_bridge_process
from nav_rl_ros.ros.isolation import restrict_discovery_to_localhost
from nav_rl_ros.ros.runtime import open_session
from nav_rl_ros.ros.scheduling import use_batch_scheduling
from nav_rl_ros.ros.topic_environment import TopicEnvironment
from nav_rl_ros.storage.model import load_model
from nav_rl_ros.training.envs.environment import Environment
from sim_bridge.backends import open_scene
from sim_bridge.settings import DEMO_SCENE

SIMULATOR_COUNT = 16
STARTUP_TIMEOUT_S = 120.0


class BatchedRollout:
    """Runs a lattice policy greedily in every simulator, and resamples each goal when it is reached."""

    def __init__(self, policy: LatticePolicy, environment: Environment) -> None:
        self.success_count = 0
        self._policy, self._environment, self._rng = policy, environment, np.random.default_rng(0)
        self._poses = open_scene(DEMO_SCENE, policy.config.camera).lattice.poses
        # Rendering every pose also warms the bridge's frame cache and the feature cache.
        goal_images = (environment.reset(0, DEMO_SCENE, pose).image for pose in self._poses)
        self._goals = [policy.encode_goal(policy.feature_cache(image)) for image in goal_images]
        self._pose_keys = [pose.key for pose in self._poses]
        self._goal_states = self._rng.integers(len(self._poses), size=environment.size)
        self._observations = [
            environment.reset(index, DEMO_SCENE, index) for index in range(environment.size)
        ]

    def step(self) -> int:
        """Step every simulator once and return the number of frames received."""
        policy, goals = self._policy, [self._goals[state] for state in self._goal_states]
        features = np.stack([policy.feature_cache(observation.image) for observation in self._observations])
        goal_batch = goals[0]._replace(embedding=torch.cat([goal.embedding for goal in goals]))
        actions = policy.compute_logits_and_values(features[:, None], goal_batch)[0].argmax(axis=1)
        self._observations = self._environment.step([policy.motions[action] for action in actions])
        for index, observation in enumerate(self._observations):
            if observation.pose.key == self._pose_keys[self._goal_states[index]]:
                self._goal_states[index] = self._rng.integers(len(self._poses))
                self.success_count += 1
        return len(self._observations)


@contextmanager
def _pin_to_one_core() -> Iterator[None]:
    """Set a one-core affinity, which new threads and processes inherit, so that both loops get equal CPU."""
    original_affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(original_affinity)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, original_affinity)


def _measure_fps(step: Callable[[], int], duration_s: float) -> float:
    deadline = time.monotonic() + STARTUP_TIMEOUT_S
    while not step():
        if time.monotonic() > deadline:
            raise NavError(f"the baseline simulator did not respond within {STARTUP_TIMEOUT_S:g} s")
    frame_count, start_time = 0, time.perf_counter()
    while (elapsed_s := time.perf_counter() - start_time) < duration_s:
        frame_count += step()
    return frame_count / elapsed_s


def measure_topic_throughput(round_count: int = 15, round_duration_s: float = 1.0) -> list[BenchmarkResult]:
    """Alternate the rollout and the baseline for `round_count` rounds, and report the median of each."""
    restrict_discovery_to_localhost()
    model_settings, namespace = ModelSettings(model="demo"), make_unique_namespace()
    policy = make_policy(load_model(model_settings.model), model_settings, RobotSettings())
    assert isinstance(policy, LatticePolicy)
    with _pin_to_one_core(), open_session(), ExitStack() as stack:
        pool_config = stack.enter_context(
            run_bridge_process(SIMULATOR_COUNT, Camera.mount_height, STARTUP_TIMEOUT_S)
        )
        stack.enter_context(
            run_child_process([sys.executable, "-P", "-m", rclpy_baseline.__name__, namespace])
        )
        node = Node("bench", namespace=namespace, start_parameter_services=False)
        environment = stack.enter_context(
            closing(TopicEnvironment(node, pool_config, range(SIMULATOR_COUNT)))
        )
        rollout = BatchedRollout(policy, environment)
        baseline_client = stack.enter_context(closing(rclpy_baseline.BaselineClient(namespace)))
        measured_fps, baseline_fps = [], []
        for _ in range(round_count):
            with use_batch_scheduling():  # as in the trainer
                measured_fps.append(_measure_fps(rollout.step, round_duration_s))
            baseline_fps.append(_measure_fps(baseline_client.step, round_duration_s))
    if not rollout.success_count:
        raise NavError("cannot benchmark the model: it reached no goal")
    return [
        BenchmarkResult(
            "topics: 16 simulators, a model acting",
            median(measured_fps),
            median(baseline_fps),
            "frames/s",
            2,
            "a bare rclpy loop",
        )
    ]
