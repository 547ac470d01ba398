import itertools
import shutil

import h5py
import numpy as np
import pytest
from support import FIXTURES

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.lattice import Lattice
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import JpegFrames, Recording, read_recording, write_recording

CAMERA = Camera(40, 32, 70.0, 0.4)
LATTICE = Lattice.from_cells([(1, 2), (1.5, 2), (2, 2), (2, 2.5)], [(0, 1), (1, 2), (2, 3)])
FRAMES = [np.full((32, 40, 3), (10 * state, 0, 200), np.uint8) for state in range(len(LATTICE))]


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "room.h5"
    write_recording(
        path,
        Recording(CAMERA, FRAMES, LATTICE.poses, LATTICE.transitions),
        lambda frame: np.full(2048, frame[0, 0, 0]),
    )
    return path


def write_scene_dump(path, **transforms):
    """Copy only the scene dump datasets, applying `transforms` by name; None omits a dataset."""
    dump_path = path.with_name("dump.h5")
    with h5py.File(path) as source, h5py.File(dump_path, "w") as file:
        for name in ("observation", "location", "rotation", "graph"):
            if transform := transforms.get(name, np.asarray):
                file[name] = transform(source[name][()])
    return dump_path


def assert_matches_lattice(recording):
    assert [pose.key for pose in recording.poses] == [pose.key for pose in LATTICE.poses]
    assert np.array_equal(recording.transitions, LATTICE.transitions)
    assert np.array_equal(list(recording.frames), FRAMES)


def test_lattice_recording_round_trip(path):
    recording = read_recording(path)
    assert_matches_lattice(recording)
    assert recording.camera == CAMERA and recording.floor is None


def test_lattice_recording_contains_scene_dump_datasets(path):
    with h5py.File(path) as file:
        assert file["resnet_feature"].shape == (16, 1, 2048) and file["resnet_feature"][3, 0, 7] == 30
        assert file["location"][0].tolist() == [-2, 1] and file["rotation"][:4].tolist() == [0, 270, 180, 90]
        assert np.array_equal(file["shortest_path_distance"][:, 13], LATTICE.compute_step_distances(13))


def test_read_recording_accepts_any_dump_column_order(path, caplog):
    for order in [*itertools.permutations(range(4)), (0, 1, 2)]:
        assert_matches_lattice(
            read_recording(write_scene_dump(path, graph=lambda graph, order=order: graph[:, order]))
        )
    assert not caplog.text


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 2, 1), (2, 1, 0, 3)])
def test_read_recording_infers_missing_yaws_and_warns(path, caplog, order):
    assert_matches_lattice(
        read_recording(write_scene_dump(path, rotation=None, graph=lambda graph: graph[:, order]))
    )
    assert "assumed to be MOVE_AHEAD" in caplog.text


def test_read_recording_normalizes_dump_scale_and_noise(path, caplog):
    noise = np.random.default_rng(0).normal(0, 1e-3, (16, 2))
    assert_matches_lattice(
        read_recording(write_scene_dump(path, location=lambda locations: locations + noise))
    )
    assert_matches_lattice(read_recording(write_scene_dump(path, location=lambda locations: locations * 2)))
    assert "rescaled to 0.5 m" in caplog.text


@pytest.mark.parametrize(
    ("transforms", "expected_error"),
    [
        ({"observation": None}, "'observation'"),
        ({"observation": lambda frames: frames / 255}, "8-bit"),
        ({"location": lambda locations: locations * np.nan}, "NaN"),
        ({"location": lambda locations: locations[:5]}, "'location' has the shape"),
        ({"graph": lambda graph: graph + 9}, "state indices outside"),
        ({"graph": lambda graph: graph[:, 1:3]}, "a translation column"),
        ({"graph": lambda graph: np.c_[np.roll(graph[:, 0], 3), graph[:, 1]]}, "equal steps"),
    ],
)
def test_read_recording_rejects_invalid_dump_with_filename(path, transforms, expected_error):
    with pytest.raises(SceneError, match=f"dump.h5.*{expected_error}"):
        read_recording(write_scene_dump(path, **transforms))


def test_survey_recording_round_trip(tmp_path):
    poses, frames = [Pose(0.1, 0.2, 0.3), Pose(1.1, -0.2, -3.0)], JpegFrames()
    for frame in FRAMES[4:6]:
        frames.append(frame)
    scan = Scan(np.array([-1.0, 0, 1]), np.array([np.inf, 2.5, np.nan]), Pose(0.1, 0, 1.5))
    floor, hits = OccupancyGrid(np.eye(5, 7, dtype=bool), (-1.0, 2.0), 0.05), np.eye(5, 7, 1, dtype=bool)
    write_recording(
        tmp_path / "s.h5", Recording(CAMERA, frames, poses, None, poses[::-1], [None, scan], floor, hits)
    )
    survey = read_recording(tmp_path / "s.h5")
    assert (survey.poses, survey.odometry, survey.transitions) == (poses, poses[::-1], None)
    assert np.abs(np.array(list(survey.frames), dtype=int) - FRAMES[4:6]).max() <= 2
    assert survey.scans[0] is None and survey.scans[1].mount == scan.mount
    np.testing.assert_array_equal(
        [survey.scans[1].angles, survey.scans[1].ranges], [scan.angles, scan.ranges]
    )
    assert (survey.floor.origin, survey.floor.resolution) == (floor.origin, floor.resolution)
    assert np.array_equal(survey.floor.blocked, floor.blocked) and np.array_equal(survey.hits, hits)


@pytest.mark.parametrize("scans", [None, [None]])
def test_survey_recording_requires_only_frames_and_poses(tmp_path, scans):
    write_recording(tmp_path / "s.h5", Recording(CAMERA, FRAMES[:1], [Pose()], scans=scans))
    survey = read_recording(tmp_path / "s.h5")
    assert (len(survey.frames), survey.odometry, survey.scans, survey.floor) == (1, None, scans, None)


def test_write_recording_failure_preserves_existing_file(path):
    with pytest.raises(TypeError):
        write_recording(path, Recording(Camera(), FRAMES, LATTICE.poses, LATTICE.transitions))
    with pytest.raises(SceneError, match="16 poses and 3 frames"):
        write_recording(path, Recording(CAMERA, FRAMES[:3], LATTICE.poses))
    assert_matches_lattice(read_recording(path))
    assert list(path.parent.iterdir()) == [path]


def test_read_recording_rejects_missing_truncated_and_non_hdf5_files(path):
    with pytest.raises(SceneError, match="no recording"):
        read_recording(path.with_name("other.h5"))
    for data in path.read_bytes()[:-500], b"", b"not HDF5":
        path.write_bytes(data)
        with pytest.raises(SceneError, match=r"room\.h5 is truncated"):
            read_recording(path)


def test_read_recording_rejects_newer_format_version(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(SceneError, match="version 2 is newer"):
        read_recording(path)


def test_read_recording_rejects_oversized_dataset_before_reading(path):
    with h5py.File(path, "r+") as file:
        del file["pose"]
        file.create_dataset("pose", (10**11, 4), float, chunks=(10, 4))
    with pytest.raises(SceneError, match="1 to 50000"):
        read_recording(path)


def test_read_recording_rejects_external_links(path):
    dump_path = write_scene_dump(path, observation=None)
    with h5py.File(dump_path, "r+") as file:
        file["observation"] = h5py.ExternalLink(path, "observation")
    with pytest.raises(SceneError, match="another file"):
        read_recording(dump_path)


def test_read_recording_rejects_grid_resolution_in_millimetres(tmp_path):
    with h5py.File(path := shutil.copy(FIXTURES / "v1/survey.h5", tmp_path), "r+") as file:
        file["floor_grid"][2] = 25
    with pytest.raises(SceneError, match=r"survey\.h5.*is it in metres"):
        read_recording(path)


def test_corrupt_frame_error_names_recording(tmp_path):
    with h5py.File(path := shutil.copy(FIXTURES / "v1/survey.h5", tmp_path), "r+") as file:
        file["jpeg"][:100] = 0
    with pytest.raises(SceneError, match=r"frame 0 of .*survey\.h5"):
        read_recording(path).frames[0]


@pytest.mark.parametrize("name", ["survey.h5", "lattice.h5"])
def test_read_recording_rejects_truncation_at_any_offset(tmp_path, name):
    data = (FIXTURES / "v1" / name).read_bytes()
    for size in np.linspace(1, len(data) - 1, 20).astype(int):
        (tmp_path / name).write_bytes(data[:size])
        with pytest.raises(SceneError, match=f"{name} is truncated"):
            read_recording(tmp_path / name)
