import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from nav_rl_ros.core.errors import SettingsError

ENV_ID = "nav_rl_ros.gym:NavRl/Lattice-v0"


@pytest.mark.filterwarnings("ignore:.*Box observation space m")  # Features are unbounded.
@pytest.mark.parametrize("state", ["pixels", "frames", "panorama", "pose", "position"])
def test_lattice_env_passes_check_env(state):
    with gymnasium.make(ENV_ID, scene="bathroom", state=state) as environment:
        check_env(environment.unwrapped)


def test_lattice_env_terminates_with_goal_reward_at_the_target():
    with gymnasium.make(ENV_ID, scene="grid", max_episode_steps=100_000) as environment:
        observation, _ = environment.reset(seed=0)
        environment.action_space.seed(0)
        terminated = False
        while not terminated:
            assert not np.array_equal(observation["view"], observation["target"])
            observation, reward, terminated, truncated, _ = environment.step(
                environment.action_space.sample()
            )
            assert reward == (1 if terminated else -0.01) and not truncated
        assert np.array_equal(observation["view"], observation["target"])


def test_lattice_env_rejects_unsupported_setting():
    with pytest.raises(SettingsError, match="history: no such setting"):
        gymnasium.make(ENV_ID, history=4)


def test_lattice_env_is_solved_by_stable_baselines3_ppo():
    def make_env():
        return gymnasium.make(ENV_ID, scene="grid", state="position", targets=1, max_episode_steps=50)

    torch.set_num_threads(1)
    options = {"n_steps": 32, "batch_size": 256, "learning_rate": 3e-3, "gamma": 0.9, "device": "cpu"}
    agent = PPO("MultiInputPolicy", make_vec_env(make_env, 16, seed=0), seed=0, **options).learn(12_000)
    assert np.mean([episode["l"] for episode in agent.ep_info_buffer]) < 15  # Random policy: over 40.
    assert np.mean(agent.ep_success_buffer) > 0.8
