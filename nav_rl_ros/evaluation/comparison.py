"""Trains methods in process with equal budgets, and evaluates each over several seeds."""

import json
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import xxhash
from pydantic import Field, model_validator
from tqdm import tqdm

from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.lattice import BLOCKED
from nav_rl_ros.core.settings import Settings
from nav_rl_ros.core.simulator import Simulator
from nav_rl_ros.evaluation.lattice import LatticeEvalConfig, evaluate_room, summarize_results
from nav_rl_ros.navigation.lattice_agent import LatticePolicy
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.storage.atomic import atomic_write
from nav_rl_ros.storage.model_config import LatticeModelConfig
from nav_rl_ros.storage.scene_set import resolve_room
from nav_rl_ros.training.envs.environment import LocalEnvironment
from nav_rl_ros.training.envs.tasks import get_fixed_targets, resolve_pose
from nav_rl_ros.training.runner import train
from nav_rl_ros.training.settings import TrainSettings
from nav_rl_ros.training.state import TrainingState

SimulatorFactory = Callable[[str], Simulator]
Metrics = dict[str, Any]


class Experiment(Settings):
    """One entry of `studies` in the --plan YAML. It produces one table of the report."""

    question: str
    note: str = ""
    scenes: tuple[str, ...] = Field(min_length=1)
    frames: int = Field(ge=1)
    measure: Literal["steps_over_shortest", "value_bias"] = "steps_over_shortest"
    methods: tuple[str, ...] = Field(min_length=1)
    """The first method is the baseline for the others."""


class ExperimentSuite(Settings):
    """The schema of the --plan YAML."""

    seeds: int = Field(3, ge=1)
    targets: int = Field(5, ge=1)
    step_limit: int = Field(200, ge=1)
    shared: dict[str, Any] = {}  # noqa: RUF012
    """Training settings common to all methods."""
    methods: dict[str, dict[str, Any]]
    studies: tuple[Experiment, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_methods(self) -> Self:
        for experiment in self.studies:
            for method in experiment.methods:
                if method not in self.methods:
                    raise ValueError(f"'{method}' is not defined in `methods`")
                try:
                    self.create_train_settings(experiment, method, 0)
                except SettingsError as error:
                    raise ValueError(f"{method}: {error}") from error
        return self

    def create_train_settings(self, experiment: Experiment, method: str, seed: int) -> TrainSettings:
        fixed_settings = {"frames": experiment.frames, "targets": self.targets, "seed": seed}
        return TrainSettings.from_values(self.shared | self.methods[method] | fixed_settings)


class ExperimentResult(NamedTuple):
    experiment: Experiment
    metrics_by_method: dict[str, list[Metrics]]  # one entry per seed
    random_policy_metrics: Metrics


def run_experiments(
    suite: ExperimentSuite, open_scene: SimulatorFactory, cache_directory: Path
) -> list[ExperimentResult]:
    """Train and evaluate every method and seed, except runs whose metrics are in `cache_directory`."""
    results = []
    run_count = suite.seeds * sum(len(experiment.methods) for experiment in suite.studies)
    with tqdm(total=run_count, unit="run") as progress_bar:
        for experiment in suite.studies:
            results.append(
                ExperimentResult(experiment, {}, _evaluate_random_policy(suite, experiment, open_scene))
            )
            for method in experiment.methods:
                progress_bar.set_description(method)
                for seed in range(suite.seeds):
                    settings = suite.create_train_settings(experiment, method, seed)
                    metrics = _load_or_compute_metrics(
                        cache_directory, settings, experiment, suite.step_limit, open_scene
                    )
                    results[-1].metrics_by_method.setdefault(method, []).append(metrics)
                    progress_bar.update()
    return results


def _load_or_compute_metrics(
    cache_directory: Path,
    settings: TrainSettings,
    experiment: Experiment,
    step_limit: int,
    open_scene: SimulatorFactory,
) -> Metrics:
    cache_key = json.dumps([settings.model_dump(), experiment.scenes, step_limit])
    cache_path = cache_directory / f"{xxhash.xxh3_64_hexdigest(cache_key.encode())}.json"
    if not cache_path.is_file():
        metrics = train_and_evaluate(settings, experiment.scenes, step_limit, open_scene)
        with atomic_write(cache_path) as temporary_path:
            temporary_path.write_text(
                json.dumps(metrics | {"settings": settings.model_dump()}), encoding="utf-8"
            )
    return json.loads(cache_path.read_bytes())


def train_and_evaluate(
    settings: TrainSettings, scenes: tuple[str, ...], step_limit: int, open_scene: SimulatorFactory
) -> Metrics:
    rooms, encoder = list(map(resolve_room, scenes)), Encoder(settings.encoder_spec)
    start_cpu_time = time.process_time()
    state = TrainingState(settings, rooms, encoder)
    with tempfile.TemporaryDirectory() as output_directory:
        model = train(state, partial(LocalEnvironment, open_scene), Path(output_directory))
    training_cost = {
        "training_frames": state.frame_count,
        "cpu_seconds": time.process_time() - start_cpu_time,
    }
    assert isinstance(model.config, LatticeModelConfig)
    policy = LatticePolicy(model, model.config, state.network.cpu(), encoder)
    eval_config, room_results = LatticeEvalConfig(settings.targets, 0, step_limit, settings.flicker), []
    for room in rooms:
        with closing(open_scene(room.scene)) as simulator:
            room_results.append(evaluate_room(policy, simulator, room, eval_config, settings.seed))
    return summarize_results(room_results) | training_cost


def _evaluate_random_policy(
    suite: ExperimentSuite, experiment: Experiment, open_scene: SimulatorFactory
) -> Metrics:
    """Compute the exact expected metrics of a uniform random policy over all start states.

    The action space is the one with rotations, not the compass motions.
    """
    target_means = []
    for room in map(resolve_room, experiment.scenes):
        with closing(open_scene(room.scene)) as simulator:
            lattice = simulator.lattice
        states = np.arange(len(lattice))
        next_states = np.where(lattice.transitions == BLOCKED, states[:, None], lattice.transitions)
        for target in get_fixed_targets(room, suite.targets):
            goal_state = lattice.get_state(resolve_pose(lattice, target))
            step_distances = lattice.compute_step_distances(goal_state)
            is_valid_start = np.isfinite(step_distances) & (step_distances > 0)
            # P(the goal has not been reached yet), for each start state.
            survival_probability, expected_steps = 1.0 * (states != goal_state), np.zeros(len(states))
            for _ in range(suite.step_limit):
                expected_steps += survival_probability
                survival_probability = survival_probability[next_states].mean(axis=1) * (states != goal_state)
            target_means.append(
                [
                    values[is_valid_start].mean()
                    for values in (expected_steps, step_distances, 1 - survival_probability)
                ]
            )
    mean_steps, mean_shortest, success_rate = np.mean(target_means, axis=0)
    return {
        "steps_over_shortest": mean_steps / mean_shortest,
        "mean_shortest": mean_shortest,
        "published_success": success_rate,
    }
