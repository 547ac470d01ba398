"""Policy and agents for models trained on a simulator's state lattice."""

from collections import deque
from typing import NamedTuple

import numpy as np
import torch

from nav_rl_ros.core.camera import Camera, Image, Picture
from nav_rl_ros.core.errors import ModelError, PictureError
from nav_rl_ros.core.motion import LATTICE_STEP
from nav_rl_ros.core.observation import Observation
from nav_rl_ros.core.observation_spec import LEFT_TURN, ObservationSpec
from nav_rl_ros.core.status import ErrorCode, NavigationFailure
from nav_rl_ros.navigation.embedding_cache import EmbeddingCache
from nav_rl_ros.navigation.navigator import AgentOutput
from nav_rl_ros.networks.base import Network
from nav_rl_ros.networks.q_values import compute_logits_and_values
from nav_rl_ros.networks.variants import MAX_OPTION_STEPS, SUBGOAL_COUNT, HierarchicalNetwork
from nav_rl_ros.networks.weights import restore_weights
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.perception.feature_cache import FeatureCache
from nav_rl_ros.perception.view_index import ViewIndex
from nav_rl_ros.storage.model import Model
from nav_rl_ros.storage.model_config import LatticeModelConfig

MIN_FOV_FRACTION = 0.9  # of the training camera's field of view
MAX_DECISIONS = 100
MAX_CONSECUTIVE_UNKNOWN_VIEWS = 6
PANORAMA_VIEW_COUNT = 4


def crop_to_camera_fov(picture: Picture, camera: Camera) -> tuple[Image, float]:
    """Centre-crop `picture` to the field of view of `camera`. Also return the fraction that it fills."""
    row_count, column_count = picture.image.shape[:2]
    aspect_ratio = camera.width / camera.height
    required_height = height = min(row_count, column_count / aspect_ratio)
    if picture.vertical_fov_deg:
        focal_length = Camera(column_count, row_count, picture.vertical_fov_deg).focal_length
        required_height = camera.height * focal_length / camera.focal_length
        height = min(height, required_height)
    top, left = round((row_count - height) / 2), round((column_count - height * aspect_ratio) / 2)
    bottom, right = max(row_count - top, top + 1), max(column_count - left, left + 1)
    return picture.image[top:bottom, left:right], height / required_height


class LatticeGoal(NamedTuple):
    embedding: torch.Tensor
    scene_index: int
    view_index: int  # of the nearest training view


class LatticePolicy:
    def __init__(self, model: Model, config: LatticeModelConfig, network: Network, encoder: Encoder) -> None:
        torch.set_num_threads(1)  # inference on one small batch gains nothing from more threads
        try:
            restore_weights(network, model.weights)
        except RuntimeError as error:
            raise model.make_weight_mismatch_error() from error
        network.eval().requires_grad_(False)
        self.observation_spec = ObservationSpec(config.state, config.shape.scenes)
        if self.observation_spec.get_feature_size(encoder.feature_size) != config.shape.features:
            raise ModelError(
                f"the encoder {encoder.spec.name} (feature_size={encoder.feature_size}) does not produce "
                f"the {config.shape.features} features that {model.name} expects"
            )
        self.config, self.network, self.map_data = config, network, model.map_data
        self._views_per_state = PANORAMA_VIEW_COUNT if config.state == "panorama" else 1
        self.motions = [*model.motions, LEFT_TURN] if self._views_per_state > 1 else model.motions
        self.max_steps = MAX_DECISIONS * self._views_per_state
        self.view_index = ViewIndex(
            model.map_data["features"].reshape(-1, config.shape.features // self._views_per_state)
        )
        self.scene_indices = model.map_data["scenes"]
        self.feature_cache, self.embedding_cache = FeatureCache(encoder), EmbeddingCache(network)

    def preprocess_goal_image(self, goal_image: Picture) -> Image:
        return self.feature_cache.encoder.resize_image(self._crop_goal_image(goal_image))

    def create_agent(self, goal_image: Picture) -> "LatticeAgent":
        agent_class = PanoramaAgent if self._views_per_state > 1 else LatticeAgent
        return agent_class(
            self, self.view_index.snap_to_nearest(self.feature_cache(self._crop_goal_image(goal_image)))
        )

    def _crop_goal_image(self, goal_image: Picture) -> Image:
        if not self.observation_spec.uses_camera:
            raise ModelError(
                f"a model with state={self.config.state} requires ground truth, which a robot does not have"
            )
        return crop_to_camera_fov(goal_image, self.config.camera)[0]

    def encode_observation(self, picture: Picture) -> np.ndarray:
        """Return the features of `picture`. Raises PictureError if its field of view is too narrow."""
        image, fov_fraction = crop_to_camera_fov(picture, self.config.camera)
        if fov_fraction < MIN_FOV_FRACTION:
            raise PictureError(
                f"the model doesn't fit this camera (vertical_fov_deg={picture.vertical_fov_deg:.0f}): "
                f"it was trained with vertical_fov_deg={self.config.camera.vertical_fov_deg:.0f} and "
                f"horizontal_fov_deg={self.config.camera.horizontal_fov_deg:.0f}"
            )
        return self.feature_cache(image)

    @torch.inference_mode()
    def encode_goal(self, goal_features: np.ndarray) -> LatticeGoal:
        """Embed the state with `goal_features` (features,), and find its scene and nearest training view."""
        spec, view_count = self.observation_spec, self._views_per_state
        index = self.view_index.find_nearest(goal_features[: len(goal_features) // view_count]) // view_count
        scene_index = (
            self.scene_indices[index] if spec.uses_camera else goal_features[-spec.scene_count :].argmax()
        )
        embedding = self.embedding_cache(np.tile(goal_features, (1, self.config.shape.history, 1)))
        return LatticeGoal(embedding, int(scene_index), index)

    @torch.inference_mode()
    def compute_logits_and_values(
        self, frame_stacks: np.ndarray, goal: LatticeGoal
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run the network on `frame_stacks` (N, history, features)."""
        embeddings, batch_size = self.embedding_cache(frame_stacks), len(frame_stacks)
        goals, scenes = goal.embedding.expand(batch_size, -1), torch.full((batch_size,), goal.scene_index)
        logits, values = compute_logits_and_values(self.network, embeddings, goals, scenes, self.config.head)
        return logits.numpy(), values.numpy()


class SubgoalTracker:
    """The active subgoal of one episode: the h-DQN meta-controller's choice, or else `goal` itself."""

    def __init__(self, policy: LatticePolicy, goal: LatticeGoal) -> None:
        self._policy, self._goal, self._subgoal, self._remaining_steps = policy, goal, goal, 0

    @torch.inference_mode()
    def select_subgoal(self, frame_stack: np.ndarray) -> LatticeGoal:
        """Return the subgoal for `frame_stack` (history, features). Call exactly once per motion."""
        policy, network, goal = self._policy, self._policy.network, self._goal
        if not isinstance(network, HierarchicalNetwork):
            return goal
        if (
            not self._remaining_steps
            or policy.view_index.find_nearest(frame_stack[-1]) == self._subgoal.view_index
        ):
            embedding = policy.embedding_cache(frame_stack[None])
            option = int(network.compute_option_values(embedding, goal.embedding).argmax())
            self._subgoal = (
                policy.encode_goal(network.places[goal.scene_index, option].numpy())
                if option < SUBGOAL_COUNT
                else goal
            )
            self._remaining_steps = MAX_OPTION_STEPS
        self._remaining_steps -= 1
        return self._subgoal


class LatticeAgent:
    def __init__(self, policy: LatticePolicy, goal_features: np.ndarray) -> None:
        self._policy, self._goal_features, self._has_started = policy, goal_features, False
        self._goal = policy.encode_goal(self._get_goal_state_features())
        self._subgoal_tracker = SubgoalTracker(policy, self._goal)
        self._history: deque[np.ndarray] = deque(maxlen=policy.config.shape.history)
        self._goal_distance = np.nan
        self._unknown_view_count = 0

    def compute_action(self, observation: Observation) -> AgentOutput:
        view_index = self._policy.view_index
        features = view_index.snap_to_nearest(self._policy.encode_observation(observation.picture))
        is_known = view_index.is_known(features)
        self._unknown_view_count = 0 if is_known else self._unknown_view_count + 1
        if self._unknown_view_count >= MAX_CONSECUTIVE_UNKNOWN_VIEWS:
            raise NavigationFailure(
                ErrorCode.LOST,
                f"{self._unknown_view_count} consecutive camera frames match no training view of the model",
            )
        if not self._has_started and is_known and not view_index.is_known(self._goal_features):
            raise NavigationFailure(
                ErrorCode.NOT_FOUND, "the goal image matches no training view of the model"
            )
        self._has_started = True
        arrived = view_index.matches_target(features, self._goal_features)
        logits = np.zeros(len(self._policy.motions)) if arrived else self._compute_logits(features)
        return AgentOutput(logits, arrived, self._goal_distance)

    def _get_goal_state_features(self) -> np.ndarray:
        return self._goal_features

    def _compute_logits(self, features: np.ndarray) -> np.ndarray:
        policy = self._policy
        self._history.extend([features] * (1 if self._history else policy.config.shape.history))
        frame_stack = np.stack(self._history)
        subgoal = self._subgoal_tracker.select_subgoal(frame_stack)
        logits, values = policy.compute_logits_and_values(frame_stack[None], subgoal)
        step_count = policy.config.rewards.estimate_step_count(float(values[0]))
        self._goal_distance = LATTICE_STEP * step_count if subgoal is self._goal else np.nan
        return logits[0]


class PanoramaAgent(LatticeAgent):
    """Rotates in each cell to capture a panorama. With no compass, the heading comes from the view index."""

    def __init__(self, policy: LatticePolicy, goal_features: np.ndarray) -> None:
        super().__init__(policy, goal_features)
        self._panorama_views: list[np.ndarray] = []

    def _get_goal_state_features(self) -> np.ndarray:
        """Return the panorama features of the cell in which the goal image was captured."""
        cell_index = self._policy.view_index.find_nearest(self._goal_features) // PANORAMA_VIEW_COUNT
        return self._policy.map_data["features"][cell_index].astype(np.float32)

    def _compute_logits(self, features: np.ndarray) -> np.ndarray:
        self._panorama_views.append(features)
        if len(self._panorama_views) < PANORAMA_VIEW_COUNT:
            # Mask every motion except the last, which is the rotation.
            return np.append(np.full(PANORAMA_VIEW_COUNT, -np.inf), 0.0)
        views, self._panorama_views = np.stack(self._panorama_views), []
        heading_votes = [
            (self._policy.view_index.find_nearest(view) - rotation_count) % PANORAMA_VIEW_COUNT
            for rotation_count, view in enumerate(views)
        ]
        first_heading = int(np.bincount(heading_votes).argmax())  # in quarter turns from north
        compass_logits = super()._compute_logits(np.roll(views, first_heading, axis=0).ravel())
        # Convert compass directions to the robot frame, which has rotated three times since the first view.
        return np.append(np.roll(compass_logits, -(first_heading + PANORAMA_VIEW_COUNT - 1)), [-np.inf])
