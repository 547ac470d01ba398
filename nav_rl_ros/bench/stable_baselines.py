"""Training throughput baselines: Stable-Baselines3 with the Zhu et al. network and equal hyperparameters."""

import time
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import Tensor, nn

from nav_rl_ros.core.lattice import BLOCKED, Lattice
from nav_rl_ros.networks.siamese import WIDTH
from nav_rl_ros.training.settings import TrainSettings
from nav_rl_ros.training.state import EXPLORATION_FRACTION


class _LookupTableEnv(gymnasium.Env):
    """A minimum-overhead environment for the task: transitions and features are table lookups."""

    def __init__(self, lattice: Lattice, features: np.ndarray, settings: TrainSettings) -> None:
        self._transitions, self._features, self._settings = lattice.transitions, features, settings
        self._goal_states = [lattice.get_state(lattice.sample_pose(seed)) for seed in range(settings.targets)]
        shape = (2, settings.history * features.shape[1])
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, shape, np.float32)
        self.action_space = gymnasium.spaces.Discrete(lattice.transitions.shape[1])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._goal_state = int(self.np_random.choice(self._goal_states))
        self._history = [int(self.np_random.integers(len(self._features)))] * self._settings.history
        return self._get_observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        next_state = int(self._transitions[self._history[-1], action])
        self._history = [*self._history[1:], self._history[-1] if next_state == BLOCKED else next_state]
        terminated = self._history[-1] == self._goal_state
        return (
            self._get_observation(),
            1.0 if terminated else -self._settings.step_cost,
            terminated,
            False,
            {},
        )

    def _get_observation(self) -> np.ndarray:
        return self._features[self._history + [self._goal_state] * len(self._history)].reshape(2, -1)


class _SiameseFeaturesExtractor(BaseFeaturesExtractor):
    """The siamese network without its output layer, which Stable-Baselines3 adds."""

    def __init__(self, observation_space: gymnasium.spaces.Box) -> None:
        super().__init__(observation_space, WIDTH)
        self.layers = nn.Sequential(
            nn.Linear(observation_space.shape[1], WIDTH),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(2 * WIDTH, WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, WIDTH),
            nn.ReLU(),
        )

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(observations)


def create_sb3_algorithm(lattice: Lattice, features: np.ndarray, settings: TrainSettings) -> BaseAlgorithm:
    """Return A2C if `settings.algo` is "a3c", and DQN otherwise."""
    common_kwargs: dict[str, Any] = {
        "policy": "MlpPolicy",
        "env": DummyVecEnv([lambda: _LookupTableEnv(lattice, features, settings)] * settings.simulators),
        "policy_kwargs": {"features_extractor_class": _SiameseFeaturesExtractor, "net_arch": []},
        "learning_rate": settings.learning_rate,
        "gamma": settings.discount,
        "max_grad_norm": settings.gradient_clip,
        "seed": settings.seed,
        "device": "cpu",
    }
    if settings.algo == "a3c":
        return A2C(n_steps=settings.rollout, ent_coef=settings.entropy_weight, **common_kwargs)
    return DQN(
        buffer_size=settings.frames,
        batch_size=settings.batch,
        learning_starts=0,
        train_freq=1,  # one update per vectorized step
        target_update_interval=settings.target_period * settings.simulators,
        exploration_fraction=EXPLORATION_FRACTION,
        exploration_final_eps=settings.epsilon,
        **common_kwargs,
    )


def measure_sb3_fps(algorithm: BaseAlgorithm, frame_count: int) -> float:
    algorithm.set_logger(Logger(None, []))  # The default logger leaves a directory in /tmp.
    start_time = time.perf_counter()
    algorithm.learn(frame_count)
    return algorithm.num_timesteps / (time.perf_counter() - start_time)
