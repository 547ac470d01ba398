"""Loads a binary glTF file as surfaces."""

import json
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from PIL import Image

from nav_rl_ros.core.errors import SceneError
from sim_bridge.backends.surface import Surface, compute_area_vectors

MAX_FILE_BYTES = 1 << 30
MAX_TRIANGLES = 5_000_000
MAX_EXTENT = 100.0  # meters
MAX_SOURCE_IMAGE_SIDE = 8192
MAX_TEXTURE_SIDE = 2048
MAX_TEXELS = 1 << 26  # total over all textures, which are downscaled to fit
_HEADER = struct.Struct("<4sIII4s")
_COMPRESSION_EXTENSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_texture_basisu"}
_GLTF_TO_MAP = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
_HEIGHT_BIN_SIZE = 0.02  # meters
_LIGHT_DIRECTION = np.array([0.3, 0.5, 0.81])


def read_glb(path: Path) -> list[Surface]:
    try:
        needs_lighting = _inspect_header(path)
        with path.open("rb") as file:  # as a stream, so that references to external files are not resolved
            scene = trimesh.load_scene(file, file_type="glb", process=False, resolver={})
        return _convert_scene(scene, needs_lighting)
    except Exception as error:  # trimesh and Pillow raise arbitrary exception types for a corrupt file
        cause = error if isinstance(error, SceneError | OSError) else f"the file is corrupt ({error!r:.200})"
        raise SceneError(f"cannot load the mesh {path}: {cause}") from error


def _inspect_header(path: Path) -> bool:
    """Validate the file size and header. Return whether the materials require lighting."""
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise SceneError(f"the file has {size} bytes, larger than the limit of {MAX_FILE_BYTES >> 20} MB")
    if size == 0:
        raise SceneError("the file is empty")
    with path.open("rb") as file:
        magic, version, length, json_length, _ = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
        if (magic, version) != (b"glTF", 2):
            raise SceneError("the file is not a binary glTF 2.0 file (.glb)")
        if max(length, json_length) > size:
            raise SceneError(f"the file is truncated at {size} of {length} bytes")
        header = json.loads(file.read(json_length))
    if compressions := _COMPRESSION_EXTENSIONS.intersection(header.get("extensionsRequired", [])):
        raise SceneError(
            f"the file requires {', '.join(sorted(compressions))}; export it without compression"
        )
    accessor_counts = [accessor["count"] for accessor in header.get("accessors", [])]
    # Three vertices per triangle, each with an index and a few attributes.
    if max(accessor_counts, default=0) > 3 * MAX_TRIANGLES or sum(accessor_counts) > 15 * MAX_TRIANGLES:
        raise SceneError(f"the mesh has more than {MAX_TRIANGLES:,} triangles")
    return "KHR_materials_unlit" not in header.get("extensionsUsed", [])


def _convert_scene(scene: trimesh.Scene, needs_lighting: bool) -> list[Surface]:
    nodes = (scene.graph[node] for node in sorted(scene.graph.nodes_geometry))
    instances = [(scene.geometry[name], _GLTF_TO_MAP @ transform) for transform, name in nodes]
    instances = [(mesh, mesh_to_map) for mesh, mesh_to_map in instances if len(getattr(mesh, "faces", ()))]
    if not instances:
        raise SceneError("the mesh has no triangles")
    if sum(max(len(mesh.faces), len(mesh.vertices) // 3) for mesh, _ in instances) > MAX_TRIANGLES:
        raise SceneError(f"the mesh has more than {MAX_TRIANGLES:,} triangles")
    images = {id(image): image for mesh, _ in instances if (image := _get_base_color_image(mesh)) is not None}
    textures = {key: _make_texture(image, MAX_TEXELS // len(images)) for key, image in images.items()}
    surfaces = [
        _convert_mesh(mesh, mesh_to_map, textures.get(id(_get_base_color_image(mesh))), needs_lighting)
        for mesh, mesh_to_map in instances
    ]
    bounds = np.array([bound(surface.vertices, axis=0) for surface in surfaces for bound in (np.min, np.max)])
    if not np.isfinite(bounds).all():
        raise SceneError("some vertices are not finite")
    if (extent := np.ptp(bounds, axis=0).max()) > MAX_EXTENT:
        raise SceneError(
            f"extent={extent:.0f} m exceeds the limit of {MAX_EXTENT:.0f} m; coordinates must be in meters"
        )
    return surfaces


def _get_base_color_image(mesh: Any) -> Image.Image | None:
    if getattr(mesh.visual, "uv", None) is None:
        return None
    return getattr(mesh.visual.material, "baseColorTexture", None)


def _make_texture(image: Image.Image, max_texels: int) -> np.ndarray:
    if max(image.size) > MAX_SOURCE_IMAGE_SIDE:
        raise SceneError(f"texture size={image.size} exceeds {MAX_SOURCE_IMAGE_SIDE} pixels per side")
    max_side = min(MAX_TEXTURE_SIDE, 1 << (max_texels.bit_length() - 1) // 2)
    width, height = (min(max_side, 1 << (side - 1).bit_length()) for side in image.size)
    return np.asarray(image.convert("RGBA").resize((width, height), Image.Resampling.BILINEAR))


def _convert_mesh(
    mesh: Any, mesh_to_map: np.ndarray, texture: np.ndarray | None, needs_lighting: bool
) -> Surface:
    vertices = trimesh.transform_points(mesh.vertices, mesh_to_map).astype(np.float32)
    faces = np.asarray(mesh.faces, np.int32)[:, :: -1 if np.linalg.det(mesh_to_map) < 0 else 1]
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise SceneError(f"a face has a vertex index outside [0, {len(vertices)})")
    material = getattr(mesh.visual, "material", None)
    if material is None:
        vertex_colors = mesh.visual.vertex_colors if mesh.visual.defined else None
    else:
        vertex_colors = mesh.visual.vertex_attributes.get("color")
    colors = np.ones((len(vertices), 4), np.float32)
    for factor in (vertex_colors, getattr(material, "baseColorFactor", None)):
        if factor is not None:
            full_scale = np.iinfo(factor.dtype).max if factor.dtype.kind == "u" else 1
            colors[:, : factor.shape[-1]] *= factor / full_scale
    # Without shading, a uniform color would hide the geometry.
    if needs_lighting and vertex_colors is None and texture is None:
        colors[:, :3] *= _compute_diffuse_shading(vertices, faces)[:, None]
    colors = np.nan_to_num(colors).clip(0, 1)
    linear = colors[:, :3]
    colors[:, :3] = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return Surface(
        vertices,
        faces,
        np.rint(colors * 255).astype(np.uint8),
        np.zeros((len(vertices), 2), np.float32) if texture is None else np.nan_to_num(mesh.visual.uv),
        texture,
        translucent=getattr(material, "alphaMode", None) in ("BLEND", "MASK"),
        two_sided=bool(getattr(material, "doubleSided", False)),
    )


def _compute_diffuse_shading(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    areas = compute_area_vectors(vertices[faces]).repeat(3, axis=0)
    normals = np.stack([np.bincount(faces.ravel(), axis, len(vertices)) for axis in areas.T], axis=1)
    return 0.65 + 0.35 * trimesh.unitize(normals) @ _LIGHT_DIRECTION


def align_floor_to_origin(surfaces: list[Surface]) -> list[Surface]:
    """Translate `surfaces` so that the floor, the lowest large horizontal surface, is at z = 0.

    Scanned meshes have an arbitrary vertical origin.
    """
    triangles = np.concatenate([surface.triangles for surface in surfaces])
    heights, upward_areas = triangles[:, :, 2].mean(axis=1), compute_area_vectors(triangles)[:, 2].clip(0)
    height_bins = ((heights - heights.min()) / _HEIGHT_BIN_SIZE).astype(int)
    areas = np.bincount(height_bins, upward_areas)
    if not areas.any() or upward_areas[abs(heights) < 2 * _HEIGHT_BIN_SIZE].sum() >= areas.max() / 4:
        return surfaces
    on_floor = height_bins == np.argmax(areas >= areas.max() / 2)
    translation = np.array([0, 0, -np.average(heights[on_floor], weights=upward_areas[on_floor])], np.float32)
    return [replace(surface, vertices=surface.vertices + translation) for surface in surfaces]
