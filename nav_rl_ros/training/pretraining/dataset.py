"""Encoded views of a room with ground-truth poses, rendered once and cached on disk."""

import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import safetensors.numpy
import xxhash

from nav_rl_ros.core.camera import Camera, Image
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.occupancy_grid import OccupancyGrid, find_largest_component
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.networks.feature_batch import FeatureBatch
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.storage.atomic import atomic_write
from nav_rl_ros.storage.scene_set import Room

# (mount height range in metres, vertical FOV range in degrees). Camera 0 of each room is a typical one.
TYPICAL_CAMERA_RANGES, FULL_CAMERA_RANGES = ((0.7, 1.4), (50.0, 70.0)), ((0.15, 1.6), (45.0, 90.0))
FRAME_SIZES = ((384, 288), (384, 288), (324, 324), (448, 252))
MIN_CLEARANCE = 0.22  # metres
NEIGHBOR_PROBABILITY, NEIGHBOR_OFFSET_STD = 0.4, np.array([0.4, 0.4, 0.35])  # x, y, yaw
PITCH_PROBABILITY, MAX_PITCH = 0.25, math.radians(5)
FEATURE_CACHE_KEYS = ("codes", "extents", "depths")  # The stored keys of the `FeatureBatch` fields, in order.


class ViewRenderer(Protocol):
    """A simulated robot that can be teleported to any pose."""

    @property
    def occupancy_grid(self) -> OccupancyGrid: ...

    def set_pose(self, pose: Pose) -> None: ...

    def get_scan(self) -> Scan: ...

    def capture_image(self, pose: Pose) -> Image: ...


RendererFactory = Callable[[str, Camera, int], ViewRenderer]  # (scene, camera, seed)


class PosedViewDataset(NamedTuple):
    room: Room
    camera: Camera
    poses: np.ndarray  # (N, 3): x, y, yaw
    features: FeatureBatch


def load_dataset(
    room: Room,
    camera_index: int,
    view_count: int,
    seed: int,
    encoder: Encoder,
    renderer_factory: RendererFactory,
    cache_directory: Path,
) -> PosedViewDataset:
    """Load `view_count` views of `room` for camera `camera_index`, rendering them on a cache miss."""
    rng = np.random.default_rng([seed, camera_index, zlib.crc32(room.name.encode())])
    mount_height_range, fov_range = FULL_CAMERA_RANGES if camera_index else TYPICAL_CAMERA_RANGES
    width, height = FRAME_SIZES[rng.integers(len(FRAME_SIZES)) if camera_index else 0]
    camera = Camera(width, height, rng.uniform(*fov_range), rng.uniform(*np.sqrt(mount_height_range)) ** 2)
    scene_path = Path(room.scene)
    scene_id = xxhash.xxh3_64_hexdigest(scene_path.read_bytes()) if scene_path.is_file() else room.scene
    encoder_id = encoder.spec.model_dump_json(exclude={"grid"})  # The feature maps are stored unpooled.
    cache_key = f"{scene_id} {camera} {view_count} {encoder_id}"
    path = cache_directory / f"{xxhash.xxh3_64_hexdigest(cache_key.encode())}.safetensors"
    if not path.is_file():
        renderer = renderer_factory(room.scene, camera, int(rng.integers(2**31)))
        if renderer.occupancy_grid.clearances.max() < MIN_CLEARANCE:
            raise SceneError(f"{room.name} has no free space with a clearance of {MIN_CLEARANCE} m")
        arrays = _render_views(renderer, camera, view_count, encoder, rng)
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(safetensors.numpy.save(arrays))
    arrays = safetensors.numpy.load_file(path)
    return PosedViewDataset(
        room, camera, arrays["poses"], FeatureBatch(*(arrays[key] for key in FEATURE_CACHE_KEYS))
    )


def _render_views(
    renderer: ViewRenderer, camera: Camera, view_count: int, encoder: Encoder, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    grid = renderer.occupancy_grid
    free_positions = grid.get_cell_centers(find_largest_component(grid.clearances >= MIN_CLEARANCE))
    poses: list[Pose] = []
    batches = []
    while len(poses) < view_count:
        x, y = rng.choice(free_positions)
        pose = Pose(x, y, rng.uniform(-math.pi, math.pi))
        # Uniform sampling yields few of the close pairs that train the final alignment and stop.
        if poses and rng.random() < NEIGHBOR_PROBABILITY:
            offset = rng.normal(0, NEIGHBOR_OFFSET_STD * rng.uniform(0.1, 1))
            pose = poses[rng.integers(len(poses))].compose(Pose(*offset))
        if grid.get_clearance(np.array(pose[:2])) < MIN_CLEARANCE:
            continue
        renderer.set_pose(pose)
        image = renderer.capture_image(
            pose._replace(pitch=rng.uniform(-MAX_PITCH, MAX_PITCH) * (rng.random() < PITCH_PROBABILITY))
        )
        batches.append(
            FeatureBatch.from_feature_map(
                encoder.compute_feature_map(image), np.array(camera.half_fov_tangent), renderer.get_scan()
            )
        )
        poses.append(pose)
    feature_arrays = dict(zip(FEATURE_CACHE_KEYS, FeatureBatch.concatenate(batches), strict=True))
    return {"poses": np.array(poses, np.float32)[:, :3].copy(), **feature_arrays}
