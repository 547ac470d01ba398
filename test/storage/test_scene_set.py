import json
import os

import pytest

from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.paths import get_resource_path
from nav_rl_ros.storage.scene_set import read_scene_set

ROOM = {"name": "büro", "split": "train", "targets": [{"x": 1, "y": 0.5, "yaw_deg": 90}]}


def make_scene_set_json(*rooms, **fields):
    return json.dumps({"rooms": rooms} | fields, ensure_ascii=False, indent=1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mine.json"


def test_read_scene_set_accepts_bom_crlf_and_metadata_fields(path, caplog):
    metadata = {"states": 152, "triangles": 9, "mean_shortest_path": 9.9, "notes": ""}
    path.write_text(make_scene_set_json(ROOM | metadata), encoding="utf-8-sig", newline="\r\n")
    (room,) = read_scene_set(path, "train")
    assert (room.scene, room.targets[0].pose.key) == (str(path.with_name("büro.glb")), (100, 50, 90, 0))
    assert not caplog.text


@pytest.mark.parametrize(
    ("misspelling", "suggestion"), [("target", "targets"), ("Scene", "scene"), ("spilt", "split")]
)
def test_read_scene_set_warns_about_misspelled_field(path, caplog, misspelling, suggestion):
    path.write_text(make_scene_set_json({"name": "hall", misspelling: []}))
    read_scene_set(path)
    assert f"'{misspelling}' is ignored; did you mean '{suggestion}'" in caplog.text


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("", "not a room set"),
        (make_scene_set_json(ROOM)[:-20], "not a room set: Invalid JSON"),
        (get_resource_path("models/demo/model.json").read_text(), "not a room set: rooms"),
        (make_scene_set_json(ROOM).replace("0.5", "NaN"), "targets.0.y: .*finite"),
        (make_scene_set_json({"name": "a\0b"}), "null (byte|character)"),
        (make_scene_set_json("different schema", format_version=2), "version 2 is newer"),
        (make_scene_set_json(), "no rooms"),
    ],
    ids=["empty", "truncated", "other schema", "NaN", "invalid filename", "newer", "no rooms"],
)
def test_read_scene_set_rejects_invalid_file_with_filename(path, text, expected_error):
    path.write_text(text)
    with pytest.raises(SceneError, match=rf"mine\.json.*{expected_error}"):
        read_scene_set(path)


def test_read_scene_set_rejects_oversized_file(path):
    path.touch()
    os.truncate(path, 10**11)
    with pytest.raises(SceneError, match="larger than 64 MB"):
        read_scene_set(path)
