"""Furniture for living rooms and bedrooms."""

import numpy as np

from sim_bridge.backends.rooms import illustrations, props, textures, wall_decor
from sim_bridge.backends.rooms.builder import MeshBuilder, Vector
from sim_bridge.backends.rooms.material import Material
from sim_bridge.backends.rooms.style import BLACK, BRASS, WHITE, Style


def add_legs(builder: MeshBuilder, width: float, depth: float, height: float, material: Material) -> None:
    for x in (0.05 - width / 2, width / 2 - 0.05):
        for y in (0.05, depth - 0.05):
            builder.add_revolved_surface((x, y, 0), [(0.016, 0), (0.028, height)], material)


def add_cupboard(
    builder: MeshBuilder,
    style: Style,
    size: Vector,
    material: Material,
    column_count: int,
    row_count: int = 1,
) -> None:
    """Add a cupboard with doors, or with drawers if `row_count` > 1."""
    width, depth, height = size
    builder.add_box((0, depth / 2, 0), size, material, open_front=True)
    door_width, door_height = width / column_count, height / row_count
    for column, row in np.ndindex(column_count, row_count):
        x = (column + 0.5) * door_width - width / 2
        builder.add_vertical_rectangle(
            (x, depth, row * door_height), door_width, door_height, style.make_door_material(material)
        )
        if row_count > 1:
            builder.add_box((x, depth + 0.015, (row + 0.5) * door_height), (0.12, 0.025, 0.02), BRASS)
        else:
            handle_offset = (door_width / 2 - 0.04) * (-1 if column % 2 else 1)
            builder.add_box(
                (x + handle_offset, depth + 0.015, height / 2 - 0.06), (0.018, 0.025, 0.12), BRASS
            )


def add_sideboard(builder: MeshBuilder, style: Style, size: Vector, row_count: int = 1) -> MeshBuilder:
    """Add a sideboard and return a builder at the center of the top surface."""
    width, depth, height = size
    add_legs(builder, width, depth, 0.14, style.wood)
    body_material = style.choose([style.wood, WHITE, Material(style.feature_color)])
    add_cupboard(
        builder.make_child(z=0.14),
        style,
        (width, depth, height - 0.17),
        body_material,
        max(1, round(width / 0.48)),
        row_count,
    )
    builder.add_box((0, depth / 2 + 0.01, height - 0.03), (width + 0.03, depth + 0.02, 0.03), style.wood)
    return builder.make_child(y=depth / 2, z=height)


def add_table(builder: MeshBuilder, style: Style, size: Vector) -> MeshBuilder:
    """Add a table and return a builder at the center of the top surface."""
    width, depth, height = size
    add_legs(builder, width, depth, height - 0.04, style.wood)
    builder.add_box((0, depth / 2, height - 0.04), (width, depth, 0.04), style.wood)
    return builder.make_child(y=depth / 2, z=height)


def add_chair(builder: MeshBuilder, style: Style, seat_material: Material) -> None:
    add_legs(builder, 0.42, 0.42, 0.43, style.wood)
    builder.add_rounded_box((0, 0.21, 0.42), (0.42, 0.42, 0.06), seat_material)
    back = builder.make_child(y=0.04, z=0.45, tilt_deg=6)
    for x in np.linspace(-0.16, 0.16, 4):
        back.add_cylinder((x, 0, 0), 0.012, 0.34, style.wood)
    back.add_box((0, 0, 0.32), (0.42, 0.025, 0.1), style.wood)


def add_sofa(builder: MeshBuilder, style: Style, width: float, color: np.ndarray) -> None:
    """Add a sofa, 0.88 m deep. A small `width` gives an armchair."""
    fabric, inner_width = style.make_plain_fabric(color), width - 0.32
    add_legs(builder, width, 0.84, 0.13, style.wood)
    builder.add_rounded_box((0, 0.44, 0.12), (width - 0.04, 0.8, 0.18), fabric, 0.03)
    builder.add_rounded_box((0, 0.11, 0.14), (width - 0.06, 0.18, 0.64), fabric)
    seat_count = max(1, round(inner_width / 0.62))
    for seat_index in range(seat_count):
        x = ((seat_index + 0.5) / seat_count - 0.5) * inner_width
        builder.add_rounded_box((x, 0.54, 0.3), (inner_width / seat_count, 0.68, 0.16), fabric)
        builder.make_child(x, 0.3, 0.44, tilt_deg=12).add_rounded_box(
            (0, 0, 0), (inner_width / seat_count, 0.18, 0.44), fabric, 0.07
        )
    for side in (-1, 1):
        builder.add_rounded_box((side * (width / 2 - 0.08), 0.45, 0.12), (0.17, 0.84, 0.5), fabric, 0.06)
    for side in (-1, 1) if seat_count > 1 else (0,):
        pillow = builder.make_child(
            side * (inner_width / 2 - 0.22), 0.5, 0.45, yaw_deg=side * 18, tilt_deg=22
        )
        pillow.add_rounded_box((0, 0, 0), (0.38, 0.13, 0.35), style.sample_patterned_fabric(), 0.065)


def add_bookcase(builder: MeshBuilder, style: Style, size: Vector) -> None:
    width, depth, height = size
    material = style.choose([style.wood, WHITE])
    wall_decor.add_frame(builder, width, height, 0.035, material, depth)
    builder.add_vertical_rectangle(
        (0, wall_decor.WALL_OFFSET, 0), width, height, Material(material.color * 0.8, material.texture)
    )
    shelf_heights = np.linspace(0.035, height, round(height / 0.35), endpoint=False)
    for z in shelf_heights:
        builder.add_box((0, depth / 2, z), (width - 0.07, depth - 0.01, 0.025), material)
        shelf, side = builder.make_child(y=depth - 0.1, z=z + 0.025), style.choose((-1, 1))
        books_width = style.rng.uniform(0.45, 0.65) * width
        for fraction in (0.25, 0.75):
            props.add_books(
                shelf.make_child(x=side * (width / 2 - 0.04 - fraction * books_width)), style, books_width / 2
            )
        props.add_prop_row(shelf.make_child(x=-side * books_width / 2), style, 0.2)


def add_television(builder: MeshBuilder, style: Style, width: float) -> None:
    builder.add_box((0, 0, 0), (width / 3, 0.18, 0.02), BLACK)
    builder.add_box((0, -0.02, 0), (0.06, 0.03, 0.12), BLACK)
    builder.add_box((0, -0.02, 0.08), (width, 0.02, width * 0.58), BLACK, open_front=True)
    screen = Material(
        np.full(3, 0.85), illustrations.make_painting(style.rng, style.accent_colors, 0), is_emissive=True
    )
    wall_decor.add_framed_panel(builder.make_child(y=-0.02, z=0.08), width, width * 0.58, BLACK, screen)


def add_fireplace(builder: MeshBuilder, style: Style, width: float) -> None:
    """Add a fireplace, 0.3 m deep and 1.1 m high."""
    marble = Material(WHITE.color, textures.make_stone_texture(style.rng), tile_size=1.0)
    bricks = textures.make_tile_texture(
        style.rng, (128, 128), (9, 5), np.array([0.5, 0.25, 0.18]), style.accent_colors / 3
    )
    builder.add_vertical_rectangle((0, 0.06, 0), width - 0.4, 0.8, Material(np.full(3, 0.6), bricks))
    for side in (-1, 1):
        builder.add_box((side * (width / 2 - 0.16), 0.125, 0), (0.22, 0.25, 0.78), marble)
    builder.add_box((0, 0.125, 0.78), (width - 0.1, 0.25, 0.27), marble)
    builder.add_box((0, 0.15, 1.05), (width, 0.3, 0.05), style.wood)
    builder.add_box((0, 0.15, 0), (width - 0.54, 0.3, 0.06), BLACK)
    builder.make_child(0.22, 0.22, 0.1, yaw_deg=90, tilt_deg=-90).add_cylinder(
        (0, 0, 0), 0.045, 0.44, Material(style.floor_color / 2)
    )
    for x in np.linspace(-0.14, 0.14, 5):
        height, green = style.rng.uniform((0.14, 0.4), (0.34, 0.8))
        flame = Material(np.array([1, green, 0.15]), is_emissive=True)
        builder.add_revolved_surface((x, 0.15, 0.1), [(0.02, 0), (0.05, height / 3), (0, height)], flame)
    builder.add_light((0, 0.35, 0.3), np.array([0.6, 0.3, 0.1]), 0.5)
    props.add_prop_row(builder.make_child(y=0.17, z=1.1), style, width - 0.1)


def add_bed(builder: MeshBuilder, style: Style, width: float, length: float) -> None:
    linen = style.make_plain_fabric(WHITE.color)
    add_legs(builder, width, length, 0.16, style.wood)
    builder.add_box((0, length / 2, 0.15), (width, length, 0.14), style.wood)
    builder.add_rounded_box(
        (0, 0.06, 0.2), (width + 0.06, 0.1, 0.92), style.make_plain_fabric(style.upholstery_color)
    )
    builder.add_rounded_box((0, length / 2, 0.28), (width - 0.06, length - 0.08, 0.22), linen)
    builder.add_rounded_box(
        (0, length / 2 + 0.32, 0.26),
        (width + 0.04, length - 0.62, 0.31),
        style.sample_patterned_fabric(),
        0.08,
    )
    builder.add_rounded_box((0, 0.74, 0.3), (width + 0.1, 0.28, 0.31), linen, 0.08)
    builder.add_rounded_box(
        (0, length - 0.4, 0.22),
        (width + 0.1, 0.45, 0.39),
        style.make_plain_fabric(style.sample_accent_color()),
        0.08,
    )
    for x in (-width / 4, width / 4):
        builder.make_child(x, 0.4, 0.52, tilt_deg=50).add_rounded_box(
            (0, 0, 0), (width * 0.42, 0.15, 0.4), linen, 0.075
        )
        builder.make_child(x * 0.8, 0.55, 0.53, tilt_deg=35).add_rounded_box(
            (0, 0, 0), (0.36, 0.11, 0.3), style.sample_patterned_fabric(), 0.06
        )


def add_rug(builder: MeshBuilder, style: Style, width: float, depth: float) -> None:
    """Add a rug centered on the origin. Where rugs overlap, the smaller one is on top."""
    height = 0.02 - 0.002 * min(width * depth, 8)
    builder.add_horizontal_rectangle(
        (0, 0, height),
        width,
        depth,
        Material(texture=textures.make_rug_texture(style.rng, style.accent_colors)),
    )
