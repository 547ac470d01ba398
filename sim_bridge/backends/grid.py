"""The FloorPlan1 grid world of Skov (2018). Frames are egocentric top-down views of the grid."""

import math

import cv2
import numpy as np

from nav_rl_ros.core.camera import Camera, Image
from nav_rl_ros.core.lattice import Lattice
from nav_rl_ros.core.motion import LATTICE_STEP, Action, Motion, Outcome, Result
from nav_rl_ros.core.observation_spec import NORTH
from nav_rl_ros.core.pose import Pose
from sim_bridge.backends.checks import validate_pose

GRID_LAYOUT = (
    ".........",
    ".........",
    "...#.#..#",
    "..#####.#",
    "..#####.#",
    "..#####.#",
    ".......G#",
)
VISIBLE_CELL_COUNT = 5  # per frame side


def cell_to_pose(x: int, y: int) -> Pose:
    """Return the pose of a cell in the study's 1-based coordinates: `x` rightward and `y` downward."""
    return Pose(x * LATTICE_STEP, -y * LATTICE_STEP, NORTH)


def _find_cell_poses(symbols: str) -> list[Pose]:
    return [
        cell_to_pose(x, y)
        for y, row in enumerate(GRID_LAYOUT, 1)
        for x, symbol in enumerate(row, 1)
        if symbol in symbols
    ]


class _GridLattice(Lattice):
    def sample_pose(self, seed: int) -> Pose:
        """Return the study's goal for `seed` 0, the first fixed target, and a random pose otherwise."""
        return super().sample_pose(seed) if seed else _find_cell_poses("G")[0]


class GridSimulator:
    def __init__(self, camera: Camera) -> None:
        cells = _find_cell_poses(".G")
        indexed_cells = list(enumerate(cells))
        edges = [
            (i, j)
            for i, first in indexed_cells
            for j, second in indexed_cells
            if first.distance_to(second) == LATTICE_STEP
        ]
        self.camera, self.lattice = camera, _GridLattice.from_cells([cell[:2] for cell in cells], edges)
        self.pose = self.lattice.poses[0]
        self._cell_colors = np.random.default_rng(0).integers(
            60, 256, (len(GRID_LAYOUT), len(GRID_LAYOUT[0]), 3), np.uint8
        )
        self._cell_colors[np.array([list(row) for row in GRID_LAYOUT]) == "#"] = 30

    def set_pose(self, pose: Pose) -> None:
        self.pose = self._snap_to_lattice(pose)

    def move(self, motion: Motion) -> Result:
        if motion.action == Action.STOP:
            return Result(Outcome.DONE)
        step_size = LATTICE_STEP if motion.action.translates else math.pi / 2
        if motion.action in (Action.LOOK_UP, Action.LOOK_DOWN) or not abs(motion.amount - step_size) < 1e-3:
            return Result(
                Outcome.REJECTED,
                f"unsupported motion {motion}: the grid allows only single steps and 90-degree turns",
            )
        state = self.lattice.find_state(self.pose.after(motion))
        if state is None:
            return Result(Outcome.BLOCKED, "an obstacle blocks the path")
        self.pose = self.lattice.poses[state]
        return Result(Outcome.DONE)

    def render(self, pose: Pose | None = None) -> Image:
        """Render the top-down view with the robot's heading pointing up."""
        x, y, yaw, _ = self._snap_to_lattice(pose) if pose else self.pose
        size, cos, sin = (self.camera.width, self.camera.height), math.cos(yaw), math.sin(yaw)
        pixel_to_cell = np.array([[sin, -cos], [cos, sin]]).round() * VISIBLE_CELL_COUNT / size
        translation = np.array([x, -y]) / LATTICE_STEP - 1 - pixel_to_cell @ (np.array(size) - 1) / 2
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            self._cell_colors, np.column_stack([pixel_to_cell, translation]), size, flags=flags
        )

    def close(self) -> None:
        """There are no resources to release."""

    def _snap_to_lattice(self, pose: Pose) -> Pose:
        return self.lattice.poses[self.lattice.get_state(validate_pose(pose))]
