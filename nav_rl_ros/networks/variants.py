"""Method-specific variants of the default network."""

import torch
from torch import Tensor, nn

from nav_rl_ros.networks.base import Shape, StandardisingNetwork
from nav_rl_ros.networks.default import EMBEDDING_SIZE, HIDDEN_SIZE, DefaultNetwork, fuse_embeddings

POSE_SIZE = 4
SUBGOAL_COUNT = 8  # per scene; one additional option navigates to the target directly
MAX_OPTION_STEPS = 20  # a subgoal is abandoned after this many steps


class RecurrentNetwork(DefaultNetwork):
    """DRQN (Hausknecht and Stone 2015): an LSTM encodes the frame history, from a zero initial state."""

    def build_history_encoder(self) -> nn.Module:
        return nn.LSTM(HIDDEN_SIZE, EMBEDDING_SIZE, batch_first=True)

    def encode_history(self, frames: Tensor) -> Tensor:
        return self.over_frames(frames)[0][:, -1]


class AuxiliaryNetwork(DefaultNetwork):
    """A head predicts the pose from the shared layers (after Lample and Chaplot 2017)."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.pose_head = nn.Linear(EMBEDDING_SIZE, POSE_SIZE)

    def locate(self, frames: Tensor) -> Tensor:
        return self.pose_head(self.embed(frames))


class ImageToPositionNetwork(StandardisingNetwork):
    """A supervised pose regressor, followed by a policy whose only input is the estimated pose."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.locator = nn.Sequential(
            nn.Linear(shape.features, HIDDEN_SIZE), nn.ReLU(), nn.Linear(HIDDEN_SIZE, POSE_SIZE)
        )
        self.navigator = DefaultNetwork(shape._replace(features=POSE_SIZE))
        self.scene_offsets = nn.Parameter(torch.zeros(shape.scenes, EMBEDDING_SIZE))

    def locate(self, frames: Tensor) -> Tensor:
        return self.locator(self.standardise(frames[:, -1]))

    def embed(self, frames: Tensor) -> Tensor:
        with torch.no_grad():
            poses = self.locator(self.standardise(frames))
        return self.navigator.embed(poses)

    def decide(self, views: Tensor, goals: Tensor, scenes: Tensor) -> tuple[Tensor, Tensor]:
        return self.navigator.decide(views + self.scene_offsets[scenes], goals, scenes)


class HierarchicalNetwork(DefaultNetwork):
    """h-DQN (Kulkarni et al. 2016). Controller: `decide`. Meta-controller: `compute_option_values`."""

    places: Tensor  # (scenes, SUBGOAL_COUNT, features): the subgoals' features

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.register_buffer("places", torch.zeros(shape.scenes, SUBGOAL_COUNT, shape.features))
        self.meta = nn.Sequential(
            nn.Linear(3 * EMBEDDING_SIZE, HIDDEN_SIZE), nn.ReLU(), nn.Linear(HIDDEN_SIZE, SUBGOAL_COUNT + 1)
        )

    def compute_option_values(self, views: Tensor, goals: Tensor) -> Tensor:
        """Return (N, SUBGOAL_COUNT + 1) Q-values: one per subgoal, then one for the goal itself."""
        return self.meta(fuse_embeddings(views, goals))
