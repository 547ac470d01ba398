import math

import numpy as np
import pytest
from scipy import ndimage

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.pose import Pose
from sim_bridge.backends import open_scene
from sim_bridge.backends.mesh.renderer import SKY_COLOR
from sim_bridge.backends.rooms.reflection import mirror_surfaces
from sim_bridge.backends.surface import Surface, compute_area_vectors
from sim_bridge.hardware.base import open_base

SCENE, CAMERA = "house:0", Camera(96, 96, 70, 1.0)
CORRIDOR_Y = 0.5  # the center line
STAIR_EDGE_X = 16.75  # with this seed, the stairwell is at the east end of the corridor
FACING_STAIRS = Pose(STAIR_EDGE_X - 1, CORRIDOR_Y, 0)


@pytest.fixture(scope="module")
def simulator():
    return open_scene(SCENE, CAMERA)


def compute_heights(simulator, pose):
    """Return the z coordinate of each depth pixel, and NaN beyond the depth sensor's range of 5 m."""
    depths = simulator.render_depth(pose)
    slopes = (np.arange(CAMERA.height)[:, None] + 0.5 - CAMERA.height / 2) / CAMERA.focal_length
    descents = math.sin(pose.pitch) + slopes * math.cos(pose.pitch)
    return CAMERA.mount_height - np.where(depths <= 5, depths, np.nan) * descents


def test_five_rooms_are_reachable_from_corridor(simulator):
    positions = np.array(simulator.lattice.poses)[::4, :2]
    assert np.ptp(positions[abs(positions[:, 1] - CORRIDOR_Y) < 0.5, 0]) > 14
    cells = np.rint((positions - positions.min(axis=0)) / 0.5).astype(int)
    room_mask = np.zeros(cells.max(axis=0) + 1, bool)
    room_mask[tuple(cells[abs(positions[:, 1] - CORRIDOR_Y) > 1.1].T)] = True
    cell_counts = np.bincount(ndimage.label(room_mask)[0].ravel())[1:]
    assert (cell_counts >= 10).sum() == 5


def test_views_have_no_holes(simulator):
    frames = np.array([simulator.render(simulator.lattice.sample_pose(seed)) for seed in range(20)])
    assert (abs(frames - 255 * np.array(SKY_COLOR[:3])).max(axis=-1) < 1).mean() < 0.001


def test_stairwell_is_not_traversable(simulator):
    assert simulator.free_space.is_pose_free(FACING_STAIRS)
    assert max(pose.x for pose in simulator.lattice.poses) < STAIR_EDGE_X
    grid = simulator.get_occupancy_grid(CAMERA.mount_height)
    for x in STAIR_EDGE_X + np.array([0.1, 1.5, 3.3]):
        assert not simulator.free_space.is_pose_free(Pose(x, CORRIDOR_Y, 0))
        assert grid.get_clearance(np.array([x, CORRIDOR_Y])) == 0


def test_laser_misses_stairwell_and_base_falls():
    base = open_base(SCENE, CAMERA, 0, "laser")
    base.set_pose(FACING_STAIRS)
    ahead_range = base.world.cast_rays(base.pose, np.array([1, 1j, -1, -1j]), ())[0]
    assert ahead_range == pytest.approx(4.8, abs=0.1)  # the far wall of the stairwell
    for _ in range(120):
        base.drive(0.25, 0, 0.05)
    assert base.has_fallen
    assert base.pose.x == pytest.approx(STAIR_EDGE_X, abs=0.2)


def test_depth_shows_stairwell_as_drop(simulator):
    heights = compute_heights(simulator, FACING_STAIRS._replace(pitch=0.6))
    assert abs(heights[-20:, 40:56]).max() < 0.05
    assert np.nanmin(heights) < -1


def test_depth_shows_glossy_floor_at_zero_height(simulator):
    heights = compute_heights(simulator, Pose(2, CORRIDOR_Y, 0, 0.6))
    assert abs(heights[-40:, 40:56]).max() < 0.05


def test_depth_shows_no_drop_in_doorways(simulator):
    for yaw in np.linspace(0, math.tau, 12, endpoint=False):
        assert np.nanmin(compute_heights(simulator, Pose(0, CORRIDOR_Y, yaw, 0.4))) > -0.08


def test_floor_reflection_depends_on_viewpoint(simulator):
    camera = Camera(32, 32, 2, 1.0)

    def sample_floor_color(yaw):
        # Looks down at 45 degrees on the center of one tile.
        pose = Pose(3.425 - math.cos(yaw), 0.725 - math.sin(yaw), yaw, math.pi / 4)
        return simulator.render(pose, camera).mean(axis=(0, 1))

    colors = [sample_floor_color(yaw) for yaw in np.radians([0, 90, 180, 210])]
    assert np.ptp(colors, axis=0).max() > 8


def test_mirror_surfaces_flips_normals_and_omits_floor():
    vertices = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)], np.float32)
    faces = np.array([(0, 1, 2), (1, 2, 3)])
    surface = Surface(vertices, faces, np.zeros((4, 4), np.uint8), vertices[:, :2])
    (mirrored,) = mirror_surfaces([surface])
    assert compute_area_vectors(mirrored.triangles).tolist() == [[0.5, 0.5, -0.5]]
    assert mirror_surfaces([surface], min_triangle_area=1) == []
