"""Tabular algorithms: Q-learning, and dynamic programming over the observed transitions."""

from collections import defaultdict

import numpy as np

from nav_rl_ros.networks.small import TableNetwork
from nav_rl_ros.training.algorithms.dynamic_programming import TabularMDP
from nav_rl_ros.training.algorithms.exploration import override_actions, select_epsilon_greedy
from nav_rl_ros.training.envs.vector_env import GoalConditionedVecEnv
from nav_rl_ros.training.state import TrainingState


class _TabularAlgorithm:
    def __init__(self, state: TrainingState) -> None:
        self.state = state
        # (goal node id, node id) -> Q-value of each action
        self.q_table: dict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.zeros(len(state.motions)))

    def fit_q_table(self, env: GoalConditionedVecEnv) -> None:
        raise NotImplementedError

    def learn(self, env: GoalConditionedVecEnv) -> None:
        self.fit_q_table(env)
        state, targets, node_count = self.state, self.state.all_targets, self.state.state_graph.node_count
        dense_table = np.zeros((len(targets), node_count, len(state.motions)))
        for (goal, node_id), q_values in self.q_table.items():
            dense_table[targets.index(goal), node_id] = q_values
        assert isinstance(state.network, TableNetwork)
        with state.lock:
            state.network.set_table(
                state.inputs.get_features(np.arange(node_count)),
                state.to_tensor(np.array(targets)),
                state.to_tensor(dense_table),
            )

    def to_arrays(self) -> dict[str, np.ndarray]:
        q_table = dict(self.q_table)
        return {"keys": np.array(list(q_table), np.int64), "q": np.array(list(q_table.values()))}

    def load_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.q_table.update(zip(map(tuple, arrays["keys"].tolist()), arrays["q"], strict=True))


class QLearning(_TabularAlgorithm):
    def fit_q_table(self, env: GoalConditionedVecEnv) -> None:
        state = self.state
        while state.is_running:
            actions = select_epsilon_greedy(self._get_q_values(env.goals, env.states), state.epsilon, env.rng)
            override_actions(env, actions)
            batch = env.step(actions)
            next_values = self._get_q_values(batch.goals, batch.next_states).max(axis=1) * ~batch.terminated
            td_targets = batch.compute_rewards(state) + state.settings.discount * next_values
            # Transitions are deterministic, so the step size is 1.
            for goal, node_id, action, td_target in zip(
                batch.goals, batch.states, actions, td_targets, strict=True
            ):
                self.q_table[goal, node_id][action] = td_target

    def _get_q_values(self, goals: np.ndarray, node_ids: np.ndarray) -> np.ndarray:
        return np.array([self.q_table[key] for key in zip(goals.tolist(), node_ids.tolist(), strict=True)])


class DynamicProgramming(_TabularAlgorithm):
    """Explores every state-action pair, then solves the MDP of each fixed target."""

    def fit_q_table(self, env: GoalConditionedVecEnv) -> None:
        state, scene_indices = self.state, range(len(self.state.rooms))
        while state.is_running and any(
            len(state.state_graph.get_subgraph(index).frontier) for index in scene_indices
        ):
            actions = env.rng.integers(len(state.motions), size=len(env.goals))
            override_actions(env, actions)
            env.step(actions)
        solve_mdp = (
            TabularMDP.run_value_iteration
            if state.settings.algo == "value-iteration"
            else TabularMDP.run_policy_iteration
        )
        for goal in state.all_targets:
            graph = state.state_graph.get_subgraph(int(state.state_graph.scenes[goal]))
            q_values = solve_mdp(
                TabularMDP(graph.transitions, int(graph.get_rows(goal)), state.settings.rewards)
            )
            self.q_table.update(
                ((goal, node_id), row) for node_id, row in zip(graph.node_ids.tolist(), q_values, strict=True)
            )
