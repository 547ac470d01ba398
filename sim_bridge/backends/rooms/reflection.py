"""Planar reflections in a glossy floor: geometry mirrored about z = 0, seen through a translucent floor."""

from dataclasses import replace

import numpy as np

from sim_bridge.backends.surface import Surface, compute_area_vectors

_MAX_FLOOR_HEIGHT = 0.04  # meters; floors, rugs and thresholds are below it and have no reflection


def make_glossy(floor: Surface, reflectance: float) -> Surface:
    """Return `floor` with an opacity of 1 - `reflectance`. Its texture must have an alpha channel."""
    colors = floor.colors.copy()
    colors[:, 3] = round(255 * (1 - reflectance))
    return replace(floor, colors=colors, translucent=True)


def mirror_surfaces(surfaces: list[Surface], min_triangle_area: float = 0.0) -> list[Surface]:
    """Return `surfaces` mirrored about z = 0, omitting triangles below `min_triangle_area` square meters."""
    mirrored_surfaces = []
    for surface in surfaces:
        triangles = surface.triangles
        is_selected = (triangles[..., 2].max(axis=1) > _MAX_FLOOR_HEIGHT) & (
            np.linalg.norm(compute_area_vectors(triangles), axis=1) >= min_triangle_area
        )
        if is_selected.any():
            vertices = surface.vertices * np.array([1, 1, -1], np.float32)
            # Mirroring reverses the winding order.
            mirrored_surfaces.append(
                replace(
                    surface, vertices=vertices, faces=surface.faces[is_selected, ::-1], is_reflection=True
                )
            )
    return mirrored_surfaces
