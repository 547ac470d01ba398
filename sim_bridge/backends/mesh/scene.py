"""Scene and frame caches shared by all simulators in a process."""

import itertools
import math
import threading
from collections.abc import Hashable
from functools import lru_cache, partial
from pathlib import Path

from cachetools import LRUCache

from nav_rl_ros.core.camera import Camera, Image
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.motion import Motion
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.storage.scene_set import Room
from sim_bridge.backends.mesh.free_space import FreeSpace
from sim_bridge.backends.mesh.gltf import align_floor_to_origin, read_glb
from sim_bridge.backends.mesh.renderer import RenderScene
from sim_bridge.backends.rooms import BUILT_IN_ROOMS, build_room
from sim_bridge.backends.surface import Surface

MAX_SCENES = 64
SCENE_CACHE_BYTES = 2 << 30
_BYTES_PER_TRIANGLE = 120  # approximate, including Panda3D's copy
_BYTES_PER_TEXEL = 14  # approximate, including Panda3D's copy and mipmaps
FRAME_CACHE_BYTES = 256 << 20
POSE_CACHE_SIZE = 4096  # poses and motions recur frequently on a lattice

_scene_ids = itertools.count()
_frame_cache: LRUCache[Hashable, Image] = LRUCache(FRAME_CACHE_BYTES, lambda frame: max(frame.nbytes, 4096))
_frame_cache_lock = threading.Lock()


class Scene:
    def __init__(self, surfaces: list[Surface], room: Room) -> None:
        try:
            self.free_space = FreeSpace(surfaces, room)
        except SceneError as error:
            raise SceneError(f"invalid scene {room.scene}: {error}") from error
        self.compute_end_pose = lru_cache(POSE_CACHE_SIZE)(partial(_compute_end_pose, self.free_space))
        self.size_bytes = _estimate_size_bytes(surfaces)
        self.render_scene = RenderScene(surfaces)
        self._scene_id = next(_scene_ids)  # cached frames must not keep the scene alive

    def render(self, pose: Pose, camera: Camera) -> Image:
        """Return a cached read-only frame, identical for poses that differ only by rounding error."""
        pose = round_pose(pose, meter_digits=3, degree_digits=2)
        key = (self._scene_id, pose, camera)
        with _frame_cache_lock:
            frame = _frame_cache.get(key)
        if frame is None:
            frame = self.render_scene.render(pose, camera)
            frame.flags.writeable = False
            with _frame_cache_lock:
                _frame_cache[key] = frame
        return frame


def _compute_end_pose(free_space: FreeSpace, start: Pose, motion: Motion) -> Pose | None:
    """Return the pose after `motion`, or None if the path is blocked."""
    # Amounts arrive as float32. Rounding after each motion prevents error accumulation.
    end = round_pose(start.after(motion), meter_digits=6, degree_digits=4)
    return None if motion.action.translates and not free_space.can_traverse(start, end) else end


def _estimate_size_bytes(surfaces: list[Surface]) -> int:
    textures = {id(surface.texture): surface.texture for surface in surfaces}.values()
    texel_count = sum(math.prod(texture.shape[:2]) for texture in textures if texture is not None)
    return _BYTES_PER_TEXEL * texel_count + _BYTES_PER_TRIANGLE * sum(
        len(surface.faces) for surface in surfaces
    )


@lru_cache(POSE_CACHE_SIZE)
def round_pose(pose: Pose, meter_digits: int, degree_digits: int) -> Pose:
    scale = 10**degree_digits
    yaw, pitch = (round(math.degrees(math.remainder(angle, math.tau)) * scale) for angle in pose[2:])
    yaw = (yaw + 180 * scale) % (360 * scale) - 180 * scale
    x, y = (round(float(coordinate), meter_digits) for coordinate in pose[:2])
    return Pose(x, y, math.radians(yaw / scale), math.radians(pitch / scale))


_scene_cache: LRUCache[Hashable, Scene] = LRUCache(
    SCENE_CACHE_BYTES, lambda scene: max(scene.size_bytes, SCENE_CACHE_BYTES // MAX_SCENES)
)
_scene_cache_lock = threading.Lock()


def load_scene(room: Room) -> Scene:
    is_built_in = room.scene.partition(":")[0] in BUILT_IN_ROOMS
    version = None if is_built_in else _get_file_version(room.scene)
    key = (room.model_dump_json(include={"scene", "reachable", "lattice"}), version)
    with _scene_cache_lock:
        if key not in _scene_cache:
            surfaces = build_room(room.scene) if is_built_in else read_glb(Path(room.scene))
            _scene_cache[key] = Scene(
                surfaces if is_built_in or room.reachable else align_floor_to_origin(surfaces), room
            )
        return _scene_cache[key]


def _get_file_version(scene: str) -> tuple[int, int]:
    path = Path(scene)
    try:
        if path.is_file():
            return path.stat().st_mtime_ns, path.stat().st_size
    except OSError as error:
        raise SceneError(f"cannot read the scene {scene:.200}: {error.strerror}") from error
    raise SceneError(
        f"there is no scene '{scene}': expected a .glb or .h5 file, thor:FloorPlan1, grid, "
        f"or a built-in room as NAME or NAME:SEED ({', '.join(BUILT_IN_ROOMS)})"
    )
