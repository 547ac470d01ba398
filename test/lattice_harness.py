"""In-process training and evaluation of lattice models, on scenes small enough for fast tests."""

from functools import cache, partial

import numpy as np

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.evaluation.lattice import LatticeEvalConfig, evaluate_room, summarize_results
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.storage.model import load_model
from nav_rl_ros.storage.scene_set import CellGraph, Room
from nav_rl_ros.training.buffers.transitions import TransitionBatch
from nav_rl_ros.training.envs.environment import LocalEnvironment
from nav_rl_ros.training.envs.vector_env import GoalConditionedVecEnv
from nav_rl_ros.training.runner import train
from nav_rl_ros.training.settings import TrainSettings
from nav_rl_ros.training.state import TrainingState
from sim_bridge.backends import open_scene

GRID_ROOM = Room(name="grid", scene="grid")
load_encoder = cache(Encoder)


@cache
def make_small_room(scene="bathroom", cell_count=6):
    """Return the built-in room `scene`, restricted to `cell_count` connected lattice cells."""
    lattice = open_scene(scene, Camera()).lattice
    cells = [0]
    edges = []
    for cell in cells:
        for neighbor in lattice.transitions[4 * cell : 4 * cell + 4, 0] // 4:
            if neighbor >= 0 and neighbor not in cells and len(cells) < cell_count:
                cells.append(neighbor)
            if neighbor in cells:
                edges.append((cells.index(cell), cells.index(neighbor)))
    positions = [lattice.poses[4 * cell][:2] for cell in cells]
    return Room(name=scene, scene=scene, lattice=CellGraph(cells=positions, edges=edges))


def make_training_state(rooms, **overrides):
    settings = TrainSettings.from_values({"encoder_grid": 1, "targets": 2, "device": "cpu"} | overrides)
    return TrainingState(settings, rooms, load_encoder(settings.encoder_spec))


def make_environment_factory(rooms, thor=None):
    room_by_scene = {room.scene: room for room in rooms}
    return partial(LocalEnvironment, lambda scene: open_scene(room_by_scene[scene], Camera(), thor))


def make_transitions(next_states, truncated=False):
    next_ids, zeros = np.array(next_states), np.zeros(len(next_states), np.int64)
    return TransitionBatch(
        zeros, zeros[:, None], zeros - 1, zeros, next_ids, next_ids[:, None], zeros + truncated > 0, zeros + 1
    )


def make_vector_env(rooms, **settings):
    state = make_training_state(rooms, **settings)
    simulator_ids = range(state.simulator_count)
    env = GoalConditionedVecEnv(
        state, make_environment_factory(rooms)(simulator_ids), simulator_ids, np.random.default_rng(0)
    )
    env.register_targets()
    env.reset()
    return env


def collect_random_steps(env, step_count):
    return TransitionBatch.concatenate(
        [env.step(env.rng.integers(4, size=len(env.goals))) for _ in range(step_count)]
    )


def train_model(output_directory, rooms, **overrides):
    """Train a model and return it as reloaded from `output_directory`."""
    train(make_training_state(rooms, **overrides), make_environment_factory(rooms), output_directory)
    return load_model(output_directory)


def evaluate_model(model, room, new_targets=0, network="", thor=None):
    policy = make_policy(model, ModelSettings(network=network), RobotSettings())
    settings = model.config.settings
    eval_config = LatticeEvalConfig(settings["targets"], new_targets, 100, settings["flicker"])
    simulator = open_scene(room, Camera(), thor)
    try:
        return evaluate_room(policy, simulator, room, eval_config, 0)
    finally:
        simulator.close()


def compute_metrics(model, room, **options):
    return summarize_results([evaluate_model(model, room, **options)])
