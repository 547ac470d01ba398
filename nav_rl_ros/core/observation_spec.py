"""The observation types of a lattice network, and the action space of each."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.lattice import BLOCKED, Lattice
from nav_rl_ros.core.motion import LATTICE_MOTIONS, LATTICE_STEP, Action, Motion
from nav_rl_ros.core.pose import Pose, wrap_angle

ObservationKind = Literal["frames", "panorama", "pose", "position"]

NORTH = math.pi / 2
# North, west, south and east, for a robot that faces north. Panorama frames have the same order.
COMPASS_MOTIONS = tuple(
    Motion(action, LATTICE_STEP)
    for action in (Action.MOVE_AHEAD, Action.MOVE_LEFT, Action.MOVE_BACK, Action.MOVE_RIGHT)
)
LEFT_TURN = Motion(Action.ROTATE_LEFT, math.pi / 2)


@dataclass(frozen=True)
class ObservationSpec:
    kind: ObservationKind
    scene_count: int

    @property
    def uses_compass_motions(self) -> bool:
        """Whether the robot always faces north, so that each cell is one state."""
        return self.kind in ("panorama", "position")

    @property
    def uses_camera(self) -> bool:
        return self.kind in ("frames", "panorama")

    @property
    def motions(self) -> tuple[Motion, ...]:
        return COMPASS_MOTIONS if self.uses_compass_motions else LATTICE_MOTIONS

    def get_feature_size(self, frame_feature_size: int) -> int:
        return len(self.compute_features(0, Pose(), lambda _: np.zeros(frame_feature_size)))

    def compute_features(
        self, scene_index: int, pose: Pose, encode_frame: Callable[[Pose], np.ndarray]
    ) -> np.ndarray:
        """Return the observation vector at `pose`.

        `encode_frame` returns the frame features at a pose. Its last call receives `pose` itself.
        """
        if self.kind == "frames":
            return encode_frame(pose)
        if self.kind == "panorama":
            frame_features = [
                encode_frame(pose._replace(yaw=wrap_angle(pose.yaw + quarter_turns * math.pi / 2)))
                for quarter_turns in (3, 2, 1, 0)
            ]
            return np.concatenate(frame_features[::-1])
        heading = [] if self.uses_compass_motions else [math.cos(pose.yaw), math.sin(pose.yaw)]
        return np.array([pose.x, pose.y, *heading, *np.eye(self.scene_count)[scene_index]], np.float32)

    def get_canonical_pose(self, pose: Pose) -> Pose:
        """Return the pose of the state that represents `pose`."""
        return pose._replace(yaw=NORTH) if self.uses_compass_motions else pose

    def convert_lattice(self, lattice: Lattice) -> Lattice:
        """Convert `lattice` from LATTICE_MOTIONS to the states and transitions of `self.motions`."""
        if not self.uses_compass_motions:
            return lattice
        states = np.array(
            [
                state
                for state, pose in enumerate(lattice.poses)
                if pose.key == self.get_canonical_pose(pose).key
            ]
        )
        if not len(states):
            raise SceneError("compass motions require a lattice with north-facing states")
        compass_lattice = Lattice(
            [lattice.poses[state] for state in states], np.full((len(states), 4), BLOCKED)
        )
        for direction in range(4):
            for cell, next_state in enumerate(lattice.transitions[states, 0].tolist()):
                if next_state != BLOCKED:
                    compass_lattice.transitions[cell, direction] = compass_lattice.get_state(
                        self.get_canonical_pose(lattice.poses[next_state])
                    )
            states = lattice.transitions[states, LATTICE_MOTIONS.index(LEFT_TURN)]
        return compass_lattice
