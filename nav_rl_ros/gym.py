"""The lattice task as a Gymnasium environment. Importing this module registers NavRl/Lattice-v0."""

from typing import Any

import gymnasium
import numpy as np

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.observation_spec import ObservationSpec
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.perception.feature_cache import FeatureCache
from nav_rl_ros.storage.scene_set import resolve_room
from nav_rl_ros.training.envs.environment import check_motion_result
from nav_rl_ros.training.envs.tasks import get_fixed_targets, resolve_pose, sample_start_states
from nav_rl_ros.training.settings import TrainSettings
from sim_bridge.backends import open_scene
from sim_bridge.settings import DEMO_SCENE, ThorSettings

Observation = dict[str, np.ndarray]
SETTINGS = ("state", "targets", "step_cost", "encoder", "encoder_grid")


class LatticeEnv(gymnasium.Env):
    """Goal-conditioned navigation on the state lattice of `scene`.

    `state` is "pixels" or a value of `TrainSettings.state`. `overrides` accepts the fields of
    `TrainSettings` that are listed in SETTINGS.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        scene: str = DEMO_SCENE,
        state: str = "pixels",
        camera: Camera | None = None,
        thor: ThorSettings | None = None,
        render_mode: str | None = None,
        **overrides: Any,
    ) -> None:
        if unknown_names := set(overrides) - set(SETTINGS):
            raise SettingsError(
                f"{min(unknown_names)}: no such setting; expected one of {', '.join(SETTINGS)}"
            )
        settings = TrainSettings.from_values(overrides | {"state": "frames" if state == "pixels" else state})
        self._observation_spec, self._reward_function = ObservationSpec(settings.state, 1), settings.rewards
        uses_encoder = self._observation_spec.uses_camera and state != "pixels"
        self._encode_image = FeatureCache(Encoder(settings.encoder_spec)) if uses_encoder else np.asarray
        room = resolve_room(scene)
        self._simulator = open_scene(room, camera or Camera(), thor)
        self._lattice = self._observation_spec.convert_lattice(self._simulator.lattice)
        target_poses = [
            resolve_pose(self._simulator.lattice, target)
            for target in get_fixed_targets(room, settings.targets)
        ]
        self._target_states = [
            self._lattice.get_state(self._observation_spec.get_canonical_pose(pose)) for pose in target_poses
        ]
        self._target_state = self._target_states[0]
        self._target_features = self._compute_features(self._simulator.pose)
        low, high = (0, 255) if state == "pixels" else (-np.inf, np.inf)
        feature_space = gymnasium.spaces.Box(
            low, high, self._target_features.shape, self._target_features.dtype.type
        )
        self.observation_space = gymnasium.spaces.Dict({"view": feature_space, "target": feature_space})
        self.action_space = gymnasium.spaces.Discrete(len(self._observation_spec.motions))
        self.render_mode = render_mode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._target_state = int(self.np_random.choice(self._target_states))
        self._target_features = self._compute_features(self._lattice.poses[self._target_state])
        step_distances = self._lattice.compute_step_distances(self._target_state)
        start_state = sample_start_states(step_distances, 1, self.np_random)[0]
        self._simulator.set_pose(self._lattice.poses[start_state])
        return self._get_observation(), {"shortest": int(step_distances[start_state])}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"action={action!r} is not in {self.action_space}")
        motion = self._observation_spec.motions[action]
        check_motion_result(motion, self._simulator.move(motion))
        terminated = self._lattice.find_state(self._simulator.pose) == self._target_state
        reward = float(self._reward_function.compute_rewards(np.array(terminated)))
        return self._get_observation(), reward, terminated, False, {"is_success": terminated}

    def render(self) -> Any:
        return self._simulator.render().copy() if self.render_mode else None

    def close(self) -> None:
        self._simulator.close()

    def _get_observation(self) -> Observation:
        return {"view": self._compute_features(self._simulator.pose), "target": self._target_features.copy()}

    def _compute_features(self, pose: Pose) -> np.ndarray:
        def encode_frame(camera_pose: Pose) -> np.ndarray:
            return self._encode_image(
                self._simulator.render(None if camera_pose == self._simulator.pose else camera_pose)
            )

        return self._observation_spec.compute_features(0, pose, encode_frame).copy()


gymnasium.register(
    "NavRl/Lattice-v0", f"{__name__}:LatticeEnv", max_episode_steps=TrainSettings().episode_steps
)
