"""Mesh primitives, composed in nested coordinate frames."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from sim_bridge.backends.rooms.material import Material

Vector = Sequence[float] | np.ndarray
_SHADING_SPACING = 0.3  # meters between the vertices that store baked lighting
# The renderer snaps vertices to pixels, so pictures and thin bars stay straight only with few vertices.
_COARSE_SPACING = 1.2
_THIN_SIDE_THRESHOLD = 0.085
_LOW_DETAIL_RADIUS = 0.09  # surfaces of revolution below this radius use fewer segments
_ROUNDED_BOX_AZIMUTHS_DEG = [
    quadrant + offset for quadrant in range(0, 360, 90) for offset in (5, 45, 85)
] + [365]


class MeshPart(NamedTuple):
    points: np.ndarray
    normals: np.ndarray
    uv: np.ndarray
    faces: np.ndarray
    material: Material


class Light(NamedTuple):
    position: np.ndarray
    color: np.ndarray  # scaled by the intensity
    falloff_radius: float  # meters at which the intensity is halved


@dataclass(frozen=True)
class MeshBuilder:
    """Appends geometry to one room. Furniture has its back at y = 0, faces +y and is centered on x = 0."""

    parts: list[MeshPart] = field(default_factory=list)
    occluders: list[np.ndarray] = field(default_factory=list)  # min and max corners of each shadow caster
    lights: list[Light] = field(default_factory=list)
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))

    def make_child(
        self, x: float = 0, y: float = 0, z: float = 0, yaw_deg: float = 0, tilt_deg: float = 0
    ) -> "MeshBuilder":
        """Return a builder whose frame is translated, yawed counterclockwise and then tilted backward."""
        (cos, cos_tilt), (sin, sin_tilt) = (
            np.cos(np.radians([yaw_deg, tilt_deg])),
            np.sin(np.radians([yaw_deg, tilt_deg])),
        )
        yaw_rotation = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        tilt_rotation = np.array([[1, 0, 0], [0, cos_tilt, sin_tilt], [0, -sin_tilt, cos_tilt]])
        return replace(
            self, origin=self.transform_points((x, y, z)), axes=tilt_rotation @ yaw_rotation @ self.axes
        )

    def transform_points(self, points: Vector) -> np.ndarray:
        return np.asarray(points) @ self.axes + self.origin

    def add_light(self, position: Vector, color: np.ndarray, falloff_radius: float) -> None:
        self.lights.append(Light(self.transform_points(position), color, falloff_radius))

    def add_grid_mesh(
        self, points: np.ndarray, normals: np.ndarray, uv: np.ndarray, material: Material
    ) -> None:
        """Add a (rows, columns, 3) vertex grid. From the front, columns run rightward and rows upward."""
        world_points, faces = (
            self.transform_points(points.reshape(-1, 3)),
            _make_unit_grid(*points.shape[:2])[1],
        )
        normals = np.broadcast_to(normals, points.shape).reshape(-1, 3) @ self.axes
        self.parts.append(MeshPart(world_points, normals, uv.reshape(-1, 2), faces, material))

    def add_rectangle(
        self,
        corner: Vector,
        right: Vector,
        up: Vector,
        material: Material,
        spacing: float = _SHADING_SPACING,
        crop: tuple[Vector, Vector] = ((0, 0), (1, 1)),
    ) -> None:
        """Add a rectangle with edges `right` and `up` from its bottom left `corner`.

        `crop` is the offset and size of the texture region that it shows.
        """
        width, height = math.hypot(*right), math.hypot(*up)
        spacing = _COARSE_SPACING if min(width, height) < _THIN_SIDE_THRESHOLD else spacing
        unit_coordinates = _make_unit_grid(math.ceil(height / spacing) + 1, math.ceil(width / spacing) + 1)[0]
        (a, b, c), (d, e, f) = right, up
        normal = np.array([b * f - c * e, c * d - a * f, a * e - b * d]) / (width * height)
        uv = (
            unit_coordinates * (width, height) / material.tile_size
            if material.tile_size
            else unit_coordinates * crop[1] + crop[0]
        )
        self.add_grid_mesh(unit_coordinates @ np.array([right, up]) + corner, normal, uv, material)

    def add_vertical_rectangle(self, base: Vector, width: float, height: float, material: Material) -> None:
        """Add a vertical rectangle that faces +y. `base` is the midpoint of its bottom edge."""
        self.add_rectangle(
            np.add(base, (width / 2, 0, 0)), (-width, 0, 0), (0, 0, height), material, _COARSE_SPACING
        )

    def add_horizontal_rectangle(
        self, center: Vector, width: float, depth: float, material: Material, spacing: float = 0.16
    ) -> None:
        """Add a horizontal rectangle that faces +z."""
        corner = np.subtract(center, (width / 2, depth / 2, 0))
        self.add_rectangle(corner, (width, 0, 0), (0, depth, 0), material, spacing)

    def add_box(self, base: Vector, size: Vector, material: Material, open_front: bool = False) -> None:
        """Add a box. `base` is the center of its bottom face."""
        w, d, h = size
        x, y, z = base[0] - w / 2, base[1] - d / 2, base[2]
        self.add_rectangle((x, y, z), (w, 0, 0), (0, 0, h), material)
        self.add_rectangle((x + w, y, z), (0, d, 0), (0, 0, h), material)
        self.add_rectangle((x, y + d, z), (0, -d, 0), (0, 0, h), material)
        self.add_rectangle((x, y, z + h), (w, 0, 0), (0, d, 0), material)
        if z + self.origin[2] > 0:
            self.add_rectangle((x, y + d, z), (w, 0, 0), (0, -d, 0), material)
        if not open_front:
            self.add_vertical_rectangle((base[0], y + d, z), w, h, material)
        self._add_occluder(base, size)

    def add_rounded_box(self, base: Vector, size: Vector, material: Material, radius: float = 0.05) -> None:
        """Add a box whose edges are rounded with `radius`."""
        half_size = np.array(size) / 2
        radius = min(radius, half_size.min())
        elevations, azimuths = (
            np.radians([-90, -45, -5, 5, 45, 90, 90]),
            np.radians(_ROUNDED_BOX_AZIMUTHS_DEG),
        )
        normals = _compute_directions(elevations, azimuths)
        points = normals * radius + np.sign(normals) * (half_size - radius)
        points[-1, :, :2] = 0
        points = np.concatenate([points[:1] * (0, 0, 1), points])
        normals = np.concatenate([normals[:1], normals])
        uv = (
            points[..., np.sort(np.argsort(half_size, kind="stable")[1:])]
            + points[..., [half_size.argmin()]] / 2
        )
        self.add_grid_mesh(
            points + base + (0, 0, half_size[2]), normals, uv / (material.tile_size or 1), material
        )
        self._add_occluder(base, size)

    def add_revolved_surface(
        self, base: Vector, profile: Sequence[Vector], material: Material, y_scale: float = 1.0
    ) -> None:
        """Revolve `profile` about the z axis, and scale the result by `y_scale` along y.

        `profile` lists (radius, height) pairs in upward order along the outer surface.
        """
        radii, heights = np.array(profile, float).T
        azimuths = np.linspace(0, 2 * np.pi, 9 if radii.max() < _LOW_DETAIL_RADIUS else 19)
        ring = np.c_[np.cos(azimuths), np.sin(azimuths) * y_scale, 0 * azimuths]
        points = radii[:, None, None] * ring + heights[:, None, None] * (0, 0, 1)
        normals = _compute_directions(np.arctan2(-np.gradient(radii), np.gradient(heights)), azimuths)
        self.add_grid_mesh(points + base, normals, points[..., :2] / (2 * radii.max()) + 0.5, material)
        side = 1.5 * radii.mean()
        self._add_occluder(
            np.add(base, (0, 0, heights.min())), (side, side * y_scale, float(np.ptp(heights)))
        )

    def add_cylinder(self, base: Vector, radius: float, height: float, material: Material) -> None:
        self.add_revolved_surface(base, [(radius, 0), (radius, height)], material)
        if radius > 0.025:  # the end caps of thinner cylinders are not visible
            self.add_revolved_surface(base, [(0, 0), (radius, 0)], material)
            self.add_revolved_surface(base, [(radius, height), (0, height)], material)

    def add_sphere(self, center: Vector, radius: float, material: Material) -> None:
        elevations = np.linspace(-np.pi / 2, np.pi / 2, 5 if radius < _LOW_DETAIL_RADIUS else 9)
        self.add_revolved_surface(
            center, list(radius * np.c_[np.cos(elevations), np.sin(elevations)]), material
        )

    def add_ribbon(self, left: np.ndarray, right: np.ndarray, material: Material) -> None:
        """Add a two-sided strip between the edges `left` and `right`, each of shape (N, 3)."""
        points = np.stack([left, right], axis=1)
        for side in (points, points[:, ::-1]):
            self.add_grid_mesh(side, np.array([0, 0.5, 0.87]), side[..., :2], material)

    def _add_occluder(self, base: Vector, size: Vector) -> None:
        center, half_size = (
            self.transform_points((base[0], base[1], base[2] + size[2] / 2)),
            size @ abs(self.axes) / 2,
        )
        self.occluders.append(np.array([center - half_size, center + half_size]))


def _compute_directions(elevations: np.ndarray, azimuths: np.ndarray) -> np.ndarray:
    horizontal = np.cos(elevations)[:, None]
    return np.dstack(
        [
            horizontal * np.cos(azimuths),
            horizontal * np.sin(azimuths),
            np.sin(elevations)[:, None] + 0 * azimuths,
        ]
    )


@cache
def _make_unit_grid(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each vertex's normalized (right, up) coordinates, and the triangle indices."""
    unit_coordinates = np.dstack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(0, 1, rows)))
    corner_indices = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    return unit_coordinates, (
        corner_indices + np.array([0, 1, columns + 1, 0, columns + 1, columns], np.int32)
    ).reshape(-1, 3)
