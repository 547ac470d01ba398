"""A straight descending staircase in a walled shaft, with no floor at z = 0."""

import math

import numpy as np

from sim_bridge.backends.rooms import props, wall_decor
from sim_bridge.backends.rooms.builder import MeshBuilder
from sim_bridge.backends.rooms.floor_plan import DOORWAY_WIDTH, ROOM_HEIGHT, WALL_THICKNESS
from sim_bridge.backends.rooms.lighting import bake_lighting
from sim_bridge.backends.rooms.material import Material
from sim_bridge.backends.rooms.style import WHITE, Style
from sim_bridge.backends.surface import Surface

# Lengths are in meters.
_STEP_COUNT, _STEP_RISE, _STEP_RUN = 10, 0.18, 0.28
_NOSING_DEPTH = 0.05
_LANDING_DEPTH = 1.0
_HANDRAIL_HEIGHT = 0.9
_WIDTH = DOORWAY_WIDTH + 0.08  # the side walls end behind the door frame
_LENGTH = _STEP_COUNT * _STEP_RUN + _LANDING_DEPTH
_LANDING_Z = -(_STEP_COUNT + 1) * _STEP_RISE


def build_stairwell(doorway: MeshBuilder, style: Style) -> list[Surface]:
    """Build a stairwell behind an open doorway. `doorway` is its wall builder, with +y toward the floor."""
    # The origin is on the outer edge of the threshold, and the stairs descend along +y.
    builder = MeshBuilder(origin=doorway.origin, axes=doorway.axes).make_child(
        y=-WALL_THICKNESS / 2, yaw_deg=180
    )
    _add_steps(builder, style)
    _add_shaft(builder, style)
    corners = builder.transform_points(
        np.array([(-_WIDTH / 2, 0, _LANDING_Z), (_WIDTH / 2, _LENGTH, ROOM_HEIGHT)])
    )
    return bake_lighting(builder, corners.min(axis=0), corners.max(axis=0))


def _add_steps(builder: MeshBuilder, style: Style) -> None:
    tread_depth = _STEP_RUN - _NOSING_DEPTH
    for index in range(_STEP_COUNT):
        step = builder.make_child(y=index * _STEP_RUN, z=-(index + 2) * _STEP_RISE)
        step.add_box((0, tread_depth / 2, 0), (_WIDTH, tread_depth, _STEP_RISE), style.wood)
        step.add_box((0, _STEP_RUN - _NOSING_DEPTH / 2, 0), (_WIDTH, _NOSING_DEPTH, _STEP_RISE), WHITE)
    builder.add_horizontal_rectangle(
        (0, _LENGTH - _LANDING_DEPTH / 2, _LANDING_Z), _WIDTH, _LANDING_DEPTH, style.wood
    )
    tilt_deg = -90 - math.degrees(math.atan2(_STEP_RISE, _STEP_RUN))
    for side in (-1, 1):
        handrail = builder.make_child(side * (_WIDTH / 2 - 0.04), 0, _HANDRAIL_HEIGHT, tilt_deg=tilt_deg)
        handrail.add_cylinder((0, 0, 0), 0.025, _STEP_COUNT * math.hypot(_STEP_RISE, _STEP_RUN), style.wood)


def _add_shaft(builder: MeshBuilder, style: Style) -> None:
    wall_material, up = Material(style.wall_color), (0, 0, ROOM_HEIGHT - _LANDING_Z)
    x = _WIDTH / 2
    builder.add_rectangle((-x, 0, _LANDING_Z), (0, _LENGTH, 0), up, wall_material)
    builder.add_rectangle((-x, _LENGTH, _LANDING_Z), (_WIDTH, 0, 0), up, wall_material)
    builder.add_rectangle((x, _LENGTH, _LANDING_Z), (0, -_LENGTH, 0), up, wall_material)
    builder.add_rectangle((-x, _LENGTH, ROOM_HEIGHT), (_WIDTH, 0, 0), (0, -_LENGTH, 0), WHITE)
    # A mirrored shaft would intersect the steps. This panel approximates its reflection in a glossy floor,
    # and prevents the steps from showing through that floor.
    reflection_material = Material(0.85 * style.wall_color, is_emissive=True)
    corner = (-x, -wall_decor.WALL_OFFSET, -ROOM_HEIGHT)
    builder.add_rectangle(corner, (_WIDTH, 0, 0), (0, 0, ROOM_HEIGHT), reflection_material)
    far_wall = builder.make_child(y=_LENGTH, yaw_deg=180)
    wall_decor.add_picture(far_wall.make_child(z=0.9), style, 0.8, 1.0)
    wall_decor.add_picture(far_wall.make_child(z=_LANDING_Z + 1.0), style, 0.7, 0.7)
    builder.add_sphere((0, _LENGTH / 2, ROOM_HEIGHT - 0.08), 0.12, props.LAMPSHADE)
    builder.add_light((0, _LENGTH / 2, ROOM_HEIGHT - 0.5), 0.6 * props.LAMP_COLOR, 2.3)
