"""Small objects for shelves, tables and the floor. Each has its base at the builder's origin."""

import numpy as np

from sim_bridge.backends.rooms import illustrations
from sim_bridge.backends.rooms.builder import MeshBuilder
from sim_bridge.backends.rooms.material import Material
from sim_bridge.backends.rooms.style import BRASS, CLAY, LEAF, WHITE, Style

LAMP_COLOR = np.array([1.0, 0.82, 0.56])
LAMPSHADE = Material(np.array([1.0, 0.93, 0.76]), is_emissive=True)


def add_vase(builder: MeshBuilder, style: Style, height: float = 0.24) -> None:
    body_radius, neck_radius = style.rng.uniform((0.22, 0.08), (0.33, 0.16))
    profile = np.array(
        [
            (0.6 * body_radius, 0),
            (body_radius, 0.25),
            (0.9 * body_radius, 0.5),
            (neck_radius, 0.8),
            (1.3 * neck_radius, 1),
            (0, 0.9),
        ]
    )
    builder.add_revolved_surface((0, 0, 0), list(profile * height), style.sample_accent_material())


def add_plant(builder: MeshBuilder, style: Style, height: float = 0.26, spread: float = 0.11) -> None:
    rng, pot_height = style.rng, min(0.3 * height, 0.32)
    profile = np.array([(0.42, 0), (0.58, 0.95), (0.58, 1), (0.5, 1)]) * pot_height
    builder.add_revolved_surface(
        (0, 0, 0), list(profile), style.choose([CLAY, WHITE, style.sample_accent_material()])
    )
    builder.add_revolved_surface(
        (0, 0, pot_height), [(0.5 * pot_height, 0), (0, 0)], Material(CLAY.color / 3)
    )
    fractions = np.linspace(0, 1, 6)
    for leaf_index in range(round(9 + 14 * height)):
        leaf_height, leaf_extent = rng.uniform(0.35, 1) * (height - pot_height), rng.uniform(0.5, 1) * spread
        centerline = np.c_[
            0 * fractions, leaf_extent * fractions**2, pot_height + leaf_height * np.sin(1.9 * fractions)
        ]
        half_width = np.outer([0.04, 0.08, 0.7, 1, 0.7, 0], (spread / 5, 0, 0))
        leaf_material = Material(LEAF.color * rng.uniform(0.65, 1.3))
        builder.make_child(yaw_deg=137.5 * leaf_index).add_ribbon(
            centerline - half_width, centerline + half_width, leaf_material
        )


def add_books(builder: MeshBuilder, style: Style, width: float = 0.2) -> None:
    height = style.rng.uniform(0.17, 0.26)
    builder.add_box((0, 0, 0), (width, 0.15, height), Material(WHITE.color * 0.85), open_front=True)
    texture = illustrations.make_book_spines(style.rng, style.accent_colors, round(width / 0.035))
    builder.add_vertical_rectangle((0, 0.075, 0), width, height, Material(texture=texture))


def add_book_stack(builder: MeshBuilder, style: Style) -> None:
    for level in range(style.rng.integers(2, 4)):
        book = builder.make_child(z=0.035 * level, yaw_deg=style.rng.uniform(-15, 15))
        book.add_box((0, 0, 0), (0.2 - 0.015 * level, 0.14, 0.035), style.sample_accent_material())


def add_jars(builder: MeshBuilder, style: Style) -> None:
    for x in (-0.055, 0.055):
        height = style.rng.uniform(0.09, 0.2)
        profile = [
            (0.045, 0),
            (0.045, height),
            (0.018, height + 0.02),
            (0.018, height + 0.05),
            (0, height + 0.05),
        ]
        builder.add_revolved_surface((x, 0, 0), profile, style.sample_accent_material())


def add_fruit_bowl(builder: MeshBuilder, style: Style) -> None:
    builder.add_revolved_surface(
        (0, 0, 0), [(0.05, 0), (0.11, 0.035), (0.13, 0.07), (0, 0.03)], style.choose([WHITE, BRASS])
    )
    for fruit_index, color in enumerate(((0.85, 0.2, 0.15), (0.97, 0.6, 0.12), (0.6, 0.75, 0.2))):
        builder.make_child(yaw_deg=120 * fruit_index).add_sphere(
            (0.05, 0, 0.085), 0.042, Material(np.array(color))
        )


def add_lamp(builder: MeshBuilder, style: Style, height: float = 0.5) -> None:
    radius = 0.1 + 0.06 * height
    if height < 1:
        add_vase(builder, style, height * 0.6)
    else:
        builder.add_cylinder((0, 0, 0), 0.14, 0.05, BRASS)
        builder.add_cylinder((0, 0, 0), 0.014, height - 0.1, BRASS)
    bottom = height - 1.5 * radius
    builder.add_revolved_surface(
        (0, 0, 0), [(0, bottom), (radius, bottom), (0.65 * radius, height), (0, height)], LAMPSHADE
    )
    builder.add_light((0, 0.05, height), 0.55 * LAMP_COLOR, 0.55)


def add_basket(builder: MeshBuilder, style: Style) -> None:
    height = style.rng.uniform(0.22, 0.4)
    builder.add_revolved_surface(
        (0, 0, 0), [(0.12, 0), (0.16, height / 2), (0.15, height), (0, height * 0.8)], style.wood
    )
    builder.add_rounded_box((0, 0, height - 0.06), (0.21, 0.21, 0.13), style.sample_patterned_fabric(), 0.07)


def add_prop_row(
    builder: MeshBuilder,
    style: Style,
    width: float,
    prop_functions: tuple = (add_vase, add_plant, add_books, add_book_stack, add_jars),
) -> None:
    """Add a row of randomly chosen props along x, spanning `width`."""
    prop_count = max(1, int(width / 0.27))
    for index, function_index in enumerate(np.resize(style.rng.permutation(len(prop_functions)), prop_count)):
        prop_functions[function_index](
            builder.make_child(x=((index + 0.5) / prop_count - 0.5) * width), style
        )
