"""A killed process or a full disk during a write must not corrupt existing files."""

import shutil
import signal
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from fault_harness import kill_at_file_size, kill_before_rename, limit_file_size, run_cli, run_with_fault
from support import FIXTURES

from nav_rl_ros.core.recording import read_recording, write_recording
from nav_rl_ros.nodes.processes import get_namespace_args
from nav_rl_ros.storage.atomic import atomic_write
from nav_rl_ros.storage.model import CONFIG_FILENAME, MAP_FILENAME, WEIGHTS_FILENAME, load_model, save_model
from nav_rl_ros.training.checkpoint import CHECKPOINT_FILENAME

V1_FIXTURES = FIXTURES / "v1"
parametrize_faults = pytest.mark.parametrize("fault", [limit_file_size, kill_at_file_size])


def assert_failed_with_fault(fault, result, name):
    if fault is kill_at_file_size:
        assert result.exit_code == -signal.SIGXFSZ, result.stderr
    else:
        assert result.exit_code == 1 and "Traceback" not in result.stderr, result.stderr
        assert "Error: can't write" in (line := result.stderr.splitlines()[-1]) and name in line


def list_filenames(directory):
    return {path.name for path in directory.iterdir()}


@parametrize_faults
@pytest.mark.parametrize("fraction", [0.01, 0.5, 0.999])
@pytest.mark.parametrize("name", ["survey.h5", "lattice.h5"])
def test_write_recording_fault_preserves_existing_file(tmp_path, name, fault, fraction):
    path = shutil.copy(V1_FIXTURES / name, tmp_path / name)
    original_bytes, recording = path.read_bytes(), read_recording(V1_FIXTURES / name)
    recording = replace(recording, frames=recording.frames[:])
    result = run_with_fault(
        partial(fault, int(fraction * len(original_bytes))), write_recording, path, recording
    )
    assert_failed_with_fault(fault, result, name)
    assert path.read_bytes() == original_bytes
    write_recording(path, recording)
    assert list_filenames(tmp_path) == {name}


@parametrize_faults
def test_save_model_fault_preserves_existing_model(tmp_path, fault):
    directory, other_model = (
        shutil.copytree(V1_FIXTURES / "lattice_model", tmp_path / "model"),
        load_model(V1_FIXTURES / "surveyed_model"),
    )
    assert_failed_with_fault(
        fault, run_with_fault(partial(fault, 10_000), save_model, directory, other_model), MAP_FILENAME
    )
    assert load_model(directory).config.kind == "lattice"


@pytest.mark.parametrize("is_resaved", [False, True], ids=["as released", "with a fingerprint"])
@pytest.mark.parametrize("name", [WEIGHTS_FILENAME, CONFIG_FILENAME])
def test_killed_save_model_keeps_config_and_weights_consistent(tmp_path, name, is_resaved):
    directory = shutil.copytree(V1_FIXTURES / "lattice_model", tmp_path / "model")
    old_model = load_model(directory)
    if is_resaved:
        save_model(directory, old_model)
    weights = {key: array + 1 for key, array in old_model.weights.items()}
    new_model = replace(
        old_model, config=old_model.config.model_copy(update={"training_frames": 7}), weights=weights
    )
    assert (
        run_with_fault(partial(kill_before_rename, name), save_model, directory, new_model).exit_code
        == -signal.SIGKILL
    )
    loaded, expected = load_model(directory), new_model if name == CONFIG_FILENAME else old_model
    assert loaded.config == expected.config
    np.testing.assert_equal(loaded.weights, expected.weights)


@parametrize_faults
def test_checkpoint_write_fault_preserves_checkpoint_and_training_resumes(tmp_path, fault):
    output_directory = tmp_path / "model"
    train_arguments = [
        "train",
        "--scene",
        V1_FIXTURES / "lattice.h5",
        "--out",
        output_directory,
        "--in-process",
        "--device=cpu",
    ]
    train_arguments += ["--algo=dqn", "--network=linear", "--encoder-grid=1", "--targets=2"]
    run_with_fault(partial(kill_before_rename, WEIGHTS_FILENAME), run_cli, *train_arguments, "--frames=60")
    original_bytes = (output_directory / CHECKPOINT_FILENAME).read_bytes()
    assert_failed_with_fault(
        fault,
        run_with_fault(partial(fault, len(original_bytes) // 2), run_cli, *train_arguments, "--frames=90"),
        CHECKPOINT_FILENAME,
    )
    assert (output_directory / CHECKPOINT_FILENAME).read_bytes() == original_bytes
    assert run_with_fault(None, run_cli, *train_arguments, "--frames=30").exit_code == 0
    assert load_model(output_directory).config.training_frames > 50
    assert list_filenames(output_directory) == {CONFIG_FILENAME, WEIGHTS_FILENAME, "tensorboard"}


def test_atomic_write_keeps_temporary_file_of_concurrent_writer(tmp_path):
    with atomic_write(path := tmp_path / "room[1].h5") as outer_path:
        outer_path.write_text("outer")
        with atomic_write(path) as inner_path:
            inner_path.write_text("inner")
    assert path.read_text() == "outer"


@pytest.mark.parametrize(
    ("arguments", "existing_filename"),
    [
        (["record", "--out=room.h5"], "room.h5"),
        (["survey", "--out=room.h5"], "room.png"),
        (["train", "--scene", V1_FIXTURES / "survey.h5", "--out=."], CONFIG_FILENAME),
        (["train", "--survey", "--out=."], "survey.h5"),
    ],
)
def test_commands_require_overwrite_for_existing_output(
    tmp_path, monkeypatch, namespace, arguments, existing_filename
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / existing_filename).write_text("original")
    result = run_with_fault(
        None, run_cli, *arguments, *([] if "record" in arguments else get_namespace_args(namespace))
    )
    assert result.exit_code == 1 and f"{existing_filename} already exists" in result.stderr
    assert (tmp_path / existing_filename).read_text() == "original"
