import itertools
import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image
from trimesh.visual import TextureVisuals
from trimesh.visual.material import PBRMaterial

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.lattice import BLOCKED
from nav_rl_ros.core.motion import LATTICE_MOTIONS, Action, Motion, Outcome
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.storage.scene_set import CellGraph, Room, read_scene_set, resolve_room
from sim_bridge.backends.mesh import MeshSimulator, gltf

MAP_TO_GLTF = trimesh.transformations.rotation_matrix(-math.pi / 2, (1, 0, 0))


def make_box(min_corner, max_corner, color=(200, 200, 200)):
    mesh = trimesh.creation.box(bounds=[min_corner, max_corner])
    mesh.visual.vertex_colors = color
    return mesh


def make_quad(corners, **material):
    visual = TextureVisuals(uv=[(0, 0), (1, 0), (1, 1), (0, 1)], material=PBRMaterial(**material))
    return trimesh.Trimesh(corners, [(0, 1, 2), (0, 2, 3)], visual=visual, process=False)


def make_room_meshes():
    """Build a 4 x 3 m room on a larger ground plane, with zero-thickness walls, a table top and a crate."""
    corners = [(0, 0), (4, 0), (4, 3), (0, 3), (0, 0)]
    walls = [make_quad([(*b, 0), (*a, 0), (*a, 2.5), (*b, 2.5)]) for a, b in itertools.pairwise(corners)]
    ground = make_box((-5, -5, -0.1), (9, 8, 0))
    return [
        *walls,
        ground,
        make_box((3, 2, 0.7), (4, 3, 0.75)),
        make_box((1.7, 1.2, 0), (2.3, 1.8, 0.3), (255, 0, 0)),
    ]


def save_glb(path, meshes, z_offset=0.0):
    scene = trimesh.Scene()
    for mesh in meshes:
        scene.add_geometry(
            mesh, transform=MAP_TO_GLTF @ trimesh.transformations.translation_matrix((0, 0, z_offset))
        )
    path.write_bytes(scene.export(file_type="glb"))
    return path


def open_simulator(path, **room_fields):
    return MeshSimulator(Room(name="room", scene=str(path), **room_fields), Camera())


@pytest.fixture(scope="module")
def glb_path(tmp_path_factory):
    return save_glb(tmp_path_factory.mktemp("mesh") / "room.glb", make_room_meshes())


@pytest.fixture
def simulator(glb_path):
    return open_simulator(glb_path)


def assert_moves_follow_lattice(simulator):
    lattice = simulator.lattice
    for state, pose in enumerate(lattice.poses):
        for motion, next_state in zip(LATTICE_MOTIONS, lattice.transitions[state], strict=True):
            simulator.set_pose(pose)
            outcome = simulator.move(motion).outcome
            expected = (Outcome.BLOCKED, state) if next_state == BLOCKED else (Outcome.DONE, next_state)
            assert (outcome, lattice.find_state(simulator.pose)) == expected


def test_free_space_excludes_walls_and_furniture(simulator):
    cells = np.array(simulator.lattice.poses)[:, :2]
    assert len(cells) >= 4 * 30
    assert (cells >= 0.2).all() and (cells <= (3.8, 2.8)).all()
    for x, y in ((2, 1.5), (3.5, 2.5), (-2, 1), (0.1, 1), (1.55, 1.5), (500, 0), (math.nan, 1)):
        with pytest.raises(SceneError):
            simulator.set_pose(Pose(x, y))
    assert simulator.pose == simulator.lattice.poses[0]
    assert_moves_follow_lattice(simulator)


@pytest.mark.parametrize("z_offset", [-1.4, 0.8])
def test_floor_height_is_detected(simulator, tmp_path, z_offset):
    assert (
        open_simulator(save_glb(tmp_path / "scan.glb", make_room_meshes(), z_offset)).lattice.poses
        == simulator.lattice.poses
    )


@pytest.mark.parametrize("distance", [0.6, 2.0, 6.0, 3e38])
def test_long_move_does_not_tunnel_through_obstacle(simulator, distance):
    simulator.set_pose(Pose(1, 1.5))
    assert simulator.move(Motion(Action.MOVE_AHEAD, distance)).outcome == Outcome.BLOCKED
    assert simulator.pose == Pose(1, 1.5)


@pytest.mark.parametrize("action", list(Action))
def test_move_supports_arbitrary_amounts(simulator, action):
    start, motion = Pose(0.83, 0.91, 0.4), Motion(action, 0.137)
    simulator.set_pose(start)
    assert simulator.move(motion).outcome == Outcome.DONE
    assert simulator.pose == pytest.approx(start.after(motion), abs=1e-5)


def test_pitch_limits_match_thor(simulator):
    step = float(np.float32(math.pi / 6))
    for action, step_count in ((Action.LOOK_DOWN, 2), (Action.LOOK_UP, 3)):
        outcomes = [simulator.move(Motion(action, step)).outcome for _ in range(step_count + 1)]
        assert outcomes == [Outcome.DONE] * step_count + [Outcome.BLOCKED]


def test_float32_rotations_do_not_drift(simulator):
    start, frame = simulator.pose, simulator.render()
    turn = Motion(Action.ROTATE_LEFT, float(np.float32(math.pi / 2)))
    for _ in range(100_000):
        simulator.move(turn)
    assert simulator.pose == start
    assert simulator.render() is frame


def test_frame_cache_is_shared_read_only_and_rounds_poses(glb_path, simulator):
    frame = simulator.render(Pose(1, 1, math.pi))
    assert open_simulator(glb_path).render(Pose(1 + 1e-6, 1 - 1e-6, -math.pi + 1e-6)) is frame
    assert not frame.flags.writeable


def test_reachable_points_define_free_space(glb_path):
    points = [(x / 4, y / 4) for x in range(2, 13) for y in (2, 3) if x != 9]
    simulator = open_simulator(glb_path, reachable=points)
    assert_moves_follow_lattice(simulator)
    simulator.set_pose(Pose(0.61, 0.64, 0.05))
    assert simulator.move(Motion(Action.MOVE_AHEAD, 1.3)).outcome == Outcome.DONE
    assert simulator.move(Motion(Action.MOVE_AHEAD, 0.8)).outcome == Outcome.BLOCKED


def test_listed_lattice_overrides_mesh_free_space(glb_path):
    cells = CellGraph(cells=[(0.5, 0.5), (1, 0.5), (1, 1), (0.5, 1)], edges=[(0, 1), (1, 2), (2, 3)])
    simulator = open_simulator(glb_path, lattice=cells)
    assert len(simulator.lattice) == 16
    assert_moves_follow_lattice(simulator)


def test_invalid_reachable_points_and_lattice_are_rejected(glb_path):
    with pytest.raises(SceneError, match="outside the mesh"):
        open_simulator(glb_path, reachable=[(40, 40)])
    with pytest.raises(SceneError, match="edge"):
        open_simulator(glb_path, lattice=CellGraph(cells=[(1, 1)], edges=[(0, 1)]))


def test_occupancy_grid_contains_obstacles_below_max_height(simulator):
    points = np.array([(1, 1), (3.5, 2.5), (2, 1.5), (0, 1), (-1, 1)])
    low_grid, high_grid = simulator.get_occupancy_grid(0.25), simulator.get_occupancy_grid(1.0)
    assert low_grid.blocked[low_grid.get_cell_indices(points)].tolist() == [False, False, True, True, True]
    assert high_grid.blocked[high_grid.get_cell_indices(points)].tolist() == [False, True, True, True, True]
    assert high_grid.get_clearance(np.array([0.4, 1.0])) == pytest.approx(0.4, abs=0.026)


@pytest.mark.parametrize(("alpha", "is_obstacle"), [(0.3, True), (0.05, False)])
def test_opacity_threshold_selects_obstacles(tmp_path, alpha, is_obstacle):
    corners = [(1, 0.5, 0), (1, 1.5, 0), (1, 1.5, 2), (1, 0.5, 2)]
    pane = make_quad(corners, baseColorFactor=(1.0, 1.0, 1.0, alpha), alphaMode="BLEND")
    grid = open_simulator(save_glb(tmp_path / "room.glb", [*make_room_meshes(), pane])).get_occupancy_grid(
        1.0
    )
    assert grid.blocked[grid.get_cell_indices(np.array([1, 1]))] == is_obstacle


def test_slope_is_obstacle_only_below_max_height(tmp_path):
    slope = make_quad([(0, 0, 0), (2, 0, 2), (2, 1, 2), (0, 1, 0)])
    grid = open_simulator(save_glb(tmp_path / "attic.glb", [*make_room_meshes(), slope])).get_occupancy_grid(
        1.0
    )
    assert grid.blocked[grid.get_cell_indices(np.array([(0.9, 0.5), (1.1, 0.5)]))].tolist() == [True, False]


@pytest.mark.parametrize("camera", [Camera(), Camera(641, 481, 60, 1.0), Camera(33, 47, 100, 0.5)])
def test_render_matches_pinhole_projection(tmp_path, camera):
    marker = make_box((3.5, 1.0, 0.9), (3.51, 1.4, 1.3), (0, 255, 0))
    frame = open_simulator(save_glb(tmp_path / "room.glb", [*make_room_meshes(), marker])).render(
        Pose(1.5, 0.7), camera
    )
    assert frame.shape == (camera.height, camera.width, 3)
    rows, columns = np.nonzero(frame[..., 1].astype(int) - frame[..., 0] > 100)
    scale = camera.focal_length / 2
    assert columns.mean() == pytest.approx((camera.width - 1) / 2 - 0.5 * scale, abs=1)
    assert rows.mean() == pytest.approx((camera.height - 1) / 2 + (camera.mount_height - 1.1) * scale, abs=1)


def test_texture_is_upright_and_tinted_in_linear_space(tmp_path):
    texture = np.zeros((30, 50, 3), np.uint8)
    texture[:15, :25] = 255
    corners = [(3.9, 2, 1), (3.9, 1, 1), (3.9, 1, 2), (3.9, 2, 2)]
    poster = make_quad(
        corners, baseColorTexture=Image.fromarray(texture), baseColorFactor=(1.0, 0.5, 0.0, 1.0)
    )
    frame = open_simulator(save_glb(tmp_path / "room.glb", [*make_room_meshes(), poster])).render(
        Pose(3.4, 1.5)
    )
    assert frame[60, 56] == pytest.approx((255, 188, 0), abs=4)
    assert frame[[60, 180, 180], [168, 56, 168]].max() < 4


def test_thin_rug_occludes_floor(tmp_path):
    rug = make_box((0.1, 0.1, 0), (3.9, 1.1, 0.003), (0, 0, 255))
    frame = open_simulator(save_glb(tmp_path / "room.glb", [rug, *make_room_meshes()])).render(Pose(0.3, 0.6))
    assert (frame[170:, 102:122, 0] < 5).all()


def test_floor_occludes_geometry_below(tmp_path):
    pipe = make_box((2, 0.3, -0.6), (2.5, 0.9, -0.15), (0, 255, 0))
    frame = open_simulator(save_glb(tmp_path / "room.glb", [*make_room_meshes(), pipe])).render(
        Pose(0.3, 0.6, 0, 0.5)
    )
    assert (frame[..., 1].astype(int) - frame[..., 0]).max() < 100


def test_render_is_independent_of_threads_and_frame_sizes(tmp_path):
    first, second = (
        open_simulator(save_glb(tmp_path / name, make_room_meshes())) for name in ("a.glb", "b.glb")
    )
    render_args = [(Pose(1, 1, index / 7, 0.4), Camera(40 + 9 * (index % 7), 48)) for index in range(60)]
    with ThreadPoolExecutor(4) as pool:
        frames = list(pool.map(lambda args: first.render(*args), render_args))
    for args, frame in reversed(list(zip(render_args, frames, strict=True))):
        assert np.array_equal(second.render(*args), frame)


def test_render_is_deterministic_across_processes():
    script = (
        "import sys; from nav_rl_ros.core.camera import Camera; from sim_bridge.backends import open_scene;"
        "room = open_scene('living_room', Camera());"
        "sys.stdout.buffer.write(b''.join(room.render(pose).tobytes() for pose in room.lattice.poses[::9]))"
    )
    subprocess_bytes = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    simulator = open_simulator("living_room")
    is_identical = subprocess_bytes == b"".join(
        simulator.render(pose).tobytes() for pose in simulator.lattice.poses[::9]
    )
    assert is_identical


def test_modified_file_is_reloaded(tmp_path):
    path = save_glb(tmp_path / "room.glb", make_room_meshes())
    initial_state_count = len(open_simulator(path).lattice)
    assert len(open_simulator(save_glb(path, make_room_meshes()[:-1])).lattice) > initial_state_count


@pytest.mark.parametrize(
    ("corrupt", "expected_message"),
    [
        (lambda data: b"", "empty"),
        (lambda data: b"solid cube", "not a binary glTF"),
        (lambda data: data[:4] + b"\3" + data[5:], "not a binary glTF 2.0"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:20] + b"?" * 40 + data[60:], "corrupt"),
        (lambda data: data.replace(b'"meshes"', b'"mashes"'), "corrupt|no triangles"),
    ],
)
def test_corrupt_file_error_names_cause(glb_path, tmp_path, corrupt, expected_message):
    path = tmp_path / "broken.glb"
    path.write_bytes(corrupt(glb_path.read_bytes()))
    with pytest.raises(SceneError, match=rf"broken\.glb: .*({expected_message})"):
        open_simulator(path)


@pytest.mark.parametrize(
    ("meshes", "expected_message"),
    [
        ([make_box((0, 0, -1), (4000, 3000, 0))], "in meters"),
        ([make_box((0, 0, 0), (0.2, 0.2, 0.2))], "no reachable position"),
        ([trimesh.PointCloud(np.eye(3))], "no triangles"),
    ],
)
def test_invalid_mesh_is_rejected(tmp_path, meshes, expected_message):
    with pytest.raises(SceneError, match=expected_message):
        open_simulator(save_glb(tmp_path / "invalid.glb", meshes))


@pytest.mark.parametrize(
    ("limit", "expected_message"), [("MAX_TRIANGLES", "triangles"), ("MAX_FILE_BYTES", "larger")]
)
def test_oversized_mesh_is_rejected(tmp_path, monkeypatch, limit, expected_message):
    monkeypatch.setattr(gltf, limit, 20)
    with pytest.raises(SceneError, match=expected_message):
        open_simulator(save_glb(tmp_path / "large.glb", make_room_meshes()))


def test_unknown_scene_error_lists_built_in_rooms():
    with pytest.raises(SceneError, match=r"garage.*kitchen, living_room"):
        open_simulator("garage")


def test_moves_follow_lattice_in_thor_rooms(thor_data_directory):
    for room in read_scene_set(thor_data_directory / "rooms/rooms.json", "paper")[::5]:
        simulator = MeshSimulator(room, Camera())
        assert len(simulator.lattice) == 4 * len(room.lattice.cells)
        assert_moves_follow_lattice(simulator)
        grid = simulator.get_occupancy_grid(1.0)
        assert np.mean(grid.get_clearance(np.array(room.reachable)) > 0.15) > 0.95


def compute_edge_correlation(first, second):
    """Return the correlation of two frames' difference-of-Gaussians edges, which ignores lighting."""
    gray_frames = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(np.float32) for frame in (first, second))
    edges = [
        (cv2.GaussianBlur(gray, None, 1.5) - cv2.GaussianBlur(gray, None, 4)).ravel() for gray in gray_frames
    ]
    return np.corrcoef(edges)[0, 1]


def test_render_matches_thor_frames_better_than_neighbor_poses(thor_data_directory):
    steps = [Motion(action, 0.25) for action in Action if action != Action.STOP]
    for name, event in json.loads((thor_data_directory / "thor_events/poses.json").read_text()).items():
        thor_frame = np.asarray(Image.open(thor_data_directory / f"thor_events/{name}.png").convert("RGB"))
        room = resolve_room(str(thor_data_directory / f"rooms/{event['room']}.glb"))
        simulator = MeshSimulator(room, Camera(300, 300, event["fov_deg"], event["z"]))
        simulator.set_pose(Pose(event["x"], event["y"], math.radians(event["yaw_deg"])))
        correlation = compute_edge_correlation(simulator.render(), thor_frame)
        neighbor_correlation = max(
            compute_edge_correlation(simulator.render(simulator.pose.after(step)), thor_frame)
            for step in steps
        )
        assert correlation > max(0.6, 1.7 * neighbor_correlation), name
