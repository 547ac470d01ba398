"""Goal sampling, episode termination and frame stacking on top of any `Environment`."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from nav_rl_ros.core.pose import Pose
from nav_rl_ros.training.buffers.transitions import TransitionBatch
from nav_rl_ros.training.envs.environment import Environment, SimulatorObservation
from nav_rl_ros.training.envs.tasks import annotate_target_errors, get_fixed_targets
from nav_rl_ros.training.state import EpisodeRecord, TrainingState

RANDOM_GOAL_PROBABILITY = 0.5  # With imitation, the chance of sampling the goal from all of a scene's nodes.


class GoalConditionedVecEnv:
    """The episodes of one worker, one per simulator. `states`, `observations` and `goals` are node ids."""

    def __init__(
        self,
        training_state: TrainingState,
        environment: Environment,
        simulator_ids: Sequence[int],
        rng: np.random.Generator,
    ) -> None:
        self.training_state = training_state
        self.rng = rng
        self._environment = environment
        self._simulator_ids = simulator_ids
        self.states, self.goals, self._episode_lengths, self._steps_in_scene = np.zeros(
            (4, len(simulator_ids)), np.int64
        )
        self.observations = np.zeros((len(simulator_ids), training_state.settings.history), np.int64)
        # For each simulator's current episode: node id -> number of times each action was taken there.
        self.action_counts: list[dict[int, np.ndarray]] = [
            defaultdict(lambda: np.zeros(len(training_state.motions))) for _ in simulator_ids
        ]

    def register_targets(self) -> None:
        """Visit the fixed targets of every scene and append their node ids to `scene_targets`."""
        state = self.training_state
        for scene_index, room in enumerate(state.rooms):
            targets = get_fixed_targets(room, state.settings.targets)
            with annotate_target_errors(room):
                state.scene_targets.append([self.teleport_robot(scene_index, target) for target in targets])

    def teleport_robot(self, scene_index: int, pose_or_seed: Pose | int, env_index: int = 0) -> int:
        """Reset simulator `env_index` to a pose, or to a lattice state sampled with a seed. Return its id."""
        observation = self._reset_simulator(env_index, scene_index, pose_or_seed)
        if (
            canonical_pose := self.training_state.observation_spec.get_canonical_pose(observation.pose)
        ).key != observation.pose.key:
            observation = self._reset_simulator(env_index, scene_index, canonical_pose)
        return self._record_observation(env_index, scene_index, observation)

    def reset(self) -> None:
        for env_index in range(len(self.goals)):
            self._start_episode(env_index)

    def step(self, actions: np.ndarray) -> TransitionBatch:
        """Step every simulator. Finished episodes auto-reset; the batch holds their final observations."""
        state, next_states = self.training_state, self.states.copy()
        for env_index, observation in enumerate(
            self._environment.step([state.motions[action] for action in actions])
        ):
            node_id = int(self.states[env_index])
            scene_index = int(state.state_graph.scenes[node_id])
            state.count_frame(scene_index)
            next_states[env_index] = next_node_id = self._record_observation(
                env_index, scene_index, observation
            )
            state.state_graph.add_transition(node_id, actions[env_index], next_node_id)
            self.action_counts[env_index][node_id][actions[env_index]] += 1
        self._episode_lengths += 1
        self._steps_in_scene += 1
        next_observations = np.column_stack(
            [self.observations[:, 1:], state.inputs.apply_flicker(next_states, self.rng)]
        )
        truncated = self._episode_lengths >= state.settings.episode_steps
        batch = TransitionBatch(
            self.states,
            self.observations,
            self.goals.copy(),
            actions,
            next_states,
            next_observations,
            truncated,
            np.ones_like(next_states),
        )
        self.states, self.observations = next_states.copy(), next_observations.copy()
        for env_index in np.flatnonzero(batch.done).tolist():
            state.episodes.append(
                EpisodeRecord(
                    state.frame_count,
                    int(self.goals[env_index]),
                    int(self._episode_lengths[env_index]),
                    batch.terminated[env_index],
                )
            )
            self._start_episode(env_index)
        return batch

    def _start_episode(self, env_index: int) -> None:
        state = self.training_state
        goal = self._sample_goal(env_index)
        start = self.teleport_robot(
            int(state.state_graph.scenes[goal]), int(self.rng.integers(2**32)), env_index
        )
        self.states[env_index], self.goals[env_index], self._episode_lengths[env_index] = start, goal, 0
        self.observations[env_index] = state.inputs.apply_flicker(np.array(start), self.rng)
        self.action_counts[env_index].clear()

    def _sample_goal(self, env_index: int) -> int:
        state, simulator_id = self.training_state, self._simulator_ids[env_index]
        if state.settings.worker_per_target:
            return state.all_targets[simulator_id]
        previous_scene_index = state.scene_scheduler.scene_by_simulator.get(simulator_id)
        scene_index = state.scene_scheduler.select_scene(
            simulator_id, int(self._steps_in_scene[env_index]), prefer_frontier=state.uses_imitation
        )
        if scene_index != previous_scene_index:
            self._steps_in_scene[env_index] = 0
        use_random_goal = (
            state.uses_imitation and state.network.any_goal and self.rng.random() < RANDOM_GOAL_PROBABILITY
        )
        return int(
            self.rng.choice(
                state.state_graph.get_subgraph(scene_index).node_ids
                if use_random_goal
                else state.scene_targets[scene_index]
            )
        )

    def _reset_simulator(self, env_index: int, scene_index: int, start: Pose | int) -> SimulatorObservation:
        self.training_state.count_frame(scene_index)
        return self._environment.reset(env_index, self.training_state.rooms[scene_index].scene, start)

    def _record_observation(self, env_index: int, scene_index: int, observation: SimulatorObservation) -> int:
        """Return the node id of `observation.pose`. Features are computed only on the first visit."""
        state = self.training_state

        def encode_frame(pose: Pose) -> np.ndarray:
            frame = (
                self._reset_simulator(env_index, scene_index, pose)
                if state.observation_spec.kind == "panorama"
                else observation
            )
            return state.feature_cache(frame.image)

        if (node_id := state.state_graph.record_revisit(scene_index, observation.pose)) is not None:
            return node_id
        return state.state_graph.add_node(
            scene_index,
            observation.pose,
            state.observation_spec.compute_features(scene_index, observation.pose, encode_frame),
        )
