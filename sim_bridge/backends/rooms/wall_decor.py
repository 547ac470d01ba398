"""Wall-mounted objects. Each is centered on x = 0 and extends upward from the builder's origin."""

import numpy as np

from sim_bridge.backends.rooms import illustrations
from sim_bridge.backends.rooms.builder import MeshBuilder
from sim_bridge.backends.rooms.material import Material
from sim_bridge.backends.rooms.props import add_prop_row
from sim_bridge.backends.rooms.style import BLACK, BRASS, STEEL, WHITE, Style
from sim_bridge.backends.rooms.textures import to_uint8_rgb

DOOR_HEIGHT = 2.05
WALL_OFFSET = 0.04  # the minimum distance from a wall that avoids z-fighting
_DAYLIGHT_COLOR = np.array([0.88, 0.95, 1.0])


def add_frame(
    builder: MeshBuilder,
    width: float,
    height: float,
    bar_width: float,
    material: Material,
    depth: float = 0.05,
) -> None:
    for side in (-1, 1):
        builder.add_box(
            (side * (width - bar_width) / 2, depth / 2, bar_width),
            (bar_width, depth, height - 2 * bar_width),
            material,
        )
    for z in (0, height - bar_width):
        builder.add_box((0, depth / 2, z), (width, depth, bar_width), material)


def add_framed_panel(
    builder: MeshBuilder, width: float, height: float, frame_material: Material, panel_material: Material
) -> None:
    bar_width = 0.025
    add_frame(builder, width, height, bar_width, frame_material, WALL_OFFSET + 0.005)
    builder.add_vertical_rectangle(
        (0, WALL_OFFSET, bar_width), width - 2 * bar_width, height - 2 * bar_width, panel_material
    )


def add_picture(builder: MeshBuilder, style: Style, width: float, height: float) -> None:
    texture = illustrations.make_painting(style.rng, style.accent_colors, next(style.painting_indices))
    add_framed_panel(
        builder, width, height, style.choose([BLACK, WHITE, BRASS, style.wood]), Material(texture=texture)
    )


def add_mirror(builder: MeshBuilder, style: Style, width: float, height: float) -> None:
    y, x = np.mgrid[:64, :64]
    highlights = (
        0.8 + 0.1 * np.sin((x + y) / 16) + 0.08 * (abs(x + y - 50) < 6) + 0.08 * (abs(x + y - 63) < 2)
    )
    add_framed_panel(
        builder,
        width,
        height,
        style.choose([BLACK, BRASS]),
        Material(_DAYLIGHT_COLOR, to_uint8_rgb(highlights)),
    )


def add_clock(builder: MeshBuilder, style: Style, size: float) -> None:
    dial, radius = builder.make_child(z=size / 2, tilt_deg=-90), size / 2
    dial.add_revolved_surface(
        (0, 0, 0), [(radius, 0), (radius, 0.05), (0.86 * radius, 0.05)], style.sample_accent_material()
    )
    dial.add_revolved_surface(
        (0, 0, 0.05), [(0.86 * radius, 0), (0, 0)], Material(texture=illustrations.make_clock_face(style.rng))
    )


def add_shelves(builder: MeshBuilder, style: Style, width: float) -> None:
    for z in (0, 0.36):
        builder.add_box((0, 0.08, z), (width, 0.16, 0.03), style.wood)
        add_prop_row(builder.make_child(y=0.085, z=z + 0.03), style, width)


def add_window(builder: MeshBuilder, style: Style, width: float, height: float, has_curtains: bool) -> None:
    """Add a window and its light. `width` includes the curtains."""
    glass_width = width - 0.4 * has_curtains
    builder.add_vertical_rectangle(
        (0, WALL_OFFSET, 0.03),
        glass_width - 0.06,
        height - 0.06,
        Material(texture=illustrations.make_window_view(style.rng), is_emissive=True),
    )
    add_frame(builder, glass_width, height, 0.06, WHITE, 0.07)
    pane_count = max(2, round(glass_width / 0.55))
    for pane_index in range(1, pane_count):
        builder.add_box(
            ((pane_index / pane_count - 0.5) * glass_width, 0.055, 0), (0.035, 0.03, height), WHITE
        )
    builder.add_box((0, 0.055, 0.68 * height), (glass_width, 0.025, 0.03), WHITE)
    builder.add_box((0, 0.04, -0.03), (glass_width + 0.06, 0.08, 0.03), WHITE)
    builder.add_light((0, 0.45, height / 2), 0.5 * _DAYLIGHT_COLOR, 1.7)
    fabric = style.sample_patterned_fabric()
    if not has_curtains:
        builder.add_rounded_box((0, 0.06, height - 0.14), (glass_width, 0.1, 0.18), fabric)
        return
    builder.add_box((0, 0.13, height + 0.08), (width, 0.025, 0.025), BLACK)
    grid_x, grid_z = np.meshgrid(np.linspace(0.16, -0.16, 17), np.linspace(-0.7, height + 0.08, 5))
    fold_phases = grid_x * 2 * np.pi / 0.08
    normals = np.dstack(
        [-0.8 * np.cos(fold_phases), 1 - 0.5 * abs(np.cos(fold_phases)), 0.5 * np.sin(fold_phases)]
    )
    for side in (-1, 1):
        points = np.dstack([grid_x + side * (width / 2 - 0.16), 0.13 + 0.025 * np.sin(fold_phases), grid_z])
        builder.add_grid_mesh(points, normals, np.dstack([grid_x * 3, grid_z * 2]), fabric)


def add_radiator(builder: MeshBuilder, width: float) -> None:
    for x in np.arange(-width / 2, width / 2, 0.08):
        builder.add_box((x + 0.04, 0.07, 0.14), (0.05, 0.06, 0.5), WHITE)
    for z in (0.17, 0.58):
        builder.add_box((0, 0.06, z), (width, 0.03, 0.03), STEEL)


def add_door_frame(builder: MeshBuilder, width: float, reveal_depth: float) -> None:
    """Add a frame around a doorway, extending `reveal_depth` meters into the wall."""
    bar_width, depth = 0.08, reveal_depth + WALL_OFFSET
    for side in (-1, 1):
        builder.add_box(
            (side * (width + bar_width) / 2, WALL_OFFSET - depth / 2, 0),
            (bar_width, depth, DOOR_HEIGHT),
            WHITE,
        )
    builder.add_box(
        (0, WALL_OFFSET - depth / 2, DOOR_HEIGHT), (width + 2 * bar_width, depth, bar_width), WHITE
    )


def add_door(builder: MeshBuilder, width: float, door_material: Material) -> None:
    for x in (-width / 4, width / 4):
        builder.add_vertical_rectangle((x, 0, 0), width / 2, 0.9, door_material)
        builder.add_vertical_rectangle((x, 0, 0.9), width / 2, DOOR_HEIGHT - 0.9, door_material)
    builder.add_sphere((width / 2 - 0.07, 0.04, 1.0), 0.035, BRASS)


def add_towels(builder: MeshBuilder, style: Style, width: float) -> None:
    builder.add_box((0, 0.06, 0.7), (width, 0.02, 0.02), STEEL)
    for x in (-width / 4, width / 4):
        length = style.rng.uniform(0.45, 0.7)
        builder.add_rounded_box(
            (x, 0.06, 0.73 - length), (width * 0.42, 0.06, length), style.sample_patterned_fabric()
        )


def add_socket(builder: MeshBuilder) -> None:
    builder.add_box((0, 0.015, 0), (0.15, 0.03, 0.085), WHITE)
    for x in (-0.035, 0.035):
        builder.add_box((x, 0.035, 0.025), (0.03, 0.01, 0.035), BLACK)
