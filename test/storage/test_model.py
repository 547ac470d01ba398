import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from lattice_harness import train_model
from support import FIXTURES

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.encoder_spec import DEFAULT_ENCODER
from nav_rl_ros.core.errors import ModelError
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.paths import get_resource_path
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.storage.map_file import write_map
from nav_rl_ros.storage.model import (
    CONFIG_FILENAME,
    MAP_FILENAME,
    WEIGHTS_FILENAME,
    find_model,
    load_model,
    save_map_model,
    save_model,
    strip_prefix,
)
from nav_rl_ros.storage.model_schema import convert_map_to_arrays
from nav_rl_ros.storage.scene_set import Room

LATTICE_MODEL, SURVEYED_MODEL = FIXTURES / "v1/lattice_model", FIXTURES / "v1/surveyed_model"
MAP_MODEL = FIXTURES / "v2/surveyed_model"


def copy_model(model, tmp_path):
    return shutil.copytree(find_model(model), tmp_path / "my_model")


@pytest.fixture(params=[LATTICE_MODEL, SURVEYED_MODEL], ids=["lattice", "surveyed"])
def model_directory(request, tmp_path):
    return copy_model(request.param, tmp_path)


def load_policy(model_directory):
    return make_policy(load_model(model_directory), ModelSettings(), RobotSettings())


def get_arrays(model):
    return model.weights, model.map_data, model.map and convert_map_to_arrays(model.map)


def edit_config(model_directory, **changes):
    (model_directory / CONFIG_FILENAME).write_text(
        json.dumps(json.loads((model_directory / CONFIG_FILENAME).read_text()) | changes)
    )


def edit_arrays(model_directory, edit):
    with safetensors.safe_open(model_directory / WEIGHTS_FILENAME, "numpy") as file:
        metadata = file.metadata()
    arrays = edit(safetensors.numpy.load_file(model_directory / WEIGHTS_FILENAME))
    safetensors.numpy.save_file(
        {name: array.copy() for name, array in arrays.items()}, model_directory / WEIGHTS_FILENAME, metadata
    )


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def make_weight_editor(edit):
    return lambda model_directory: edit_arrays(
        model_directory,
        lambda arrays: {
            name: edit(array) if name.startswith("network.") else array for name, array in arrays.items()
        },
    )


def write_tensors(model_directory, dtype):
    safetensors.torch.save_file({"network.x": torch.ones(2, dtype=dtype)}, model_directory / WEIGHTS_FILENAME)


FAULTS = {
    "newer format": (
        lambda model_directory: edit_config(model_directory, format_version=99, kind="new"),
        "upgrade",
    ),
    "unrelated config": (
        lambda model_directory: (model_directory / CONFIG_FILENAME).write_text('{"layers": 3}'),
        "not a valid model config",
    ),
    "config is a list": (
        lambda model_directory: (model_directory / CONFIG_FILENAME).write_text("[]"),
        "not a valid model config",
    ),
    "deeply nested config": (
        lambda model_directory: (model_directory / CONFIG_FILENAME).write_text("[" * 10**5),
        "invalid",
    ),
    "truncated config": (lambda model_directory: truncate_file(model_directory / CONFIG_FILENAME), "invalid"),
    "oversized config": (
        lambda model_directory: os.truncate(model_directory / CONFIG_FILENAME, 10**9),
        "larger than 16 MB",
    ),
    "truncated weights": (
        lambda model_directory: truncate_file(model_directory / WEIGHTS_FILENAME),
        "invalid",
    ),
    "oversized weights": (
        lambda model_directory: os.truncate(model_directory / WEIGHTS_FILENAME, 10**10),
        "larger than 4 GB",
    ),
    "missing weights": (lambda model_directory: (model_directory / WEIGHTS_FILENAME).unlink(), "invalid"),
    "pickled weights": (
        lambda model_directory: torch.save({"x": torch.ones(2)}, model_directory / WEIGHTS_FILENAME),
        "invalid",
    ),
    "unrelated weights": (lambda model_directory: write_tensors(model_directory, torch.float32), "invalid"),
    "bfloat16": (lambda model_directory: write_tensors(model_directory, torch.bfloat16), "invalid"),
    "float8": (lambda model_directory: write_tensors(model_directory, torch.float8_e4m3fn), "invalid"),
    "NaN": (
        lambda model_directory: edit_arrays(
            model_directory, lambda arrays: arrays | {"network.x": np.array(np.nan)}
        ),
        "NaN",
    ),
}
LATTICE_FAULTS = {
    "wrong shapes": (make_weight_editor(lambda array: np.stack([array, array])), "do not match"),
    "NaN motion": (
        lambda model_directory: edit_config(model_directory, motions=[["MOVE_AHEAD", np.nan]]),
        "finite",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_model_corruption_error_names_the_model(model_directory, fault):
    inject_fault, expected_message = FAULTS[fault]
    inject_fault(model_directory)
    with pytest.raises(ModelError, match=f"my_model.*{expected_message}"):
        load_policy(model_directory)


@pytest.mark.parametrize("fault", LATTICE_FAULTS)
def test_lattice_model_corruption_error_names_the_model(tmp_path, fault):
    inject_fault, expected_message = LATTICE_FAULTS[fault]
    inject_fault(model_directory := copy_model(LATTICE_MODEL, tmp_path))
    with pytest.raises(ModelError, match=f"my_model.*{expected_message}"):
        load_policy(model_directory)


@pytest.mark.parametrize("corrupt_file", [truncate_file, os.unlink])
def test_map_corruption_error_names_the_model(tmp_path, corrupt_file):
    corrupt_file((model_directory := copy_model(MAP_MODEL, tmp_path)) / MAP_FILENAME)
    with pytest.raises(ModelError, match=r"my_model is invalid: .*map\.h5"):
        load_model(model_directory)


@pytest.mark.parametrize(
    "name", sorted(path.parent.name for path in get_resource_path("models").glob(f"*/{CONFIG_FILENAME}"))
)
def test_bundled_model_loads(name):
    load_policy(name)


@pytest.mark.parametrize("name", ["demo", "planner"])
def test_bundled_model_rejects_wrong_weight_shapes(tmp_path, name):
    LATTICE_FAULTS["wrong shapes"][0](model_directory := copy_model(name, tmp_path))
    with pytest.raises(ModelError, match=r"my_model.*do not match"):
        load_policy(model_directory)


def test_load_model_rejects_q_table_with_wrong_shape(tmp_path):
    train_model(
        tmp_path, [Room(name="lattice", scene=str(FIXTURES / "v1/lattice.h5"))], algo="value-iteration"
    )
    edit_arrays(tmp_path, lambda arrays: arrays | {"network.q": arrays["network.q"][:, 1:]})
    with pytest.raises(ModelError, match="'q' has shape"):
        load_model(tmp_path)


def test_visual_map_rejects_different_encoder(tmp_path):
    edit_config(model_directory := copy_model(SURVEYED_MODEL, tmp_path), encoder=DEFAULT_ENCODER.model_dump())
    with pytest.raises(ModelError, match="does not match the visual map"):
        load_policy(model_directory)


def test_make_policy_rejects_different_motions(tmp_path):
    edit_config(model_directory := copy_model(LATTICE_MODEL, tmp_path), motions=[["MOVE_AHEAD", 0.5]])
    with pytest.raises(ModelError, match="motions"):
        load_policy(model_directory)


@pytest.mark.parametrize(
    "transform",
    [None, lambda a: a[None], lambda a: a[..., :0], lambda a: a.astype(bool if a.dtype != bool else float)],
    ids=["missing", "extra axis", "empty", "wrong dtype"],
)
def test_load_model_validates_every_map_array(model_directory, transform):
    original_arrays = safetensors.numpy.load_file(model_directory / WEIGHTS_FILENAME)
    for name in strip_prefix(original_arrays, "memory"):
        arrays = dict(original_arrays)
        array = arrays.pop(f"memory.{name}")
        safetensors.numpy.save_file(
            arrays | ({f"memory.{name}": transform(array)} if transform else {}),
            model_directory / WEIGHTS_FILENAME,
        )
        with pytest.raises(
            ModelError, match=r"my_model is invalid: .*(is missing|has shape|has dtype|contains)"
        ):
            load_model(model_directory)


@pytest.mark.parametrize(
    ("model", "name", "transform", "expected_message"),
    [
        (LATTICE_MODEL, "scenes", lambda scenes: scenes + 1, "outside 0 to 0"),
        (LATTICE_MODEL, "visits", lambda visits: visits[1:], r"\(11,\); expected \(12\)"),
        (SURVEYED_MODEL, "hits", lambda hits: hits.T, "shape"),
        (SURVEYED_MODEL, "places.landmarks.seen", lambda indices: indices + 1, "outside"),
        (SURVEYED_MODEL, "floor.grid", lambda grid: grid * 1000, "between 0 and 200 m"),
        (SURVEYED_MODEL, "floor.blocked", np.ones_like, "no free cell"),
    ],
)
def test_load_model_rejects_inconsistent_arrays(tmp_path, model, name, transform, expected_message):
    model_directory, key = copy_model(model, tmp_path), f"memory.{name}"
    edit_arrays(model_directory, lambda arrays: arrays | {key: transform(arrays[key])})
    with pytest.raises(ModelError, match=expected_message):
        load_model(model_directory)


@pytest.mark.parametrize("field_index", range(5))
def test_load_model_rejects_oversized_shape_before_building_network(tmp_path, field_index):
    model_directory = copy_model(LATTICE_MODEL, tmp_path)
    edit_config(
        model_directory,
        shape=[
            10**12 if index == field_index else size
            for index, size in enumerate(load_model(model_directory).config.shape)
        ],
    )
    with pytest.raises(ModelError, match="my_model"):
        load_model(model_directory)


def test_load_model_rejects_invalid_camera(model_directory):
    edit_config(model_directory, camera={"height": 0})
    with pytest.raises(ModelError, match=r"camera: .*outside the limits"):
        load_model(model_directory)


def test_load_model_rejects_config_from_different_training_run(tmp_path):
    model_directory = copy_model(LATTICE_MODEL, tmp_path)
    save_model(tmp_path / "other", load_model(model_directory))
    shutil.copy(tmp_path / "other" / CONFIG_FILENAME, model_directory)
    with pytest.raises(ModelError, match="different training runs"):
        load_model(model_directory)


def test_load_model_uses_manually_edited_config(model_directory, caplog):
    save_model(model_directory, load_model(model_directory))
    edit_config(model_directory, scenes=["hall"])
    assert load_model(model_directory).config.scenes == ["hall"]
    assert not caplog.text


def test_save_model_round_trips(model_directory, tmp_path):
    model = load_model(model_directory)
    save_model(tmp_path / "copy", model)
    copy = load_model(tmp_path / "copy")
    assert copy.config == model.config
    np.testing.assert_equal(get_arrays(copy), get_arrays(model))


def test_save_map_model_replaces_model_of_another_kind(tmp_path):
    model_directory, room_map = copy_model(LATTICE_MODEL, tmp_path), load_model(MAP_MODEL).map
    save_map_model(model_directory, room_map, "hall", 1.26)
    assert {path.name for path in model_directory.iterdir()} == {CONFIG_FILENAME, MAP_FILENAME}
    config = load_model(model_directory).config
    assert (config.scenes, config.training_frames, config.training_seconds) == (["hall"], 15, 1.3)
    save_model(model_directory, load_model(LATTICE_MODEL))
    assert {path.name for path in model_directory.iterdir()} == {CONFIG_FILENAME, WEIGHTS_FILENAME}
    assert json.loads((model_directory / CONFIG_FILENAME).read_text())["format_version"] == 1


def test_save_model_keeps_unrelated_map_file(tmp_path):
    shutil.copy(MAP_MODEL / MAP_FILENAME, model_directory := copy_model(LATTICE_MODEL, tmp_path))
    save_model(model_directory, load_model(model_directory))
    assert (model_directory / MAP_FILENAME).exists()


def test_surveyed_model_takes_camera_from_replaced_map(tmp_path):
    model_directory, camera = copy_model(MAP_MODEL, tmp_path), Camera(320, 240, 60.0, 0.5)
    write_map(model_directory / MAP_FILENAME, replace(load_model(MAP_MODEL).map, camera=camera))
    assert load_model(model_directory).config.camera == camera


@pytest.mark.parametrize("is_data_committed", [False, True])
@pytest.mark.parametrize(
    ("old_name", "new_name"),
    [
        (MAP_MODEL, "demo_robot"),
        (SURVEYED_MODEL, "demo_robot"),
        (LATTICE_MODEL, MAP_MODEL),
        (MAP_MODEL, LATTICE_MODEL),
        (SURVEYED_MODEL, "general"),
    ],
    ids=[
        "map over map",
        "map over version 1",
        "map over lattice",
        "lattice over map",
        "general over version 1",
    ],
)
def test_interrupted_save_never_mixes_two_models(
    tmp_path, monkeypatch, old_name, new_name, is_data_committed
):
    model_directory, rename = copy_model(old_name, tmp_path), Path.replace
    models = [load_model(old_name), load_model(new_name)]

    def interrupt_rename(source, destination):
        if not is_data_committed or destination.name == CONFIG_FILENAME:
            raise KeyboardInterrupt
        return rename(source, destination)

    monkeypatch.setattr(Path, "replace", interrupt_rename)
    with pytest.raises(KeyboardInterrupt):
        save_model(model_directory, models[1])
    loaded = load_model(model_directory)
    (expected,) = [model for model in models if model.config == loaded.config]
    np.testing.assert_equal(get_arrays(loaded), get_arrays(expected))


def test_load_model_accepts_config_with_bom_and_crlf(model_directory):
    config = load_model(model_directory).config
    (model_directory / CONFIG_FILENAME).write_text(
        (model_directory / CONFIG_FILENAME).read_text(), encoding="utf-8-sig", newline="\r\n"
    )
    assert load_model(model_directory).config == config
