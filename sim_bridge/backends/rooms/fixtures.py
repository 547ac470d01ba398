"""Kitchen and bathroom fixtures."""

import numpy as np

from sim_bridge.backends.rooms import props, textures, wall_decor
from sim_bridge.backends.rooms.builder import MeshBuilder
from sim_bridge.backends.rooms.furniture import add_cupboard, add_sideboard
from sim_bridge.backends.rooms.material import Material
from sim_bridge.backends.rooms.style import BLACK, STEEL, WHITE, Style

UNIT_SIZE = 0.6  # the width and depth of a kitchen unit
_WORKTOP_HEIGHT = 0.9
_WATER = Material(np.array([0.62, 0.82, 0.88]))
_KITCHEN_PROPS = (props.add_jars, props.add_fruit_bowl, props.add_plant, props.add_jars, props.add_vase)


def add_tap(builder: MeshBuilder) -> None:
    builder.add_cylinder((0, 0, 0), 0.016, 0.26, STEEL)
    builder.add_box((0, 0.07, 0.24), (0.03, 0.17, 0.025), STEEL)
    for x in (-0.08, 0.08):
        builder.add_sphere((x, 0, 0.04), 0.028, STEEL)


def add_counter(builder: MeshBuilder, style: Style, units: list[str]) -> None:
    """Add a row of `units`, each "sink", "cooker" or "plain", with tiles and cupboards above."""
    width, rng = UNIT_SIZE * len(units), style.rng
    door_material = Material(style.feature_color)
    worktop_material = Material(WHITE.color, textures.make_stone_texture(rng), tile_size=1.2)
    splashback = textures.make_tile_texture(
        rng, (128, 512), (6, 5 * len(units)), WHITE.color, style.accent_colors
    )
    builder.add_vertical_rectangle(
        (0, wall_decor.WALL_OFFSET, _WORKTOP_HEIGHT), width, 0.7, Material(texture=splashback)
    )
    builder.add_box((0, 0.25, 0), (width, 0.5, 0.1), Material(style.feature_color / 2))
    for index, unit_type in enumerate(units):
        unit = builder.make_child(x=(index + 0.5) * UNIT_SIZE - width / 2)
        unit.add_light((0, 0.45, 1.35), 0.22 * props.LAMP_COLOR, 0.45)
        if unit_type == "cooker":
            _add_cooker(unit, style)
            continue
        column_count, row_count = (2, 1) if unit_type == "sink" else style.choose([(1, 3), (1, 1), (1, 2)])
        add_cupboard(
            unit.make_child(z=0.1),
            style,
            (UNIT_SIZE, UNIT_SIZE - 0.04, _WORKTOP_HEIGHT - 0.14),
            door_material,
            column_count,
            row_count,
        )
        unit.add_box(
            (0, UNIT_SIZE / 2, _WORKTOP_HEIGHT - 0.04), (UNIT_SIZE, UNIT_SIZE, 0.04), worktop_material
        )
        if unit_type == "sink":
            basin = unit.make_child(y=0.16, z=_WORKTOP_HEIGHT, tilt_deg=-90).make_child(y=-0.035)
            wall_decor.add_framed_panel(basin, 0.5, 0.38, STEEL, Material(STEEL.color * 0.55))
            add_tap(unit.make_child(y=0.11, z=_WORKTOP_HEIGHT))
        else:
            props.add_prop_row(
                unit.make_child(y=0.22, z=_WORKTOP_HEIGHT), style, UNIT_SIZE - 0.04, _KITCHEN_PROPS
            )
        if index % 2:
            wall_decor.add_shelves(unit.make_child(z=1.55), style, UNIT_SIZE - 0.04)
        else:
            add_cupboard(
                unit.make_child(z=1.55), style, (UNIT_SIZE, 0.32, 0.7), WHITE, int(rng.integers(1, 3))
            )


def _add_cooker(builder: MeshBuilder, style: Style) -> None:
    builder.add_box((0, 0.28, 0.1), (UNIT_SIZE, 0.56, _WORKTOP_HEIGHT - 0.14), STEEL)
    builder.add_box((0, UNIT_SIZE / 2, _WORKTOP_HEIGHT - 0.04), (UNIT_SIZE, UNIT_SIZE, 0.04), BLACK)
    wall_decor.add_framed_panel(builder.make_child(y=0.55, z=0.2), 0.52, 0.46, STEEL, BLACK)
    builder.add_box((0, 0.61, 0.68), (0.46, 0.02, 0.02), WHITE)
    for x in np.linspace(-0.2, 0.2, 4):
        builder.add_sphere((x, 0.57, 0.78), 0.025, BLACK)
    for x, y in np.ndindex(2, 2):
        builder.add_cylinder((0.28 * x - 0.14, 0.18 + 0.26 * y, _WORKTOP_HEIGHT), 0.07, 0.025, STEEL)
    pot_profile = [(0.1, 0), (0.115, 0.12), (0.02, 0.15), (0.02, 0.18), (0, 0.18)]
    builder.add_revolved_surface(
        (0.14, 0.42, _WORKTOP_HEIGHT + 0.02), pot_profile, style.sample_accent_material()
    )
    builder.add_box((0, 0.23, 1.62), (UNIT_SIZE, 0.46, 0.08), STEEL)
    builder.add_box((0, 0.14, 1.7), (0.26, 0.28, 0.9), STEEL)


def add_fridge(builder: MeshBuilder, style: Style) -> None:
    """Add a fridge, 0.7 m square and 1.85 m high."""
    enamel = style.choose([WHITE, STEEL, Material(style.sample_accent_color() / 2 + 0.5)])
    builder.add_box((0, 0.31, 0), (0.66, 0.58, 1.84), enamel)
    for z, height in ((0.06, 0.62), (0.7, 1.14)):
        builder.add_rounded_box((0, 0.63, z), (0.68, 0.08, height), enamel, 0.025)
        builder.add_box((0.26, 0.69, max(z + 0.1, 0.35)), (0.025, 0.03, 0.28), BLACK)
    for x, z in ((-0.17, 1.5), (0.08, 1.38), (-0.12, 1.12)):
        wall_decor.add_picture(builder.make_child(x, 0.655, z + style.rng.uniform(0, 0.1)), style, 0.18, 0.2)
    for side in (-1, 1):
        wall_decor.add_picture(
            builder.make_child(side * 0.32, 0.33, 1.35, yaw_deg=-90 * side), style, 0.34, 0.42
        )


def add_bathtub(builder: MeshBuilder, style: Style, length: float) -> None:
    """Add a bathtub, 0.76 m deep, with a shower above it."""
    tub = builder.make_child(y=0.38, yaw_deg=90)
    outer_profile = [(0.24, 0.08), (0.33, 0.25), (0.36, 0.55), (0.38, 0.58)]
    tub.add_revolved_surface(
        (0, 0, 0),
        [(0, 0.08), *outer_profile],
        style.choose([WHITE, Material(style.feature_color)]),
        length / 0.76,
    )
    tub.add_revolved_surface(
        (0, 0, 0), [(0.38, 0.58), (0.35, 0.6), (0.33, 0.58), (0.3, 0.42)], WHITE, length / 0.76
    )
    tub.add_revolved_surface((0, 0, 0.43), [(0.31, 0), (0, 0)], _WATER, length / 0.76)
    for x, y in np.ndindex(2, 2):
        builder.add_sphere(((x - 0.5) * length / 2, 0.22 + 0.32 * y, 0.06), 0.06, STEEL)
    builder.add_sphere((0.2, 0.4, 0.46), 0.05, Material(np.array([1, 0.82, 0.15])))
    add_tap(builder.make_child(y=0.05, z=0.55))
    builder.add_cylinder((0, 0.04, 0.8), 0.012, 1.3, STEEL)
    builder.add_box((0, 0.16, 2.08), (0.025, 0.28, 0.025), STEEL)
    builder.add_revolved_surface((0, 0.3, 2.04), [(0, 0), (0.11, 0), (0.02, 0.05)], STEEL)
    wall_decor.add_shelves(builder.make_child(x=length / 4 + 0.05, z=1.25), style, 0.56)
    wall_decor.add_picture(builder.make_child(x=-length / 4 - 0.05, z=1.3), style, 0.5, 0.6)


def add_toilet(builder: MeshBuilder, style: Style) -> None:
    """Add a toilet, 0.7 m deep."""
    builder.add_rounded_box((0, 0.11, 0.36), (0.42, 0.19, 0.44), WHITE, 0.03)
    builder.add_rounded_box((0, 0.2, 0), (0.22, 0.36, 0.4), WHITE)
    builder.add_revolved_surface(
        (0, 0.43, 0), [(0.12, 0), (0.11, 0.15), (0.18, 0.33), (0.19, 0.4)], WHITE, 1.3
    )
    builder.add_revolved_surface(
        (0, 0.43, 0.4), [(0.2, 0), (0.2, 0.025), (0.17, 0.04), (0, 0.045)], style.wood, 1.3
    )
    builder.add_box((0.13, 0.21, 0.7), (0.07, 0.03, 0.02), STEEL)
    builder.add_cylinder((-0.1, 0.11, 0.8), 0.055, 0.1, WHITE)
    props.add_plant(builder.make_child(0.1, 0.11, 0.8), style)


def add_washstand(builder: MeshBuilder, style: Style, width: float) -> None:
    """Add a washstand, 0.5 m deep, with a mirror above it."""
    top = add_sideboard(builder, style, (width, 0.48, 0.78), row_count=2)
    top.add_revolved_surface(
        (0, 0.03, 0), [(0.13, 0), (0.22, 0.07), (0.24, 0.13), (0.22, 0.13), (0, 0.03)], WHITE, 0.75
    )
    add_tap(top.make_child(y=-0.18))
    props.add_jars(top.make_child(x=width / 2 - 0.12, y=-0.1), style)
    wall_decor.add_mirror(builder.make_child(z=1.15), style, width - 0.25, 0.75)
    builder.add_sphere((0, 0.08, 2.02), 0.07, props.LAMPSHADE)
    builder.add_light((0, 0.25, 2.0), 0.4 * props.LAMP_COLOR, 0.6)


def add_washing_machine(builder: MeshBuilder) -> None:
    """Add a washing machine, 0.6 m square and 0.85 m high."""
    builder.add_box((0, 0.29, 0), (0.6, 0.56, 0.85), WHITE)
    door = builder.make_child(y=0.57, z=0.4, tilt_deg=-90)
    door.add_revolved_surface((0, 0, 0), [(0.22, 0), (0.21, 0.04), (0.16, 0.04)], STEEL)
    door.add_revolved_surface((0, 0, 0.04), [(0.16, 0), (0, 0.02)], Material(_WATER.color / 3))
    builder.add_box((0.14, 0.585, 0.73), (0.18, 0.03, 0.06), BLACK)
    builder.add_sphere((-0.08, 0.575, 0.76), 0.035, STEEL)
