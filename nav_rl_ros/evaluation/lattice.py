"""The lattice protocol: fixed-target episodes as in Zhu et al., and Navigator episodes to random targets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.errors import ModelError
from nav_rl_ros.core.lattice import BLOCKED, Lattice
from nav_rl_ros.core.network_shape import Head
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.simulator import Simulator
from nav_rl_ros.core.status import State
from nav_rl_ros.evaluation.lattice_metrics import (
    LatticeEpisodeResult,
    RoomResult,
    TargetResult,
    build_target_row,
    compute_target_metrics,
)
from nav_rl_ros.evaluation.lock_step_robot import LockStepRobot
from nav_rl_ros.evaluation.metrics import compute_mean, compute_rate
from nav_rl_ros.navigation.lattice_agent import LatticeGoal, LatticePolicy, SubgoalTracker
from nav_rl_ros.navigation.navigator import Navigator
from nav_rl_ros.networks.q_values import TEMPERATURE
from nav_rl_ros.storage.scene_set import Room
from nav_rl_ros.training.algorithms.dynamic_programming import TabularMDP
from nav_rl_ros.training.envs.tasks import (
    annotate_target_errors,
    get_fixed_targets,
    resolve_pose,
    sample_start_states,
)

EPISODES_PER_TARGET = 10
Q_EPSILON = 0.01  # Q networks act epsilon-greedily, because they define no action distribution.


class LatticeEvalConfig(NamedTuple):
    """The defaults match the evaluation of Zhu et al."""

    fixed_target_count: int = 5
    random_target_count: int = 0
    step_limit: int = 10_000
    flicker_probability: float = 0.0


def evaluate_room(
    policy: LatticePolicy, simulator: Simulator, room: Room, eval_config: LatticeEvalConfig, seed: int
) -> RoomResult:
    observation_spec, rng = policy.observation_spec, np.random.default_rng(seed)
    if not (observation_spec.uses_camera or room.name in policy.config.scenes):
        raise ModelError(
            f"the model observes positions in {', '.join(policy.config.scenes)}, "
            f"and cannot be evaluated in {room.name}"
        )
    if eval_config.flicker_probability and observation_spec.kind != "frames":
        raise ModelError(f"--flicker requires a model with state=frames; got state={observation_spec.kind}")

    def encode_frame(pose: Pose) -> np.ndarray:
        return policy.encode_observation(Picture(simulator.render(pose), simulator.camera.vertical_fov_deg))

    lattice = observation_spec.convert_lattice(simulator.lattice)
    scene_index = 0 if observation_spec.uses_camera else policy.config.scenes.index(room.name)
    features = np.stack(
        [observation_spec.compute_features(scene_index, pose, encode_frame) for pose in lattice.poses]
    )
    goal_poses = [
        resolve_pose(simulator.lattice, target)
        for target in get_fixed_targets(room, eval_config.fixed_target_count)
    ]
    target_results = []
    for goal_pose in goal_poses:
        with annotate_target_errors(room):
            goal_state = lattice.get_state(observation_spec.get_canonical_pose(goal_pose))
        goal = policy.encode_goal(features[goal_state])
        # A child generator keeps the start states and random targets identical across models.
        episodes = _run_fixed_target_episodes(
            policy, lattice, features, goal_state, goal, eval_config, rng.spawn(1)[0]
        )
        state_tables = _compute_state_tables(policy, lattice, features, goal_state, goal)
        target_results.append(TargetResult(goal_state, simulator.render(goal_pose), episodes, *state_tables))
    # Only camera-based models can detect arrival.
    episode_count = eval_config.random_target_count if observation_spec.uses_camera else 0
    return RoomResult(
        room,
        lattice,
        target_results,
        [_run_random_target_episode(policy, simulator, rng) for _ in range(episode_count)],
    )


def _run_fixed_target_episodes(
    policy: LatticePolicy,
    lattice: Lattice,
    features: np.ndarray,
    goal_state: int,
    goal: LatticeGoal,
    eval_config: LatticeEvalConfig,
    rng: np.random.Generator,
) -> list[LatticeEpisodeResult]:
    """Roll out the network with sampled actions, no action overrides and an oracle stop at `goal_state`."""
    step_distances, black_frame_index = lattice.compute_step_distances(goal_state), len(features)
    flicker_probability = eval_config.flicker_probability
    if flicker_probability:
        features = np.vstack([features, policy.feature_cache.encode_black_frame()])

    def sample_frame_index(state: int) -> int:
        return black_frame_index if flicker_probability and rng.random() < flicker_probability else state

    logits_cache: dict[tuple[int, ...], np.ndarray] = {}  # A cycling policy repeats the same few inputs.
    episodes = []
    for start_state in sample_start_states(step_distances, EPISODES_PER_TARGET, rng).tolist():
        path, frame_indices = [start_state], [sample_frame_index(start_state)] * policy.config.shape.history
        subgoal_tracker = SubgoalTracker(policy, goal)
        while path[-1] != goal_state and len(path) <= eval_config.step_limit:
            subgoal = subgoal_tracker.select_subgoal(frame_stack := features[frame_indices])
            if (cache_key := (subgoal.view_index, *frame_indices)) not in logits_cache:
                logits_cache[cache_key] = policy.compute_logits_and_values(frame_stack[None], subgoal)[0][0]
            action = _sample_action(logits_cache[cache_key], policy.config.head, rng)
            next_state = int(lattice.transitions[path[-1], action])
            path.append(path[-1] if next_state == BLOCKED else next_state)
            frame_indices = [*frame_indices[1:], sample_frame_index(path[-1])]
        episodes.append(
            LatticeEpisodeResult(
                path[-1] == goal_state, len(path) - 1, int(step_distances[start_state]), path
            )
        )
    return episodes


def _sample_action(logits: np.ndarray, head: Head, rng: np.random.Generator) -> int:
    if head == "policy":
        return int((logits + rng.gumbel(size=len(logits))).argmax())
    return int(rng.integers(len(logits)) if rng.random() < Q_EPSILON else logits.argmax())


def _compute_state_tables(
    policy: LatticePolicy, lattice: Lattice, features: np.ndarray, goal_state: int, goal: LatticeGoal
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray]:
    """Return `greedy_actions`, `values`, `q_values` and `optimal_q_values` for a TargetResult."""
    config, frame_stacks = policy.config, np.repeat(features[:, None], policy.config.shape.history, axis=1)
    logits, values = policy.compute_logits_and_values(frame_stacks, goal)
    greedy_actions = logits.argmax(axis=1)
    for state, frame_stack in enumerate(frame_stacks):
        if (subgoal := SubgoalTracker(policy, goal).select_subgoal(frame_stack)) is not goal:
            greedy_actions[state] = policy.compute_logits_and_values(frame_stack[None], subgoal)[0].argmax()
    # Potential-based reward shaping offsets every value, so subtract the offset.
    goal_distances = np.array([pose.distance_to(lattice.poses[goal_state]) for pose in lattice.poses])
    shaping_offsets = config.settings.get("shaping", 0) * goal_distances
    q_values = None if config.head == "policy" else TEMPERATURE * logits - shaping_offsets[:, None]
    optimal_q_values = TabularMDP(lattice.transitions, goal_state, config.rewards).run_value_iteration()
    return greedy_actions, values - shaping_offsets, q_values, optimal_q_values


def _run_random_target_episode(
    policy: LatticePolicy, simulator: Simulator, rng: np.random.Generator
) -> LatticeEpisodeResult:
    lattice = simulator.lattice
    goal_state = int(rng.integers(len(lattice)))
    step_distances = lattice.compute_step_distances(goal_state)
    start_state = sample_start_states(step_distances, 1, rng)[0]
    goal_image = Picture(simulator.render(lattice.poses[goal_state]), simulator.camera.vertical_fov_deg)
    simulator.set_pose(lattice.poses[start_state])
    status = Navigator(policy).navigate_to_goal(goal_image, LockStepRobot(simulator))
    success = status.state == State.ARRIVED and lattice.find_state(simulator.pose) == goal_state
    return LatticeEpisodeResult(success, status.steps, int(step_distances[start_state]))


def summarize_results(room_results: Sequence[RoomResult]) -> dict[str, Any]:
    """Aggregate `room_results`. The keys are those of `evaluate --json` and of `compare --keep` files."""
    random_target_episodes = [episode for result in room_results for episode in result.random_target_episodes]
    rows = [build_target_row(result, target) for result in room_results for target in result.targets]
    targets = [target for result in room_results for target in result.targets]
    target_metrics = compute_target_metrics(targets)
    summary_keys = ("mean_steps", "mean_shortest", "steps_over_shortest", "optimal_actions", "value_bias")
    return {
        "episodes": len(random_target_episodes),
        **compute_rate("success", (episode.success for episode in random_target_episodes)),
        "spl": compute_mean(episode.spl for episode in random_target_episodes),
        "published_episodes": target_metrics["episodes"],
        **compute_rate(
            "published_success", (episode.success for target in targets for episode in target.episodes)
        ),
        **{key: target_metrics[key] for key in summary_keys},
        "targets_solved": sum(row["success"] == 1 for row in rows),
        "targets": rows,
    }
