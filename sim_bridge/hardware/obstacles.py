"""Obstacles that can be added to any scene: boxes, panels and walking people."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.pose import Pose
from sim_bridge.backends.mesh.renderer import RenderScene
from sim_bridge.backends.surface import Surface

type Position = tuple[float, float]
type Color = tuple[int, int, int]

MAX_OBSTACLE_EXTENT = 100.0  # meters
PANEL_THICKNESS, PANEL_HEIGHT = 0.04, 2.0  # meters
WALKING_SPEED = 0.8  # m/s
YIELD_DISTANCE = 0.6  # meters between the centers of a person and the robot
YIELD_TIMEOUT = 2.0  # seconds that a person waits for the robot before reversing direction
_CLOCKWISE_CORNERS = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
# Indices of the four bottom and four top corners, counter-clockwise from outside: four sides, then the top.
_FACE_CORNERS = np.array([[1, 0, 4, 5], [2, 1, 5, 6], [3, 2, 6, 7], [0, 3, 7, 4], [7, 6, 5, 4]])
_FACE_BRIGHTNESS = np.array([0.85, 0.7, 0.8, 0.65, 1.0])


class Cuboid(NamedTuple):
    """An axis-aligned part of an obstacle, in the obstacle's frame, in meters."""

    center: Position
    size: Position
    min_z: float
    max_z: float
    color: Color

    @property
    def corners(self) -> np.ndarray:
        """The footprint's (4, 2) corners, clockwise."""
        return _CLOCKWISE_CORNERS * self.size / 2 + self.center

    def make_surface(self) -> Surface:
        corners = np.column_stack([np.tile(self.corners, (2, 1)), np.repeat([self.min_z, self.max_z], 4)])
        vertices = corners[_FACE_CORNERS.ravel()].astype(np.float32)
        faces = np.arange(len(vertices)).reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
        colors = np.full((len(vertices), 4), 255, np.uint8)
        colors[:, :3] = np.repeat(_FACE_BRIGHTNESS, 4)[:, None] * self.color
        return Surface(vertices, faces, colors, np.zeros((len(vertices), 2), np.float32))


class Obstacle:
    """A rigid body made of cuboids, at `pose` in the map frame."""

    def __init__(self, pose: Pose, parts: Sequence[Cuboid]) -> None:
        if not all(abs(value) < math.inf for value in pose):
            raise SceneError(f"the obstacle's pose={tuple(pose[:3])} must be finite")
        self.pose, self._parts = pose, parts

    @cached_property
    def render_scene(self) -> RenderScene:
        return RenderScene([part.make_surface() for part in self._parts])

    def get_outlines(self, pose: Pose, min_z: float, max_z: float) -> list[np.ndarray]:
        """Return the clockwise footprints of the parts between `min_z` and `max_z`, placed at `pose`."""
        return [
            pose.transform(part.corners)
            for part in self._parts
            if part.min_z <= max_z and part.max_z >= min_z
        ]

    def compute_distances(self, points: np.ndarray, max_z: float) -> np.ndarray:
        """Return the distance from (..., 2) `points` to the parts below `max_z`; it is 0 inside a part."""
        centers, sizes = np.array([part[:2] for part in self._parts if part.min_z <= max_z]).swapaxes(0, 1)
        offsets = Pose().relative_to(self.pose).transform(points)[..., None, :] - centers
        return np.linalg.norm((np.abs(offsets) - sizes / 2).clip(min=0), axis=-1).min(axis=-1)


class Box(Obstacle):
    """Moved furniture. `length` is along the heading of `pose`, which is the footprint's center."""

    def __init__(self, pose: Pose, length: float = 0.6, width: float = 0.6, height: float = 0.6) -> None:
        _validate_dimensions(length=length, width=width, height=height)
        super().__init__(pose, [Cuboid((0, 0), (length, width), 0, height, (190, 145, 95))])


class Panel(Obstacle):
    """A shut door between the positions `start` and `end`."""

    def __init__(self, start: Position, end: Position) -> None:
        length = math.dist(start, end)
        _validate_dimensions(length=length)
        center = Pose((start[0] + end[0]) / 2, (start[1] + end[1]) / 2, _compute_heading(start, end))
        super().__init__(
            center, [Cuboid((0, 0), (length, PANEL_THICKNESS), 0, PANEL_HEIGHT, (170, 130, 100))]
        )


class Person(Obstacle):
    """Walks back and forth along `waypoints` at `speed` m/s, and yields to the robot."""

    def __init__(self, waypoints: Sequence[Position], speed: float = WALKING_SPEED) -> None:
        self.waypoints = np.array(waypoints, float)
        if len(waypoints) < 2:
            raise SceneError(f"a person requires at least 2 waypoints, got {len(waypoints)}")
        segment_lengths = np.linalg.norm(np.diff(self.waypoints, axis=0), axis=1)
        _validate_dimensions(
            speed=speed, shortest_segment=segment_lengths.min(), longest_segment=segment_lengths.max()
        )
        self._waypoint_distances = np.concatenate([[0], segment_lengths.cumsum()])
        self._velocity, self._distance, self._waiting_seconds = speed, 0.0, 0.0
        parts = [
            *(Cuboid((0, y), (0.13, 0.13), 0, 0.85, (55, 65, 100)) for y in (-0.1, 0.1)),
            Cuboid((0, 0), (0.22, 0.36), 0.85, 1.48, (170, 60, 55)),
            *(Cuboid((0, y), (0.09, 0.08), 0.8, 1.45, (150, 50, 45)) for y in (-0.22, 0.22)),
            Cuboid((0, 0), (0.18, 0.16), 1.48, 1.72, (205, 160, 130)),
        ]
        super().__init__(Pose(*waypoints[0], _compute_heading(waypoints[0], waypoints[1])), parts)

    def interpolate_position(self, distance: float) -> Position:
        """Return the position at `distance` meters along the waypoints."""
        x, y = (float(np.interp(distance, self._waypoint_distances, axis)) for axis in self.waypoints.T)
        return x, y

    @property
    def path_length(self) -> float:
        return float(self._waypoint_distances[-1])

    def walk(self, duration: float, robot_pose: Pose) -> None:
        distance = min(max(self._distance + self._velocity * duration, 0), self.path_length)
        position = self.interpolate_position(distance)
        is_at_end = distance == self._distance
        if math.dist(position, robot_pose[:2]) < min(YIELD_DISTANCE, self.pose.distance_to(robot_pose)):
            self._waiting_seconds += duration
        elif not is_at_end:
            self.pose = Pose(*position, _compute_heading(self.pose[:2], position))
            self._distance, self._waiting_seconds = distance, 0.0
        if is_at_end or self._waiting_seconds >= YIELD_TIMEOUT:
            self._velocity, self._waiting_seconds = -self._velocity, 0.0


def parse_obstacle(text: str) -> Obstacle:
    """Parse the value of `--obstacle`."""
    kind, _, arguments = text.partition(":")
    try:
        values = [float(value) for value in arguments.split(",")]
    except ValueError:
        values = []
    if not all(map(math.isfinite, values)):
        values = []
    try:
        match kind, values:
            case "box", [x, y]:
                return Box(Pose(x, y))
            case "box", [x, y, yaw_deg, length, width, height]:
                return Box(Pose(x, y, math.radians(yaw_deg)), length, width, height)
            case "panel", [x1, y1, x2, y2]:
                return Panel((x1, y1), (x2, y2))
            case "person", [_, *_] if len(values) % 2 == 0:
                return Person(list(zip(values[::2], values[1::2], strict=True)))
    except SceneError as error:
        raise SceneError(f"obstacle={text!r}: {error}") from error
    raise SceneError(
        f"obstacle={text!r}: expected box:X,Y[,YAW,LENGTH,WIDTH,HEIGHT], panel:X1,Y1,X2,Y2 "
        "or person:X1,Y1,X2,Y2[,...], with finite numbers"
    )


def _compute_heading(start: Position, end: Position) -> float:
    return math.atan2(end[1] - start[1], end[0] - start[0])


def _validate_dimensions(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value <= MAX_OBSTACLE_EXTENT:
            raise SceneError(f"{name}={value:g} must be in (0, {MAX_OBSTACLE_EXTENT:g}]")
