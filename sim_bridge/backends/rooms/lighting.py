"""Bakes lamps, daylight, soft shadows and ambient occlusion into vertex colors."""

from collections import defaultdict

import numpy as np
from scipy import ndimage

from sim_bridge.backends.rooms.builder import Light, MeshBuilder
from sim_bridge.backends.surface import Surface

_VOXEL_SIZE = 0.06
_PADDING = 2  # voxels of padding that represent the walls
_AMBIENT_INTENSITY = 0.62
_OCCLUSION_STRENGTH = 1.6
_OCCLUSION_DISTANCES = (0.12, 0.35)
_SHADOW_RAY_FRACTIONS = np.linspace(0.02, 0.92, 20, dtype=np.float32) ** 1.5
_SHADOW_DENSITY = 16.0  # per meter of occupied space
_MAX_BRIGHTNESS = 1.08


def bake_lighting(builder: MeshBuilder, min_corner: np.ndarray, max_corner: np.ndarray) -> list[Surface]:
    """Return lit surfaces, one per texture. `min_corner` and `max_corner` bound the room."""
    parts = builder.parts
    vertex_counts = [len(part.points) for part in parts]
    points = np.concatenate([part.points for part in parts]).astype(np.float32)
    normals = np.concatenate([part.normals for part in parts]).astype(np.float32)
    voxel_grid = _VoxelGrid(builder.occluders, min_corner, max_corner)
    irradiance = (
        _AMBIENT_INTENSITY
        * (voxel_grid.compute_ambient_visibility(points, normals) * (1 + normals @ (0.06, -0.04, 0.05)))[
            :, None
        ]
    )
    irradiance = irradiance + sum(
        _compute_direct_light(light, points, normals, voxel_grid) for light in builder.lights
    )
    irradiance = _MAX_BRIGHTNESS * np.tanh(1.25 * irradiance) ** 0.75
    irradiance[np.repeat([part.material.is_emissive for part in parts], vertex_counts)] = 1
    rgb = irradiance * np.repeat([part.material.color for part in parts], vertex_counts, axis=0)
    colors = np.rint(np.c_[rgb.clip(0, 1), np.ones(len(rgb))] * 255).astype(np.uint8)
    uv = np.concatenate([part.uv for part in parts])
    textures, faces = {}, defaultdict(list)
    for part, start in zip(parts, np.cumsum([0, *vertex_counts[:-1]]), strict=True):
        textures[id(part.material.texture)] = part.material.texture
        faces[id(part.material.texture)].append(part.faces + start)
    surfaces = []
    for key, texture in textures.items():
        used_indices, remapped_faces = np.unique(np.concatenate(faces[key]), return_inverse=True)
        surfaces.append(
            Surface(
                points[used_indices],
                remapped_faces.reshape(-1, 3),
                colors[used_indices],
                uv[used_indices],
                texture,
            )
        )
    return surfaces


class _VoxelGrid:
    """The occupied fraction of each voxel in the room."""

    def __init__(self, occluders: list[np.ndarray], min_corner: np.ndarray, max_corner: np.ndarray) -> None:
        self._origin = (min_corner - (_PADDING - 0.5) * _VOXEL_SIZE).astype(np.float32)
        occupancy = np.zeros(np.rint((max_corner - min_corner) / _VOXEL_SIZE).astype(int), np.float32)
        for corners in (np.array(occluders) - min_corner) / _VOXEL_SIZE:
            start, stop = np.floor(corners[0]).clip(0).astype(int), np.ceil(corners[1]).clip(0).astype(int)
            block = occupancy[tuple(map(slice, start, stop))]
            block += np.prod(corners[1] - corners[0]) / max(np.prod(stop - start), 1)
        occupancy = occupancy.clip(0, 1)
        self._furniture_density = ndimage.gaussian_filter(np.pad(occupancy, _PADDING), 1.0)
        padded = np.pad(occupancy, _PADDING, constant_values=0.5)
        self._blurred_grids = [
            ndimage.gaussian_filter(padded, distance / _VOXEL_SIZE / 1.5) for distance in _OCCLUSION_DISTANCES
        ]

    def compute_ambient_visibility(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        visibility = np.ones(len(points))
        for distance, blurred in zip(_OCCLUSION_DISTANCES, self._blurred_grids, strict=True):
            voxels = (points + distance * normals - self._origin) / _VOXEL_SIZE
            visibility *= np.exp(
                -_OCCLUSION_STRENGTH * ndimage.map_coordinates(blurred, voxels.T, order=1, mode="nearest")
            )
        return visibility

    def compute_transmittance(self, starts: np.ndarray, end: np.ndarray) -> np.ndarray:
        rays = (end - starts).astype(np.float32)
        samples = (starts - self._origin).T[..., None] + rays.T[..., None] * _SHADOW_RAY_FRACTIONS
        voxels = (samples / _VOXEL_SIZE + 0.5).astype(np.int32)
        densities = self._furniture_density.take(
            np.ravel_multi_index(tuple(voxels), self._furniture_density.shape, mode="clip")
        )
        return np.exp(
            -_SHADOW_DENSITY * np.linalg.norm(rays, axis=1) * (densities @ np.gradient(_SHADOW_RAY_FRACTIONS))
        )


def _compute_direct_light(
    light: Light, points: np.ndarray, normals: np.ndarray, voxel_grid: _VoxelGrid
) -> np.ndarray:
    rays = light.position - points
    distances = np.linalg.norm(rays, axis=1) + 1e-6
    intensity = ((rays * normals).sum(axis=1) / distances + 0.15).clip(0) / (
        1 + (distances / light.falloff_radius) ** 2
    )
    is_lit = intensity > 0.01
    intensity[is_lit] *= voxel_grid.compute_transmittance(
        points[is_lit] + 2 * _VOXEL_SIZE * normals[is_lit], light.position
    )
    return intensity[:, None] * light.color
