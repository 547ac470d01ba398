"""Start and target states of lattice episodes, shared by training, evaluation and Gymnasium."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.lattice import Lattice
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.storage.scene_set import Room


def get_fixed_targets(room: Room, target_count: int) -> Sequence[Pose | int]:
    """Return the poses of `room.targets` or, if it lists none, seeds for sampling lattice states."""
    return [target.pose for target in room.targets[:target_count]] or range(target_count)


@contextmanager
def annotate_target_errors(room: Room) -> Iterator[None]:
    """Add `room.name` to a SceneError: the simulator reports only the pose, and a set has many rooms."""
    try:
        yield
    except SceneError as error:
        if not room.targets:
            raise
        raise SceneError(f"at the targets listed for {room.name}: {error}") from error


def resolve_pose(lattice: Lattice, pose_or_seed: Pose | int) -> Pose:
    return pose_or_seed if isinstance(pose_or_seed, Pose) else lattice.sample_pose(pose_or_seed)


def sample_start_states(
    step_distances: np.ndarray, sample_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample states whose entry in `step_distances`, the distance to the target, is finite and positive."""
    connected_states = np.flatnonzero(np.isfinite(step_distances) & (step_distances > 0))
    if not len(connected_states):
        raise SceneError("the target state is unreachable from every other state of the scene's lattice")
    return rng.choice(connected_states, sample_count)
