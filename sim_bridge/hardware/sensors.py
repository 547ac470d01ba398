"""The simulated laser and cameras. Each measures a recorded BaseState, so that it can have latency."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from nav_rl_ros.core.camera import Camera, Image
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.simulator import FrameLighting, PhotoLighting
from sim_bridge.backends.mesh import MeshSimulator
from sim_bridge.backends.mesh.renderer import SceneInstance
from sim_bridge.hardware.photometric import (
    NOISE_OFFSET_COUNT,
    PhotometricAugmentation,
    apply_lamp_light,
)
from sim_bridge.hardware.world import ObstaclePoses, World

RAY_COUNT = 360
SCAN_ANGLES = np.arange(RAY_COUNT) * math.tau / RAY_COUNT - math.pi
SCAN_NOISE_STD, SCAN_MIN_RANGE, SCAN_MAX_RANGE = 0.01, 0.1, 12.0
SCAN_RATE_RANGE = (5.0, 10.0)  # Hz
EXPOSURE_TIME = 1 / 30  # seconds
DEPTH_MIN_RANGE, DEPTH_MAX_RANGE = 0.3, 5.0  # meters along the optical axis
DEPTH_NOISE_STD, DEPTH_NOISE_GROWTH = 0.002, 0.002  # the standard deviation is STD + GROWTH * depth^2 meters
DEPTH_EDGE_RATIO = 0.2  # a larger relative depth change within 3x3 pixels gives no measurement
DEPTH_HOLE_FRACTION, DEPTH_HOLE_GRID = 0.03, (24, 32)  # of the pixels; rows and columns of the hole pattern
_RAY_DIRECTIONS = np.exp(1j * (SCAN_ANGLES + math.pi))


class BaseState(NamedTuple):
    """The ground truth at `time`."""

    time: float
    pose: Pose
    angular_velocity: float
    obstacle_poses: ObstaclePoses


def measure_scan(world: World, state: BaseState, rng: np.random.Generator) -> Scan:
    first_ray = state.pose._replace(yaw=state.pose.yaw - math.pi)
    ranges = world.cast_rays(first_ray, _RAY_DIRECTIONS, state.obstacle_poses)
    ranges += rng.normal(0, SCAN_NOISE_STD, RAY_COUNT)
    ranges[ranges > SCAN_MAX_RANGE] = np.inf
    return Scan(SCAN_ANGLES, ranges)


class SimulatedCamera:
    """A color camera, and a depth camera that is registered to it."""

    def __init__(
        self, simulator: MeshSimulator, image_rng: np.random.Generator, depth_rng: np.random.Generator
    ) -> None:
        self._simulator, self._image_rng, self._depth_rng = simulator, image_rng, depth_rng

    def reset(self, pitch: float, lighting: FrameLighting) -> None:
        self.pitch, self._augmentation = pitch, PhotometricAugmentation(self._image_rng, lighting)

    def capture_frame(self, state: BaseState, exposure_time: float) -> Callable[[], Image]:
        pose, augmentation = state.pose._replace(pitch=self.pitch), self._augmentation
        noise_offset = int(self._image_rng.integers(NOISE_OFFSET_COUNT))
        blur_pixels = abs(state.angular_velocity) * exposure_time * self._simulator.camera.focal_length

        def render() -> Image:
            image = self._simulator.render(pose, None, _get_instances(state.obstacle_poses))
            return augmentation.apply(_apply_motion_blur(image, blur_pixels), noise_offset)

        return render

    def capture_depth(self, state: BaseState) -> Callable[[], np.ndarray]:
        pose, seed = state.pose._replace(pitch=self.pitch), self._depth_rng.integers(2**63)
        return lambda: _add_depth_errors(
            self._simulator.render_depth(pose, None, _get_instances(state.obstacle_poses)),
            np.random.default_rng(seed),
        )

    def capture_photo(
        self, pose: Pose, camera: Camera, lighting: PhotoLighting, obstacle_poses: ObstaclePoses
    ) -> Image:
        noise_offset = int(self._image_rng.integers(NOISE_OFFSET_COUNT))
        augmentation = PhotometricAugmentation(self._image_rng, lighting)
        instances = _get_instances(obstacle_poses)
        image = self._simulator.render(pose, camera, instances)
        if lighting == "night":
            depths = self._simulator.render_depth(pose, camera, instances)
            # A generator of its own keeps later photos independent of `lighting`.
            image = apply_lamp_light(image, depths, camera, np.random.default_rng(noise_offset))
        return augmentation.apply(image, noise_offset)


def _get_instances(obstacle_poses: ObstaclePoses) -> list[SceneInstance]:
    return [(obstacle.render_scene, pose) for obstacle, pose in obstacle_poses]


def _apply_motion_blur(image: Image, length: float) -> Image:
    """Convolve the rows of `image` with a centered box kernel that is `length` pixels long."""
    if length <= 1:
        return image
    radius = math.ceil(length / 2)
    kernel = (length / 2 + 0.5 - np.abs(np.arange(-radius, radius + 1))).clip(0, 1)
    return cv2.filter2D(image, -1, kernel[None] / kernel.sum())


def _add_depth_errors(depths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return noisy `depths`, with NaN out of range, at depth discontinuities and in random holes."""
    depths = np.minimum(depths, 2 * DEPTH_MAX_RANGE)
    is_edge = cv2.morphologyEx(depths, cv2.MORPH_GRADIENT, np.ones((3, 3))) > DEPTH_EDGE_RATIO * depths
    pattern = cv2.resize(
        rng.random(DEPTH_HOLE_GRID, np.float32), depths.shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    is_hole = pattern < np.quantile(pattern, DEPTH_HOLE_FRACTION)
    depths += rng.standard_normal(depths.shape, np.float32) * (
        DEPTH_NOISE_STD + DEPTH_NOISE_GROWTH * depths**2
    )
    depths[is_edge | is_hole | (depths < DEPTH_MIN_RANGE) | (depths > DEPTH_MAX_RANGE)] = np.nan
    return depths
