"""The furniture layout of each room type. Major items are allocated first, the rest where space remains."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from sim_bridge.backends.rooms import fixtures, furniture, props, wall_decor
from sim_bridge.backends.rooms.builder import MeshBuilder
from sim_bridge.backends.rooms.floor_plan import WALL_THICKNESS, FloorPlan, WallPosition
from sim_bridge.backends.rooms.style import WHITE, Style
from sim_bridge.backends.surface import Surface

# Distance from the 0.25 m grid's outermost reachable points to the walls, so that no view is too close.
WALL_MARGIN = 0.4
DOOR_CORNER_OFFSET = 0.75


def _choose_walls(plan: FloorPlan) -> tuple[int, int, int, int]:
    """Return the wall with the most free space, the opposite wall, and the two side walls."""
    walls = plan.style.rng.permutation(4).tolist()
    main_wall = max(walls, key=lambda wall: len(plan.find_free_offsets(wall, (1, 0.5, 1))))
    side_wall = (main_wall + plan.style.choose((1, 3))) % 4
    return main_wall, (main_wall + 2) % 4, side_wall, (side_wall + 2) % 4


def _add_floor_props(plan: FloorPlan, plant_count: int) -> None:
    for _ in range(plant_count):
        for builder in plan.allocate_space((0.56, 0.56, 1.25), clearance=0):
            props.add_plant(builder.make_child(y=0.28), plan.style, plan.style.rng.uniform(0.9, 1.4), 0.28)
    for builder in plan.allocate_space((0.36, 0.36, 0.5), clearance=0):
        props.add_basket(builder.make_child(y=0.19), plan.style)


def _add_bookcase(plan: FloorPlan, width: float) -> None:
    size = (width, 0.32, plan.style.rng.uniform(1.85, 2.1))
    for builder in plan.allocate_space(size):
        furniture.add_bookcase(builder, plan.style, size)


def _add_dresser(plan: FloorPlan, width: float, row_count: int) -> None:
    for builder in plan.allocate_space((width + 0.05, 0.44, 1.15)):
        props.add_prop_row(
            furniture.add_sideboard(builder, plan.style, (width, 0.4, 0.85), row_count), plan.style, width
        )


def _add_bedside_table(builder: MeshBuilder, style: Style) -> None:
    props.add_lamp(furniture.add_sideboard(builder, style, (0.42, 0.38, 0.54), row_count=2), style)


def furnish_living_room(plan: FloorPlan) -> list[Surface]:
    style, (main_wall, opposite_wall, side_wall, other_wall) = plan.style, _choose_walls(plan)
    width = style.rng.uniform(1.9, 2.3)
    for builder in plan.allocate_centered_space(main_wall, (width + 1.0, 0.9, 1.1), clearance=1.4):
        furniture.add_sofa(builder, style, width, style.upholstery_color)
        sign = style.choose((-1, 1))
        _add_bedside_table(builder.make_child(x=sign * (width / 2 + 0.27), y=0.05), style)
        props.add_lamp(builder.make_child(x=-sign * (width / 2 + 0.27), y=0.3), style, 1.6)
        furniture.add_rug(builder.make_child(y=1.65), style, width + 0.4, 1.8)
        top = furniture.add_table(builder.make_child(y=1.2), style, (1.0, 0.52, 0.42))
        props.add_prop_row(top, style, 0.85, (props.add_fruit_bowl, props.add_book_stack, props.add_plant))
    for builder in plan.allocate_centered_space(opposite_wall, (1.55, 0.44, 1.3)):
        furniture.add_television(furniture.add_sideboard(builder, style, (1.5, 0.4, 0.5)), style, 1.1)
    plan.add_window((side_wall, other_wall, opposite_wall), 2.0)
    for builder in plan.allocate_space((1.05, 1.05, 0.9), clearance=0.4):
        armchair = builder.make_child(y=0.53, yaw_deg=style.rng.uniform(-15, 15)).make_child(y=-0.44)
        furniture.add_sofa(armchair, style, 0.86, style.accent_colors[2])
    for builder in plan.allocate_centered_space(other_wall, (1.3, 0.3, 1.25)):
        furniture.add_fireplace(builder, style, 1.3)
    _add_bookcase(plan, 1.1)
    _add_dresser(plan, 1.0, row_count=1)
    _add_floor_props(plan, plant_count=2)
    return plan.build_surfaces()


def furnish_bedroom(plan: FloorPlan) -> list[Surface]:
    style, (main_wall, opposite_wall, side_wall, other_wall) = plan.style, _choose_walls(plan)
    width = style.rng.uniform(1.4, 1.7)
    for builder in plan.allocate_centered_space(main_wall, (width + 1.05, 2.05, 1.15), clearance=0.95):
        furniture.add_bed(builder, style, width, 2.0)
        furniture.add_rug(builder.make_child(y=1.95), style, width + 0.9, 1.6)
        for sign in (-1, 1):
            _add_bedside_table(builder.make_child(x=sign * (width / 2 + 0.3), y=0.03), style)
    plan.add_window((side_wall, other_wall, opposite_wall), 1.8)
    for builder in plan.allocate_space((1.1, 0.58, 2.1)):
        furniture.add_cupboard(builder, style, (1.1, 0.55, 2.1), style.choose([WHITE, style.wood]), 2)
        wall_decor.add_mirror(builder.make_child(0.3, 0.55, 0.6), style, 0.34, 1.25)
    for builder in plan.allocate_space((1.1, 0.8, 1.15), clearance=0.4):
        top = furniture.add_table(builder, style, (1.1, 0.55, 0.75))
        props.add_prop_row(top.make_child(y=-0.1), style, 1.0)
        furniture.add_chair(builder.make_child(y=0.8, yaw_deg=180), style, style.sample_patterned_fabric())
    _add_dresser(plan, 0.95, row_count=3)
    _add_bookcase(plan, 0.8)
    _add_floor_props(plan, plant_count=1)
    return plan.build_surfaces()


def furnish_kitchen(plan: FloorPlan) -> list[Surface]:
    style, (main_wall, opposite_wall, side_wall, other_wall) = plan.style, _choose_walls(plan)
    units = ["sink", "cooker"] + ["plain"] * int(style.rng.integers(2, 4))
    width = len(units) * fixtures.UNIT_SIZE
    for builder in plan.allocate_space((width, fixtures.UNIT_SIZE + 0.03, 2.5), 1.0, (main_wall,)):
        fixtures.add_counter(builder, style, style.rng.permutation(units).tolist())
        furniture.add_rug(builder.make_child(y=1.1), style, 1.6, 0.65)
    for builder in plan.allocate_space((0.72, 0.72, 2.0)):
        fixtures.add_fridge(builder, style)
    for builder in plan.allocate_space((1.9, 0.85, 1.1), 0.8, (opposite_wall, side_wall, other_wall)):
        top = furniture.add_table(builder.make_child(y=0.04), style, (1.1, 0.8, 0.75))
        props.add_prop_row(top, style, 0.85, (props.add_fruit_bowl, props.add_vase, props.add_jars))
        for sign in (-1, 1):
            furniture.add_chair(
                builder.make_child(sign * 0.86, 0.44, yaw_deg=sign * 90),
                style,
                style.sample_patterned_fabric(),
            )
    plan.add_window((side_wall, other_wall, opposite_wall), 1.4, has_curtains=False)
    _add_dresser(plan, 1.2, row_count=2)
    _add_bookcase(plan, 0.7)
    _add_floor_props(plan, plant_count=1)
    return plan.build_surfaces(tiled_floor=True)


def furnish_bathroom(plan: FloorPlan) -> list[Surface]:
    style, (main_wall, opposite_wall, side_wall, other_wall) = plan.style, _choose_walls(plan)
    for builder in plan.allocate_space((1.7, 0.78, 2.2), 0.7, (main_wall,)):
        fixtures.add_bathtub(builder, style, 1.65)
        furniture.add_rug(builder.make_child(y=1.15), style, 0.95, 0.55)
    for builder in plan.allocate_space((1.0, 0.5, 2.1)):
        fixtures.add_washstand(builder, style, 0.95)
    for builder in plan.allocate_space((0.65, 0.7, 1.1), clearance=0.5):
        fixtures.add_toilet(builder, style)
    plan.add_window((side_wall, other_wall, opposite_wall, main_wall), 1.0, has_curtains=False)
    for builder in plan.allocate_space((0.62, 0.62, 1.15), clearance=0.5):
        fixtures.add_washing_machine(builder)
        props.add_jars(builder.make_child(y=0.25, z=0.85), style)
    for builder in plan.allocate_space((0.75, 0.1, 0.75), clearance=0.3, bottom=0.45):
        wall_decor.add_towels(builder, style, 0.7)
    _add_floor_props(plan, plant_count=1)
    return plan.build_surfaces(tiled_floor=True, tiled_walls=True)


def sample_room_length(rng: Generator, min_length: float) -> float:
    return min_length + 2 * WALL_MARGIN + 0.25 * int(rng.integers(3))


def _build_single_room(
    furnish: Callable[[FloorPlan], list[Surface]], width: float, depth: float, rng: Generator
) -> list[Surface]:
    plan = FloorPlan(
        Style(rng),
        sample_room_length(rng, width),
        sample_room_length(rng, depth),
        (-WALL_MARGIN, -WALL_MARGIN),
    )
    wall = int(rng.integers(4))
    offset = plan.style.choose((DOOR_CORNER_OFFSET, plan.get_wall_length(wall) - DOOR_CORNER_OFFSET))
    plan.add_doorway(WallPosition(wall, offset), plan.style.sample_door_material())
    return furnish(plan)


def build_flat(rng: Generator) -> list[Surface]:
    """Build a 2 x 2 flat. Doorways join the living room to both neighbors, and bedroom to bathroom."""
    widths, depths = (
        (sample_room_length(rng, 4.5), sample_room_length(rng, 3.5)),
        (sample_room_length(rng, 4.0), sample_room_length(rng, 3.5)),
    )
    origins = [(-WALL_MARGIN, spans[0] + WALL_THICKNESS - WALL_MARGIN) for spans in (widths, depths)]
    plans = {}
    for column, row in np.ndindex(2, 2):
        # The bathroom, diagonally opposite the living room, is smaller.
        width, depth = widths[column] - column * row, depths[row] - column * row
        plan = plans[column, row] = FloorPlan(Style(rng), width, depth, (origins[0][column], origins[1][row]))
        plan.exterior_walls = (1 if column else 3, 2 if row else 0)
    kitchen_cell, bedroom_cell = ((1, 0), (0, 1)) if rng.random() < 0.5 else ((0, 1), (1, 0))
    for first, second in (((0, 0), kitchen_cell), ((0, 0), bedroom_cell), (bedroom_cell, (1, 1))):
        first_plan, second_plan = plans[first], plans[second]
        offset = DOOR_CORNER_OFFSET + rng.uniform(0, 0.25)
        if first[0] != second[0]:
            first_plan.add_doorway(WallPosition(1, offset))
            second_plan.add_doorway(WallPosition(3, second_plan.depth - offset))
        else:
            first_plan.add_doorway(WallPosition(2, first_plan.width - offset))
            second_plan.add_doorway(WallPosition(0, offset))
    return (
        furnish_living_room(plans[0, 0])
        + furnish_kitchen(plans[kitchen_cell])
        + furnish_bedroom(plans[bedroom_cell])
        + furnish_bathroom(plans[1, 1])
    )


ROOM_LAYOUTS: dict[str, Callable[[Generator], list[Surface]]] = {
    "kitchen": partial(_build_single_room, furnish_kitchen, 3.5, 3.0),
    "living_room": partial(_build_single_room, furnish_living_room, 4.25, 3.25),
    "bedroom": partial(_build_single_room, furnish_bedroom, 3.75, 3.5),
    "bathroom": partial(_build_single_room, furnish_bathroom, 2.5, 2.0),
    "flat": build_flat,
}
