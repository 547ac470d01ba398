"""Renders surfaces with Panda3D's software renderer, which requires no display or GPU."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from panda3d import core as panda

from nav_rl_ros.core.camera import MAX_FRAME_SIDE, Camera, Image
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.pose import Pose
from sim_bridge.backends.mesh.top_down import MIN_OPACITY, compute_bounds
from sim_bridge.backends.surface import Surface

SKY_COLOR = (0.78, 0.84, 0.90, 1.0)
NEAR_PLANE, FAR_PLANE = 0.05, 200.0
MAX_SUPERSAMPLED_PIXELS = 320 * 320  # frames up to this size are supersampled 2x
MAX_FLOOR_LAYER_HEIGHT = 0.04  # meters
LAYER_THICKNESS = 0.001
CHUNK_TRIANGLES = 400  # Panda3D frustum-culls whole chunks
MAX_CHUNKS = 1024  # per material
MAX_BUFFERS = 4
MAX_DEPTH, DEPTH_LEVEL_COUNT = 8.0, 4096  # meters; the renderer's maximum texture width
DEPTH_FAR_PLANE = 1e5  # perspective-correct texturing is exact only with the far plane at infinity
_COLOR_MASK, _DEPTH_MASK = panda.BitMask32.bit(0), panda.BitMask32.bit(1)
_VERTEX_DTYPE = np.dtype([("position", "f4", 3), ("color", "u1", 4), ("uv", "f4", 2)])

_lock = threading.Lock()

type SceneInstance = tuple[RenderScene, Pose]


class RenderScene:
    """A scene's Panda3D scene graph. Thread-safe."""

    def __init__(self, surfaces: list[Surface]) -> None:
        with _lock:
            self._root = _build_scene_graph(surfaces)

    def render(self, pose: Pose, camera: Camera, instances: Sequence[SceneInstance] = ()) -> Image:
        _validate_camera(camera)
        scale = 2 if camera.width * camera.height <= MAX_SUPERSAMPLED_PIXELS else 1
        with _lock, self._attach_instances(instances):
            pixels = _get_renderer().render(self._root, pose, camera, scale, is_depth=False)
            if scale > 1:
                pixels = cv2.resize(pixels, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
            return cv2.flip(cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGB), 0)

    def render_depth(self, pose: Pose, camera: Camera, instances: Sequence[SceneInstance] = ()) -> np.ndarray:
        """Return float32 meters along the optical axis, and inf beyond MAX_DEPTH."""
        _validate_camera(camera)
        with _lock, self._attach_instances(instances):
            pixels = _get_renderer().render(self._root, pose, camera, 1, is_depth=True)[::-1]
            # Only the sky and the end levels have blue. Rounding absorbs the color modulation error.
            levels = np.rint(pixels[..., 2] / np.float32(4)) * 64 + np.rint(pixels[..., 1] / np.float32(4))
            return np.where(pixels[..., 0] > 0, np.inf, (levels + 0.5) * (MAX_DEPTH / DEPTH_LEVEL_COUNT))

    @contextmanager
    def _attach_instances(self, instances: Sequence[SceneInstance]) -> Iterator[None]:
        parent = self._root.attach_new_node("instances")
        try:
            for scene, pose in instances:
                scene._root.set_pos_hpr(pose.x, pose.y, 0, math.degrees(pose.yaw), 0, 0)
                scene._root.instance_to(parent)
            yield
        finally:
            parent.node().remove_all_children()
            parent.remove_node()


def _validate_camera(camera: Camera) -> None:
    if not (0 < camera.width <= MAX_FRAME_SIDE and 0 < camera.height <= MAX_FRAME_SIDE):
        raise SceneError(f"width={camera.width} and height={camera.height} must be in [1, {MAX_FRAME_SIDE}]")
    if not (0 < camera.vertical_fov_deg < 180 and math.isfinite(camera.mount_height)):
        raise SceneError(
            f"vertical_fov_deg={camera.vertical_fov_deg} must be in (0, 180) "
            f"and mount_height={camera.mount_height} must be finite"
        )


class _Renderer:
    """The per-process renderer, with an offscreen buffer for each recent frame size."""

    def __init__(self) -> None:
        selection = panda.GraphicsPipeSelection.get_global_ptr()
        self._pipe = selection.make_pipe("TinyOffscreenGraphicsPipe", "p3tinydisplay")
        self._engine = panda.GraphicsEngine(self._pipe)
        self._lens = panda.PerspectiveLens()
        self._depth_state = _make_depth_state()
        self._camera_node = panda.NodePath(panda.Camera("camera", self._lens))
        self._buffers: dict[tuple[int, int], panda.GraphicsOutput] = {}
        # Textures belong to the first buffer's context, which all later ones share.
        self._context = None
        self._context = self._create_buffer(4, 4).get_gsg()

    def render(
        self, root: panda.NodePath, pose: Pose, camera: Camera, scale: int, is_depth: bool
    ) -> np.ndarray:
        """Return BGRA pixels, bottom row first, in a buffer that is valid until the next call."""
        width, height = camera.width * scale, camera.height * scale
        padded_width = width + -width % 4  # the renderer pads rows to a multiple of four pixels
        buffer = self._get_buffer(padded_width, height)
        camera_node = self._camera_node.node()
        camera_node.set_initial_state(self._depth_state if is_depth else panda.RenderState.make_empty())
        camera_node.set_camera_mask(_DEPTH_MASK if is_depth else _COLOR_MASK)
        self._lens.set_near_far(NEAR_PLANE, DEPTH_FAR_PLANE if is_depth else FAR_PLANE)
        self._lens.set_film_size(padded_width, height)
        self._lens.set_focal_length(camera.focal_length * scale)
        self._lens.set_film_offset((padded_width - width) / 2, 0)
        heading, pitch = math.degrees(pose.yaw) - 90, -math.degrees(pose.pitch)
        self._camera_node.set_pos_hpr(pose.x, pose.y, camera.mount_height, heading, pitch, 0)
        self._camera_node.reparent_to(root)
        buffer.set_active(True)
        self._engine.render_frame()
        buffer.set_active(False)
        self._camera_node.detach_node()
        # Otherwise Panda3D's transform and state caches grow without bound.
        panda.TransformState.garbage_collect()
        panda.RenderState.garbage_collect()
        pixels = np.frombuffer(buffer.get_texture().get_ram_image(), np.uint8)
        return pixels.reshape(height, padded_width, 4)[:, :width]

    def _get_buffer(self, width: int, height: int) -> panda.GraphicsOutput:
        if (width, height) not in self._buffers:
            if len(self._buffers) == MAX_BUFFERS:
                self._engine.remove_window(self._buffers.pop(next(iter(self._buffers))))
            buffer = self._buffers[width, height] = self._create_buffer(width, height)
            buffer.add_render_texture(panda.Texture(), panda.GraphicsOutput.RTM_copy_ram)
            buffer.set_clear_color_active(True)
            buffer.set_clear_color(SKY_COLOR)
            buffer.make_display_region().set_camera(self._camera_node)
        return self._buffers[width, height]

    def _create_buffer(self, width: int, height: int) -> panda.GraphicsOutput:
        size, flags = panda.WindowProperties.size(width, height), panda.GraphicsPipe.BF_refuse_window
        properties = panda.FrameBufferProperties()
        buffer = self._engine.make_output(self._pipe, "frame", 0, properties, size, flags, self._context)
        buffer.set_active(False)
        return buffer


@cache
def _get_renderer() -> _Renderer:
    return _Renderer()


def _build_scene_graph(surfaces: list[Surface]) -> panda.NodePath:
    root = panda.NodePath("room")
    # Render in insertion order. The default bin sorts by address, so depth ties would be nondeterministic.
    root.set_bin("background", 0)
    materials = defaultdict(list)
    for surface in surfaces:
        materials[id(surface.texture), surface.translucent, surface.two_sided, surface.is_reflection].append(
            surface
        )
    layers = defaultdict(list)
    for material_surfaces in materials.values():
        surface = _merge_surfaces(material_surfaces)
        state, triangles = _make_render_state(surface), surface.triangles
        min_heights, max_heights = compute_bounds(triangles[:, :, 2])
        is_floor_layer = (max_heights < MAX_FLOOR_LAYER_HEIGHT) & (
            max_heights - min_heights < MAX_FLOOR_LAYER_HEIGHT / 4
        )
        is_floor_layer &= not (surface.translucent or surface.is_reflection)
        heights, layer_faces = (
            np.rint(max_heights[is_floor_layer] / LAYER_THICKNESS),
            surface.faces[is_floor_layer],
        )
        for height in np.unique(heights):
            layers[height].append((_make_geom(surface, layer_faces[heights == height]), state))
        node = panda.GeomNode("material")
        centroids = np.ascontiguousarray(
            (triangles[:, 0, :2] + triangles[:, 1, :2] + triangles[:, 2, :2]).T / 3
        )
        remaining_indices = np.flatnonzero(~is_floor_layer)
        for chunk in _split_into_chunks(
            centroids, remaining_indices, max(CHUNK_TRIANGLES, len(remaining_indices) // MAX_CHUNKS)
        ):
            node.add_geom(_make_geom(surface, surface.faces[chunk]), state)
        node_path = root.attach_new_node(node)
        if surface.translucent:
            node_path.set_bin("transparent", 0)
        if surface.is_reflection or surface.opacity < MIN_OPACITY:
            node_path.hide(_DEPTH_MASK)
    # Depth precision cannot separate a rug from the floor, so floor layers are rendered first, bottom up.
    floor = root.attach_new_node(panda.GeomNode("floor"), sort=-1)
    floor.set_depth_test(False)
    for height in sorted(layers):
        for geom, state in layers[height]:
            floor.node().add_geom(geom, state)
    return root


def _merge_surfaces(surfaces: list[Surface]) -> Surface:
    offsets = np.cumsum([0] + [len(surface.vertices) for surface in surfaces[:-1]], dtype=np.int32)
    return replace(
        surfaces[0],
        vertices=np.concatenate([surface.vertices for surface in surfaces]),
        faces=np.concatenate(
            [surface.faces + offset for surface, offset in zip(surfaces, offsets, strict=True)]
        ),
        colors=np.concatenate([surface.colors for surface in surfaces]),
        uv=np.concatenate([surface.uv for surface in surfaces]),
    )


def _split_into_chunks(centroids: np.ndarray, indices: np.ndarray, max_size: int) -> Iterator[np.ndarray]:
    """Split the triangle `indices` at the median in x or y until no chunk exceeds `max_size`.

    `centroids` has shape (2, triangle count).
    """
    if len(indices) > max_size:
        points = centroids.take(indices, axis=1)
        coordinates = points[np.ptp(points, axis=1).argmax()]
        for half in np.array_split(indices[np.argsort(coordinates, kind="stable")], 2):
            yield from _split_into_chunks(centroids, half, max_size)
    elif len(indices):
        yield np.sort(indices)


def _make_geom(surface: Surface, faces: np.ndarray) -> panda.Geom:
    used_indices, remapped_faces = np.unique(faces, return_inverse=True)
    vertex_array = np.empty(len(used_indices), _VERTEX_DTYPE)
    vertex_array["position"] = surface.vertices[used_indices]
    vertex_array["color"], vertex_array["uv"] = surface.colors[used_indices], surface.uv[used_indices]
    vertices = panda.GeomVertexData("", panda.GeomVertexFormat.get_v3c4t2(), panda.Geom.UH_static)
    vertices.modify_array_handle(0).copy_data_from(vertex_array.view(np.uint8))
    triangles = panda.GeomTriangles(panda.Geom.UH_static)
    triangles.set_index_type(panda.Geom.NT_uint32)
    triangles.modify_vertices().modify_handle().copy_data_from(remapped_faces.astype(np.uint32).ravel())
    geom = panda.Geom(vertices)
    geom.add_primitive(triangles)
    geom.set_bounds_type(panda.BoundingVolume.BT_box)
    return geom


def _make_render_state(surface: Surface) -> panda.RenderState:
    node_path = panda.NodePath("state")
    node_path.set_attrib(panda.ColorAttrib.make_vertex())
    node_path.set_two_sided(surface.two_sided)
    if surface.translucent:
        node_path.set_transparency(panda.TransparencyAttrib.M_alpha)
        node_path.set_attrib(panda.AlphaTestAttrib.make(panda.RenderAttrib.M_greater, 0.05))
    if surface.texture is not None:
        height, width, channels = surface.texture.shape
        texture = panda.Texture()
        texture_format = panda.Texture.F_rgba if channels == 4 else panda.Texture.F_rgb
        texture.setup_2d_texture(width, height, panda.Texture.T_unsigned_byte, texture_format)
        texture.set_ram_image_as(surface.texture[::-1].tobytes(), "RGBA"[:channels])
        texture.set_minfilter(panda.SamplerState.FT_nearest_mipmap_nearest)
        texture.set_magfilter(panda.SamplerState.FT_linear)
        texture.set_quality_level(panda.Texture.QL_best)
        node_path.set_texture(texture)
    return node_path.get_state()


def _make_depth_state() -> panda.RenderState:
    """Return a state that overrides every material with a ramp texture, projected along the optical axis.

    The software renderer's depth buffer cannot be read. The ramp has 6 bits each in red and green.
    """
    ramp = np.zeros((DEPTH_LEVEL_COUNT, 3), np.uint8)
    ramp[:, :2] = 4 * np.column_stack(np.divmod(np.arange(DEPTH_LEVEL_COUNT), 64))
    ramp[[0, -1], 2] = 255  # the renderer clamps coordinates beyond the ramp to its first texel
    texture = panda.Texture()
    texture.setup_2d_texture(DEPTH_LEVEL_COUNT, 1, panda.Texture.T_unsigned_byte, panda.Texture.F_rgb)
    texture.set_ram_image_as(ramp.tobytes(), "RGB")
    texture.set_minfilter(panda.SamplerState.FT_nearest)
    texture.set_magfilter(panda.SamplerState.FT_nearest)
    texture.set_wrap_u(panda.SamplerState.WM_clamp)
    texture.set_quality_level(panda.Texture.QL_best)
    stage = panda.TextureStage.get_default()
    # Eye coordinates have y along the optical axis.
    eye_to_uv = panda.Mat4(0, 0, 0, 0, 1 / MAX_DEPTH, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1)
    state = panda.RenderState.make_empty()
    for attribute in (
        panda.TextureAttrib.make(texture),
        panda.TexGenAttrib.make(stage, panda.TexGenAttrib.M_eye_position),
        panda.TexMatrixAttrib.make(stage, panda.TransformState.make_mat(eye_to_uv)),
        panda.ColorAttrib.make_flat((1, 1, 1, 1)),
        panda.TransparencyAttrib.make(panda.TransparencyAttrib.M_none),
    ):
        state = state.add_attrib(attribute, 1)
    return state
