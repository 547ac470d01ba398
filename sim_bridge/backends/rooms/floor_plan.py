"""One rectangular room: its walls, floor and ceiling, and the allocation of its free space."""

import itertools
from typing import NamedTuple

import numpy as np

from sim_bridge.backends.rooms import props, textures, wall_decor
from sim_bridge.backends.rooms.builder import MeshBuilder
from sim_bridge.backends.rooms.lighting import bake_lighting
from sim_bridge.backends.rooms.material import Material
from sim_bridge.backends.rooms.style import BLACK, WHITE, Style
from sim_bridge.backends.surface import Surface

ROOM_HEIGHT = 2.6
WALL_THICKNESS = 0.2
WALLS = (0, 1, 2, 3)  # south, east, north, west; offsets along each run counterclockwise around the room
DOORWAY_WIDTH = 1.1  # wide enough that a lattice row or column always passes through
_PLACEMENT_STEP = 0.05
_EYE_LEVEL_RANGE = (1.35, 1.95)
_TILED_HEIGHT = 1.2


class WallPosition(NamedTuple):
    wall: int
    offset: float


class FloorPlan:
    def __init__(self, style: Style, width: float, depth: float, corner: tuple[float, float]) -> None:
        self.style, self.width, self.depth = style, width, depth
        self.builder = MeshBuilder().make_child(*corner)
        self.exterior_walls: tuple[int, ...] = WALLS  # the walls that may have windows
        self._furniture_boxes: list[np.ndarray] = []  # bounding boxes, as min and max corners
        self._clearance_boxes: list[np.ndarray] = []
        self._openings: dict[int, list[tuple[float, float]]] = {wall: [] for wall in WALLS}

    def get_wall_length(self, wall: int) -> float:
        return self.depth if wall % 2 else self.width

    def make_wall_builder(self, position: WallPosition) -> MeshBuilder:
        """Return a builder on the floor at `position`, with +y pointing into the room."""
        x, y = ((0, 0), (self.width, 0), (self.width, self.depth), (0, self.depth))[position.wall]
        return self.builder.make_child(x, y, yaw_deg=90 * position.wall).make_child(x=position.offset)

    def reserve_space(
        self, position: WallPosition, size: tuple, clearance: float = 0.0, bottom: float = 0.0
    ) -> MeshBuilder:
        """Reserve `size` (width, depth, height) at `position`, plus `clearance` meters in front of it."""
        object_box, clearance_box = self._compute_bounding_boxes(
            self.make_wall_builder(position), size, clearance, bottom
        )
        self._furniture_boxes.append(object_box)
        if clearance:
            self._clearance_boxes.append(clearance_box)
        return self.make_wall_builder(position).make_child(z=bottom)

    def find_free_offsets(
        self, wall: int, size: tuple, clearance: float = 0.0, bottom: float = 0.0
    ) -> np.ndarray:
        """Return the offsets along `wall` at which an object of `size` fits."""
        offsets = np.arange(
            size[0] / 2 + _PLACEMENT_STEP, self.get_wall_length(wall) - size[0] / 2, _PLACEMENT_STEP
        )
        wall_builder = self.make_wall_builder(WallPosition(wall, 0))
        object_box, clearance_box = (
            box + offsets[:, None, None] * wall_builder.axes[0]
            for box in self._compute_bounding_boxes(wall_builder, size, clearance, bottom)
        )
        collisions = _find_overlaps(object_box, self._furniture_boxes + self._clearance_boxes)
        return offsets[
            ~(collisions | _find_overlaps(clearance_box, self._furniture_boxes if clearance else []))
        ]

    def allocate_space(
        self, size: tuple, clearance: float = 0.6, walls: tuple = WALLS, bottom: float = 0.0
    ) -> list[MeshBuilder]:
        """Reserve a random position against one of `walls`. Return [its builder], or [] if none is free."""
        for wall in self.style.rng.permutation(walls).tolist():
            offsets = self.find_free_offsets(wall, size, clearance, bottom)
            if len(offsets):
                # Adjacent to a neighbor, to avoid fragmenting the remaining wall space.
                offset = self.style.choose([offsets[0], offsets[-1]])
                return [self.reserve_space(WallPosition(wall, offset), size, clearance, bottom)]
        return []

    def allocate_centered_space(
        self, wall: int, size: tuple, clearance: float = 0.6, bottom: float = 0.0
    ) -> list[MeshBuilder]:
        """Like `allocate_space`, but near the center of `wall`."""
        offsets = self.find_free_offsets(wall, size, clearance, bottom)
        preferred_offset = self.get_wall_length(wall) / 2 + self.style.rng.uniform(-0.3, 0.3)
        nearest = offsets[np.argsort(abs(offsets - preferred_offset), kind="stable")[:1]]
        return [self.reserve_space(WallPosition(wall, offset), size, clearance, bottom) for offset in nearest]

    def add_doorway(self, position: WallPosition, door_material: Material | None = None) -> None:
        """Add a doorway with a closed door of `door_material`, or an open doorway if it is None."""
        width = 0.86 if door_material else DOORWAY_WIDTH
        builder = self.reserve_space(
            position, (width + 0.2, 0.05, wall_decor.DOOR_HEIGHT + 0.1), clearance=1.0
        )
        self._openings[position.wall].append(
            (position.offset - width / 2 - 0.04, position.offset + width / 2 + 0.04)
        )
        wall_decor.add_door_frame(builder, width, WALL_THICKNESS / 2)
        builder.add_horizontal_rectangle(
            (0, -WALL_THICKNESS / 4, 0), width, WALL_THICKNESS / 2, self.style.wood
        )
        if door_material:
            wall_decor.add_door(builder, width, door_material)

    def add_window(self, walls: tuple, width: float, has_curtains: bool = True) -> None:
        """Add a window to the first of `walls` that is an exterior wall with enough free space."""
        sill_height, height = (0.95, 1.25) if has_curtains else (1.25, 0.9)
        bottom = 0.0 if has_curtains else sill_height
        for wall in (wall for wall in walls if wall in self.exterior_walls):
            for builder in self.allocate_centered_space(
                wall, (width, 0.14, sill_height + height + 0.1 - bottom), 0.3, bottom
            ):
                wall_decor.add_window(
                    builder.make_child(z=sill_height - bottom), self.style, width, height, has_curtains
                )
                if has_curtains:
                    wall_decor.add_radiator(builder, width - 0.8)
                return

    def build_surfaces(self, tiled_floor: bool = False, tiled_walls: bool = False) -> list[Surface]:
        """Decorate the remaining wall space, add the walls, floor and ceiling, and bake the lighting."""
        feature_wall = self.style.choose(WALLS)
        for wall in WALLS:
            self._decorate_wall(wall)
            self._add_wall(wall, wall == feature_wall, tiled_walls)
        self._add_floor(tiled_floor)
        self._add_ceiling()
        return bake_lighting(
            self.builder,
            self.builder.origin,
            self.builder.transform_points((self.width, self.depth, ROOM_HEIGHT)),
        )

    @staticmethod
    def _compute_bounding_boxes(
        builder: MeshBuilder, size: tuple, clearance: float, bottom: float
    ) -> list[np.ndarray]:
        width, depth, height = size
        object_box = [(-width / 2, 0, bottom), (width / 2, depth, bottom + height)]
        clearance_box = [(-width / 2, depth, bottom), (width / 2, depth + clearance, bottom + min(height, 1))]
        return [
            np.sort(builder.transform_points(np.array(corners)), axis=0)
            for corners in (object_box, clearance_box)
        ]

    def _decorate_wall(self, wall: int) -> None:
        """Fill `wall` at eye level so that no view is textureless, and add a socket for low cameras."""
        style, rng = self.style, self.style.rng
        min_height, max_height = _EYE_LEVEL_RANGE
        for max_width in (1.15, 0.75, 0.75, 0.75, 0.7, 0.6, 0.55, 0.5, 0.45, 0.4, 0.35):
            width = max_width * rng.uniform(0.9, 1)
            for builder in self.allocate_space(
                (width, 0.06, max_height - min_height), 0, (wall,), min_height
            ):
                inner_width, type_sample = width - 0.12, rng.random()
                if type_sample < 0.2 and 0.5 < width < 0.8:
                    wall_decor.add_shelves(builder.make_child(z=-0.03), style, inner_width)
                elif type_sample < 0.15 and width < 0.5:
                    wall_decor.add_clock(builder.make_child(z=0.15), style, inner_width)
                elif width < 0.5:
                    for z in (-0.08, 0.3):
                        wall_decor.add_picture(builder.make_child(z=z), style, inner_width, 0.32)
                else:
                    height = rng.uniform(0.55, 0.78)
                    wall_decor.add_picture(
                        builder.make_child(z=rng.uniform(-0.1, 0)), style, inner_width, height
                    )
        for builder in self.allocate_space((0.5, 0.05, 0.1), 0, (wall,), 0.22):
            wall_decor.add_socket(builder)

    def _add_wall(self, wall: int, is_feature_wall: bool, is_tiled: bool) -> None:
        style, length, builder = (
            self.style,
            self.get_wall_length(wall),
            self.make_wall_builder(WallPosition(wall, 0)),
        )
        tint = (3 * style.wall_color + style.feature_color) / 4
        color = style.feature_color if is_feature_wall else style.choose([style.wall_color, tint])
        texture = textures.make_wall_texture(
            style.rng, length, ROOM_HEIGHT, color, WHITE.color if is_feature_wall else tint * 0.9
        )
        if is_tiled:
            row_count = round(len(texture) * _TILED_HEIGHT / ROOM_HEIGHT)
            tile_counts, tile_color = (8, round(length / 0.15)), (style.feature_color + 2) / 3
            texture[-row_count:] = textures.make_tile_texture(
                style.rng, (row_count, texture.shape[1]), tile_counts, tile_color, style.accent_colors
            )
        edges = [0, *np.ravel(sorted(self._openings[wall])), length]
        for segment_index, (start, end) in enumerate(itertools.pairwise(edges)):
            span, bottom = end - start, wall_decor.DOOR_HEIGHT + 0.04 if segment_index % 2 else 0
            crop = ((1 - end / length, bottom / ROOM_HEIGHT), (span / length, 1 - bottom / ROOM_HEIGHT))
            builder.add_rectangle(
                (end, 0, bottom),
                (-span, 0, 0),
                (0, 0, ROOM_HEIGHT - bottom),
                Material(texture=texture),
                0.2,
                crop,
            )
            if not bottom:
                builder.add_box((start + span / 2, 0.0125, 0), (span, 0.025, 0.11), WHITE)
        builder.add_box((length / 2, 0.025, ROOM_HEIGHT - 0.08), (length, 0.05, 0.08), WHITE)

    def _add_floor(self, is_tiled: bool) -> None:
        style = self.style
        if is_tiled:
            tile_counts = (round(self.depth / 0.33), round(self.width / 0.33))
            texture = textures.make_tile_texture(
                style.rng, (512, 512), tile_counts, style.wall_color * 0.88, style.accent_colors
            )
        else:
            texture = textures.make_plank_texture(style.rng, self.width, self.depth, style.floor_color)
        self.builder.add_horizontal_rectangle(
            (self.width / 2, self.depth / 2, 0), self.width, self.depth, Material(texture=texture)
        )

    def _add_ceiling(self) -> None:
        self.builder.add_rectangle(
            (0, self.depth, ROOM_HEIGHT), (self.width, 0, 0), (0, -self.depth, 0), WHITE
        )
        self._add_ceiling_lamps()

    def _add_ceiling_lamps(self) -> None:
        x, y = self.style.rng.uniform(0.4, 0.6, 2) * (self.width, self.depth)
        self._add_pendant_lamp(x, y, self.style.sample_accent_material())

    def _add_pendant_lamp(self, x: float, y: float, shade_material: Material) -> None:
        pendant = self.builder.make_child(x, y, ROOM_HEIGHT - 0.45)
        pendant.add_cylinder((0, 0, 0.2), 0.008, 0.25, BLACK)
        pendant.add_revolved_surface(
            (0, 0, 0), [(0.26, 0), (0.22, 0.1), (0.12, 0.19), (0, 0.22)], shade_material
        )
        pendant.add_revolved_surface((0, 0, 0), [(0, -0.04), (0.15, -0.02), (0.26, 0)], props.LAMPSHADE)
        pendant.add_light((0, 0, -0.2), np.array([0.62, 0.57, 0.48]), 2.3)


def _find_overlaps(boxes: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
    """Return whether each of `boxes`, of shape (N, 2, 3), intersects any of `others`."""
    other_boxes = np.reshape(others, (1, -1, 2, 3))
    overlap_sizes = np.minimum(boxes[:, None, 1], other_boxes[:, :, 1]) - np.maximum(
        boxes[:, None, 0], other_boxes[:, :, 0]
    )
    return (overlap_sizes > 1e-6).all(axis=-1).any(axis=-1)
