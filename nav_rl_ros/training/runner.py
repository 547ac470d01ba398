"""The training loop: starts the workers, logs progress, writes checkpoints and saves the model."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.networks.weights import get_weights
from nav_rl_ros.storage.model import Model, save_model
from nav_rl_ros.storage.model_config import LatticeModelConfig
from nav_rl_ros.training.algorithms.a3c import A3C
from nav_rl_ros.training.algorithms.dqn import DQN
from nav_rl_ros.training.algorithms.hdqn import HDQN
from nav_rl_ros.training.algorithms.tabular import DynamicProgramming, QLearning
from nav_rl_ros.training.checkpoint import CHECKPOINT_FILENAME, Algorithm, restore_checkpoint, save_checkpoint
from nav_rl_ros.training.envs.environment import Environment
from nav_rl_ros.training.envs.vector_env import GoalConditionedVecEnv
from nav_rl_ros.training.logger import TENSORBOARD_DIRECTORY, TensorBoardLogger
from nav_rl_ros.training.state import EpisodeRecord, TrainingState
from nav_rl_ros.training.updates import adapt_network

EnvironmentFactory = Callable[[Sequence[int]], Environment]  # Takes the simulator ids of one worker.
ALGORITHMS: dict[str, Callable[[TrainingState], Algorithm]] = {
    "a3c": A3C,
    "dqn": DQN,
    "h-dqn": HDQN,
    "q-table": QLearning,
    "value-iteration": DynamicProgramming,
    "policy-iteration": DynamicProgramming,
}
METRICS_WINDOW_EPISODES = 100


def train(state: TrainingState, environment_factory: EnvironmentFactory, output_directory: Path) -> Model:
    """Train a model and save it in `output_directory`, resuming from the checkpoint there if one exists."""
    settings = state.settings
    torch.set_num_threads(1)  # The workers and the simulators use the other cores.
    algorithm = ALGORITHMS[settings.algo](state)
    if (output_directory / CHECKPOINT_FILENAME).exists():
        restore_checkpoint(output_directory / CHECKPOINT_FILENAME, state, algorithm)
        tqdm.write(f"Resuming from frame {state.frame_count}")
    with ExitStack() as stack:
        shards = [
            shard.tolist() for shard in np.array_split(np.arange(state.simulator_count), state.worker_count)
        ]
        environments = [stack.enter_context(closing(environment_factory(shard))) for shard in shards]
        rngs = np.random.default_rng([settings.seed, state.frame_count]).spawn(len(shards))
        vector_envs = [
            GoalConditionedVecEnv(state, *args) for args in zip(environments, shards, rngs, strict=True)
        ]
        if not state.scene_targets:
            vector_envs[0].register_targets()
        for env in vector_envs:
            env.reset()
        adapt_network(state)
        try:
            with ThreadPoolExecutor(len(vector_envs)) as pool:
                try:
                    _monitor_workers(
                        [pool.submit(algorithm.learn, env) for env in vector_envs],
                        state,
                        algorithm,
                        output_directory,
                    )
                finally:
                    state.stop_event.set()
        finally:
            save_checkpoint(output_directory / CHECKPOINT_FILENAME, state, algorithm)
        model = _build_model(state, environments[0].camera)
    save_model(output_directory, model)
    (output_directory / CHECKPOINT_FILENAME).unlink()
    return model


def _monitor_workers(
    workers: list[Future[None]], state: TrainingState, algorithm: Algorithm, output_directory: Path
) -> None:
    start_time = time.monotonic() - state.elapsed_seconds
    last_checkpoint_seconds = state.elapsed_seconds
    logger = TensorBoardLogger(output_directory / TENSORBOARD_DIRECTORY, state.frame_count)
    with closing(logger), tqdm(unit="frame", initial=state.frame_count, leave=None) as progress_bar:
        while True:
            finished, running = wait(workers, timeout=1.0, return_when=FIRST_EXCEPTION)
            state.elapsed_seconds = time.monotonic() - start_time
            for worker in finished:
                worker.result()
            metrics = {"views": float(state.state_graph.node_count)}
            if recent_episodes := state.episodes[-METRICS_WINDOW_EPISODES:]:
                metrics["arrived"] = float(np.mean([episode.success for episode in recent_episodes]))
                metrics["steps"] = float(np.mean([episode.length for episode in recent_episodes]))
            logger.log_scalars(state.frame_count, state.metrics | metrics)
            progress_bar.total = state.frame_budget
            progress_bar.set_postfix(metrics | {"views": str(state.state_graph.node_count)}, refresh=False)
            progress_bar.update(state.frame_count - progress_bar.n)
            if not running:
                return
            if state.elapsed_seconds - last_checkpoint_seconds >= state.settings.checkpoint_seconds:
                save_checkpoint(output_directory / CHECKPOINT_FILENAME, state, algorithm)
                last_checkpoint_seconds = state.elapsed_seconds


def _build_model(state: TrainingState, camera: Camera) -> Model:
    settings, graph_arrays = state.settings, state.state_graph.to_arrays()
    config = LatticeModelConfig(
        network=settings.network_name,
        shape=state.network_shape,
        encoder=settings.encoder_spec,
        camera=camera,
        motions=list(state.motions),
        rewards=settings.rewards,
        head=settings.head,
        state=settings.state,
        scenes=[room.name for room in state.rooms],
        training_frames=state.frame_count,
        training_seconds=round(state.elapsed_seconds, 1),
        settings=settings.model_dump(mode="json"),
    )
    map_data = {name: graph_arrays[name] for name in ("scenes", "poses", "visits")}
    map_data["features"] = graph_arrays["features"].astype(np.float16)
    map_data["episodes"] = np.array(state.episodes, np.int64).reshape(-1, len(EpisodeRecord._fields))
    map_data["targets"] = np.array(state.all_targets)
    return Model(config, get_weights(state.network), map_data)
