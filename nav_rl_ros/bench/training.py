"""A3C and DQN training throughput with the Zhu et al. network, compared with Stable-Baselines3."""

from statistics import median

import numpy as np

from nav_rl_ros.bench.result import BenchmarkResult
from nav_rl_ros.bench.stable_baselines import create_sb3_algorithm, measure_sb3_fps
from nav_rl_ros.bench.zhu2017 import SCENE, create_zhu2017_settings, train_in_process
from nav_rl_ros.core.camera import Camera
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.perception.feature_cache import FeatureCache
from nav_rl_ros.training.settings import TrainSettings
from sim_bridge.backends import open_scene


def measure_a3c(frame_count: int = 6000, round_count: int = 3) -> list[BenchmarkResult]:
    settings = create_zhu2017_settings(simulators=20, frames=frame_count)
    measured_fps, baseline_fps = _measure_training_fps(
        settings, settings.simulators * settings.rollout, round_count
    )
    return [BenchmarkResult("A3C", measured_fps, baseline_fps, "frames/s", 2, "Stable-Baselines3 A2C")]


def measure_dqn(frame_count: int = 400, round_count: int = 2) -> list[BenchmarkResult]:
    # Match the Stable-Baselines3 DQN: Adam, and no dueling streams.
    overrides = {"algo": "dqn", "dueling": False, "optimiser": "adam", "learning_rate": 1e-4}
    settings = create_zhu2017_settings(frames=frame_count, workers=TrainSettings().workers, **overrides)
    measured_fps, baseline_fps = _measure_training_fps(settings, settings.simulators, round_count)
    return [BenchmarkResult("DQN", measured_fps, baseline_fps, "frames/s", 2, "Stable-Baselines3 DQN")]


def _measure_training_fps(
    settings: TrainSettings, steps_per_update: int, round_count: int
) -> tuple[float, float]:
    """Return the median frames/s of this project and of Stable-Baselines3 over alternating training runs.

    Every lattice state is encoded beforehand, so neither measurement includes encoding.
    """
    simulator, feature_cache = open_scene(SCENE, Camera()), FeatureCache(Encoder(settings.encoder_spec))
    features = np.array([feature_cache(simulator.render(pose)) for pose in simulator.lattice.poses])
    measured_fps, baseline_fps = [], []
    for seed in range(round_count):
        seeded_settings = settings.model_copy(update={"seed": seed})
        state = train_in_process(seeded_settings)[0]
        # `frame_count` includes reset frames, which Stable-Baselines3 does not count.
        step_count = min(
            state.update_count * steps_per_update,
            state.frame_count - len(state.episodes) - state.simulator_count,
        )
        measured_fps.append(step_count / state.elapsed_seconds)
        baseline_fps.append(
            measure_sb3_fps(
                create_sb3_algorithm(simulator.lattice, features, seeded_settings), settings.frames
            )
        )
    return median(measured_fps), median(baseline_fps)
