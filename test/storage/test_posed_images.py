import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from nav_rl_ros.core import recording as recording_module
from nav_rl_ros.core.camera import CameraMount
from nav_rl_ros.core.errors import NavError, SceneError
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import read_recording, write_recording
from nav_rl_ros.storage.posed_images import read_posed_images

INTRINSICS = {"width": 80, "height": 60, "fx": 60, "fy": 60, "cx": 39.5, "cy": 29.5}


def write_image_set(root, intrinsics=(), first_frame=()):
    directory = root / "set"
    directory.mkdir()
    image = np.zeros((60, 80, 3), np.uint8)
    image[18:23, 48:53] = 255
    for path in directory / "a.png", root / "outside.png":
        cv2.imwrite(str(path), image)
    frames = [
        {"image": "a.png", "role": role, "x": x, "y": 2, "z": 0.5, "yaw": 1, "pitch": 0.25 * x}
        for x, role in enumerate(["survey", "survey", "survey", "query"])
    ]
    frames[0] |= {"scan_cm": [150, 0]} | dict(first_frame)
    index = {
        "intrinsics": INTRINSICS | dict(intrinsics),
        "scanner": {"x": -0.1, "angle_min": -1, "angle_increment": 0.5},
        "frames": frames,
    }
    (directory / "poses.json").write_text(json.dumps(index, indent=1), "utf-8-sig", newline="\r\n")
    return directory


def test_survey_and_queries_keep_their_poses_through_a_recording(tmp_path):
    image_set = read_posed_images(write_image_set(tmp_path))
    write_recording(tmp_path / "survey.h5", image_set.survey)
    survey = read_recording(tmp_path / "survey.h5")
    assert survey.poses == [Pose(x, 2, 1) for x in range(3)]
    assert survey.mount == CameraMount(z=0.5, pitch=0.25)
    assert survey.mount_offsets[:, 0].tolist() == [-0.25, 0, 0.25]
    assert survey.scans[0].points() == pytest.approx(np.array([[1.5 * np.cos(1) - 0.1, -1.5 * np.sin(1)]]))
    (query,) = image_set.queries
    assert (query.pose, query.mount.pitch) == (Pose(3, 2, 1), 0.75)


def test_off_centre_non_square_intrinsics_are_rectified(tmp_path):
    image_set = read_posed_images(write_image_set(tmp_path, {"fx": 90, "cx": 32, "cy": 32}))
    image = image_set.read_query(image_set.queries[0]).image[..., 0]
    offset = np.argwhere(image > 127).mean(axis=0) - (np.array(image.shape) - 1) / 2
    assert offset / image_set.survey.camera.focal_length == pytest.approx([-12 / 60, 18 / 90], abs=0.01)


@pytest.mark.parametrize(
    ("intrinsics", "first_frame", "message"),
    [
        ({"cx": 0}, {}, "intrinsics.cx"),
        ({"fx": 0.5}, {}, "intrinsics.fx"),
        ({"width": 82}, {}, "is 80x60"),
        ({}, {"image": "../outside.png"}, "is outside"),
        ({}, {"image": "missing.png"}, "not a file"),
        ({}, {"pitch": 20}, "frames.0.pitch"),
        ({}, {"x": float("nan")}, "frames.0.x"),
        ({}, {"x": 5000}, "in metres"),
    ],
)
def test_invalid_index_is_rejected(tmp_path, intrinsics, first_frame, message):
    with pytest.raises(NavError, match=message):
        read_posed_images(write_image_set(tmp_path, intrinsics, first_frame))


@pytest.mark.parametrize(
    ("changes", "max_scan_rays", "message"),
    [
        ({}, 1, "2 rays"),
        ({"floor": OccupancyGrid(np.ones((4097, 2), bool), (0, 0), 0.025)}, 2, "4097x2"),
        ({"floor": OccupancyGrid(np.ones((300, 2), bool), (0, 0), 1)}, 2, "extent"),
        ({"mount": CameraMount(z=float("nan"))}, 2, "camera_mount"),
    ],
)
def test_unreadable_survey_is_not_written(tmp_path, monkeypatch, changes, max_scan_rays, message):
    survey = replace(read_posed_images(write_image_set(tmp_path)).survey, **changes)
    monkeypatch.setattr(recording_module, "MAX_SCAN_RAYS", max_scan_rays)
    with pytest.raises(SceneError, match=message):
        write_recording(tmp_path / "survey.h5", survey)
    assert not (tmp_path / "survey.h5").exists()
