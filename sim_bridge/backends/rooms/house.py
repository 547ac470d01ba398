"""A house: furnished rooms along a corridor with identical doors, a glossy floor and an open stairwell."""

from typing import override

import numpy as np
from numpy.random import Generator

from sim_bridge.backends.rooms import furniture, layouts, props, textures, wall_decor
from sim_bridge.backends.rooms.floor_plan import WALL_THICKNESS, FloorPlan, WallPosition
from sim_bridge.backends.rooms.layouts import DOOR_CORNER_OFFSET, WALL_MARGIN, sample_room_length
from sim_bridge.backends.rooms.material import Material
from sim_bridge.backends.rooms.reflection import make_glossy, mirror_surfaces
from sim_bridge.backends.rooms.stairwell import build_stairwell
from sim_bridge.backends.rooms.style import Style
from sim_bridge.backends.surface import Surface

_SOUTH, _EAST, _NORTH, _WEST = range(4)
_BAYS_PER_SIDE = 3  # a bay is the length of corridor wall that one room occupies, and has two doorways
_CORRIDOR_WIDTH = 1.8  # meters
_REFLECTANCE_RANGE = (0.25, 0.4)
_FLOOR_TEXTURE_SIZE, _TILES_PER_SIDE = 256, 4  # pixels and tiles across the corridor
# Square meters. Rooms are reflected only through their doorways, so smaller details are omitted for speed.
_MIN_REFLECTED_ROOM_TRIANGLE_AREA = 0.004
# Each room's furnishing function, and the minimum width and depth passed to `sample_room_length`.
_ROOMS = (
    (layouts.furnish_living_room, 4.25, 3.5),
    (layouts.furnish_kitchen, 3.5, 3.0),
    (layouts.furnish_bedroom, 3.75, 3.5),
    (layouts.furnish_bedroom, 3.75, 3.5),
    (layouts.furnish_bathroom, 2.5, 2.25),
)


class _Corridor(FloorPlan):
    """A corridor along x. `door_xs` are the doorway centers on both long walls, from its west end."""

    def __init__(self, style: Style, bay_length: float) -> None:
        length = _BAYS_PER_SIDE * bay_length - WALL_THICKNESS
        super().__init__(style, length, _CORRIDOR_WIDTH, (-WALL_MARGIN, -WALL_MARGIN))
        self._door_spacing = bay_length / 2
        self.door_xs = DOOR_CORNER_OFFSET + self._door_spacing * np.arange(2 * _BAYS_PER_SIDE)
        self._gap_xs = self.door_xs[:-1] + self._door_spacing / 2
        shape, tile_counts = (_FLOOR_TEXTURE_SIZE,) * 2, (_TILES_PER_SIDE,) * 2
        tile_color = style.choose([style.floor_color, style.feature_color, style.wall_color]) * 0.7
        tiles = textures.make_tile_texture(style.rng, shape, tile_counts, tile_color, tile_color[None])
        self.floor_texture = np.dstack([tiles, np.full(shape, 255, np.uint8)])

    def get_wall_position(self, wall: int, x: float) -> WallPosition:
        """Return the position on the long wall `wall` that is `x` meters from the west end."""
        return WallPosition(wall, x if wall == _SOUTH else self.width - x)

    def add_furniture(self) -> None:
        """Furnish some gaps between the doors of one wall only, so that the corridor stays passable."""
        style, wall = self.style, self.style.choose((_SOUTH, _NORTH))
        sideboard, table, plant = (
            self.make_wall_builder(self.get_wall_position(wall, x))
            for x in style.rng.choice(self._gap_xs, 3, replace=False)
        )
        props.add_prop_row(furniture.add_sideboard(sideboard, style, (0.9, 0.36, 0.8)), style, 0.9)
        props.add_prop_row(furniture.add_table(table, style, (0.9, 0.36, 0.75)), style, 0.9)
        props.add_plant(plant.make_child(y=0.24), style, 1.1, 0.22)

    @override
    def _decorate_wall(self, wall: int) -> None:
        if wall in (_EAST, _WEST):
            super()._decorate_wall(wall)
            return
        for x in self._gap_xs[self.style.rng.random(len(self._gap_xs)) < 0.5]:
            builder = self.make_wall_builder(self.get_wall_position(wall, x))
            wall_decor.add_picture(builder.make_child(z=1.3), self.style, 0.8, 0.6)

    @override
    def _add_floor(self, is_tiled: bool) -> None:
        material = Material(texture=self.floor_texture, tile_size=self.depth)
        self.builder.add_horizontal_rectangle(
            (self.width / 2, self.depth / 2, 0), self.width, self.depth, material
        )

    @override
    def _add_ceiling_lamps(self) -> None:
        shade_material = self.style.sample_accent_material()
        for x in self._gap_xs:
            self._add_pendant_lamp(x, self.depth / 2, shade_material)


def _make_room_plan(corridor: _Corridor, wall: int, door_x: float, width: float, depth: float) -> FloorPlan:
    """Return the plan of a room behind the corridor's `wall`, with its doorway at `door_x`."""
    y = corridor.depth + WALL_THICKNESS if wall == _NORTH else -WALL_THICKNESS - depth
    corner = corridor.builder.transform_points((door_x - DOOR_CORNER_OFFSET, y, 0))
    plan = FloorPlan(Style(corridor.style.rng), width, depth, (corner[0], corner[1]))
    plan.exterior_walls = (wall,)
    plan.add_doorway(
        WallPosition(_SOUTH, DOOR_CORNER_OFFSET)
        if wall == _NORTH
        else WallPosition(_NORTH, width - DOOR_CORNER_OFFSET)
    )
    return plan


def build_house(rng: Generator) -> list[Surface]:
    """Build five rooms in six bays. The stairwell is in the remaining bay or at the corridor's east end."""
    sizes = [(sample_room_length(rng, width), sample_room_length(rng, depth)) for _, width, depth in _ROOMS]
    corridor = _Corridor(Style(rng), max(width for width, _ in sizes) + WALL_THICKNESS)
    bays = [(wall, door_x) for wall in (_SOUTH, _NORTH) for door_x in corridor.door_xs[::2]]
    *room_bays, empty_bay = (bays[index] for index in rng.permutation(len(bays)))
    room_surfaces = []
    for (furnish, *_), size, bay in zip(_ROOMS, sizes, room_bays, strict=True):
        corridor.add_doorway(corridor.get_wall_position(*bay))
        room_surfaces += furnish(_make_room_plan(corridor, *bay, *size))

    stair_position, closed_position = (
        corridor.get_wall_position(*empty_bay),
        WallPosition(_EAST, corridor.depth / 2),
    )
    if rng.random() < 0.5:
        stair_position, closed_position = closed_position, stair_position
    corridor.add_doorway(stair_position)
    stairwell_surfaces = build_stairwell(corridor.make_wall_builder(stair_position), corridor.style)

    door_material = corridor.style.sample_door_material()
    corridor.add_doorway(closed_position, door_material)
    for wall in (_SOUTH, _NORTH):
        for door_x in corridor.door_xs[1::2]:
            corridor.add_doorway(corridor.get_wall_position(wall, door_x), door_material)
    corridor.exterior_walls = (_WEST,)
    corridor.add_window((_WEST,), 1.2, has_curtains=False)
    corridor.add_furniture()
    reflectance = rng.uniform(*_REFLECTANCE_RANGE)
    corridor_surfaces = [
        make_glossy(surface, reflectance) if surface.texture is corridor.floor_texture else surface
        for surface in corridor.build_surfaces()
    ]
    return [
        *corridor_surfaces,
        *room_surfaces,
        *stairwell_surfaces,
        *mirror_surfaces(corridor_surfaces),
        *mirror_surfaces(room_surfaces, _MIN_REFLECTED_ROOM_TRIANGLE_AREA),
    ]
