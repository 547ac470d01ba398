import os
import stat
from dataclasses import replace

import h5py
import numpy as np
import pytest
from support import FIXTURES

from nav_rl_ros.core.errors import MapError
from nav_rl_ros.core.recording import read_recording
from nav_rl_ros.storage.map_file import read_map, write_map
from nav_rl_ros.storage.model import load_model

SURVEY_PATH = FIXTURES / "v1/survey.h5"


@pytest.fixture(scope="module")
def room_map():
    return replace(load_model(FIXTURES / "v1/surveyed_model").map, keyframes=read_recording(SURVEY_PATH))


@pytest.fixture
def map_path(room_map, tmp_path):
    write_map(path := tmp_path / "my_map", room_map)
    return path


@pytest.mark.parametrize("filename", ["corridor", "~küche [1].map", os.fsdecode(b"\xff.h5")])
def test_map_round_trips_under_any_filename(room_map, tmp_path, filename):
    write_map(tmp_path / filename, room_map)
    loaded = read_map(tmp_path / filename)
    assert (loaded.camera, loaded.encoder) == (room_map.camera, room_map.encoder)
    assert (loaded.grid.origin, loaded.grid.resolution) == (room_map.grid.origin, room_map.grid.resolution)
    np.testing.assert_equal(
        (loaded.grid.blocked, loaded.hits, loaded.visual_features),
        (room_map.grid.blocked, room_map.hits, room_map.visual_features),
    )
    assert loaded.keyframes.poses == room_map.keyframes.poses
    assert loaded.keyframes.frames.encoded == room_map.keyframes.frames.encoded
    np.testing.assert_equal(loaded.keyframes.scans[3].ranges, room_map.keyframes.scans[3].ranges)


def test_map_without_keyframes_round_trips(room_map, map_path):
    write_map(map_path, replace(room_map, keyframes=None))
    assert read_map(map_path).keyframes is None


def test_map_file_is_readable_only_by_its_owner(room_map, map_path):
    map_path.chmod(0o644)
    write_map(map_path, room_map)
    assert stat.S_IMODE(map_path.stat().st_mode) == 0o600


def test_write_map_rejects_invalid_map_and_keeps_existing_file(room_map, map_path):
    original_bytes = map_path.read_bytes()
    with pytest.raises(MapError, match=r"my_map.*'grid/hits' has shape"):
        write_map(map_path, replace(room_map, hits=room_map.hits.T))
    assert map_path.read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("corrupt_file", "expected_message"),
    [
        (os.unlink, "no map file .*my_map"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "my_map is truncated"),
        (lambda path: path.write_text("image: map.pgm"), "my_map is .*not an HDF5 map"),
        (lambda path: path.write_bytes(SURVEY_PATH.read_bytes()), "my_map.*recording.*nav-rl map build"),
    ],
    ids=["missing", "truncated", "text", "recording"],
)
def test_read_map_rejects_other_files(map_path, corrupt_file, expected_message):
    corrupt_file(map_path)
    with pytest.raises(MapError, match=expected_message):
        read_map(map_path)


@pytest.mark.parametrize(
    ("name", "value", "expected_message"),
    [
        ("format_version", 2, "format_version=2.*upgrade"),
        ("header", '{"camera": {"width": 0}, "encoder": {}}', "camera.*outside the limits"),
        ("header", "[", "JSON"),
    ],
)
def test_read_map_validates_attributes(map_path, name, value, expected_message):
    with h5py.File(map_path, "r+") as file:
        file.attrs[name] = value
    with pytest.raises(MapError, match=f"my_map.*{expected_message}"):
        read_map(map_path)


@pytest.mark.parametrize(
    ("name", "value", "expected_message"),
    [
        ("grid", np.zeros(3), "no group 'grid'"),
        ("grid/hits", np.zeros((2, 2), bool), "'grid/hits' has shape"),
        ("grid/geometry", [0, np.nan, 0.025], "NaN"),
        ("grid/geometry", [0.0, 0.0, 25.0], "resolution=25"),
        ("visual_features/mount", "text", "no numeric dataset"),
        ("visual_features/mount", None, "'visual_features/mount' is missing"),
        ("visual_features/nominal_mount", np.zeros(2), "nominal_mount' has shape"),
        ("keyframes/pose", np.zeros((3, 2)), "'pose' has the shape"),
        ("keyframes", h5py.ExternalLink(SURVEY_PATH, "/"), "no group 'keyframes'"),
    ],
)
def test_read_map_validates_datasets(map_path, name, value, expected_message):
    with h5py.File(map_path, "r+") as file:
        file.pop(name, None)
        if value is not None:
            file[name] = value
    with pytest.raises(MapError, match=f"my_map.*{expected_message}"):
        read_map(map_path)


def test_read_map_rejects_oversized_dataset_before_reading_it(map_path):
    with h5py.File(map_path, "r+") as file:
        file.create_dataset("visual_features/unallocated", (10**6, 10**6), np.float32, chunks=True)
    with pytest.raises(MapError, match=r"my_map.*larger than 2 GB"):
        read_map(map_path)
