import cv2
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import SceneError
from sim_bridge.backends import open_scene
from sim_bridge.backends.mesh.renderer import SKY_COLOR
from sim_bridge.backends.rooms import BUILT_IN_ROOMS, PRETRAINING_ROOMS, build_room

SMALL_CAMERA = Camera(48, 48)
# The corridor of a house is repetitive by design. See test_house.py.
DISTINCT_VIEW_ROOMS = [name for name in BUILT_IN_ROOMS if name != "house"]


def render_lattice_views(scene, camera=SMALL_CAMERA):
    simulator = open_scene(scene, camera)
    return np.array([simulator.render(pose) for pose in simulator.lattice.poses])


@pytest.mark.parametrize("name", DISTINCT_VIEW_ROOMS)
def test_lattice_views_are_distinct(name):
    thumbnails = [
        cv2.resize(view, (24, 24), interpolation=cv2.INTER_AREA).ravel()
        for view in render_lattice_views(name)
    ]
    assert len(thumbnails) >= 4 * 15
    assert pdist(thumbnails, "cityblock").min() / thumbnails[0].size > 6


@pytest.mark.parametrize("name", DISTINCT_VIEW_ROOMS)
def test_low_camera_views_have_texture_and_no_holes(name):
    frames = render_lattice_views(name, Camera(48, 48, mount_height=0.25))
    assert np.quantile(frames.std(axis=(1, 2)).mean(axis=1), 0.1) > 12
    assert (abs(frames - 255 * np.array(SKY_COLOR[:3])).max(axis=-1) < 1).mean() < 0.001


def test_demo_room_has_40_to_60_cells():
    assert 40 <= len(open_scene("living_room", SMALL_CAMERA).lattice) / 4 <= 60


def test_build_room_is_deterministic_for_seed():
    for first, second in zip(build_room("bathroom"), build_room("bathroom:0"), strict=True):
        for field in ("vertices", "faces", "colors", "texture"):
            assert np.array_equal(getattr(first, field), getattr(second, field))


def test_seeds_vary_layout_and_color():
    scenes = [f"bedroom:{seed}" for seed in range(4)]
    assert len({tuple(open_scene(scene, SMALL_CAMERA).lattice.poses) for scene in scenes}) == len(scenes)
    assert pdist([render_lattice_views(scene).mean(axis=(0, 1, 2)) for scene in scenes]).max() > 10


@pytest.mark.parametrize("scene", ["flat", "flat:1"])
def test_all_rooms_of_flat_are_reachable(scene):
    cells = np.array(open_scene(scene, SMALL_CAMERA).lattice.poses)[:, :2]
    # The interior walls are within 0.25 m of x = 5.25 and y = 4.75.
    quadrants = np.sign(cells - (5.25, 4.75))[(abs(cells - (5.25, 4.75)) > 0.75).all(axis=1)]
    assert len(np.unique(quadrants, axis=0)) == 4


@pytest.mark.parametrize("seed", ["", "x", "-1", "1.5", "1:2", "9" * 30])
def test_invalid_seed_is_rejected(seed):
    with pytest.raises(SceneError, match="non-negative integer"):
        open_scene(f"kitchen:{seed}", SMALL_CAMERA)


def test_pretraining_rooms_match_released_checkpoints():
    assert PRETRAINING_ROOMS == ("kitchen", "living_room", "bedroom", "bathroom", "flat")
