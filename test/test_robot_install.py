"""The `robot` and `driver` dependency groups, in subprocesses that cannot import the other dependencies."""

import json
import os
import subprocess
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image
from support import FIXTURES, run_cli

from nav_rl_ros.core.recording import read_recording

REQUIREMENTS_SCRIPT = Path(__file__).parents[1] / "scripts/requirements.py"
get_distributions_by_module = cache(metadata.packages_distributions)

DECISION_PROGRAM = """
import sys

import numpy as np

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.observation import Observation, Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.storage.model import load_model

goal_image, frame = np.random.default_rng(0).integers(256, size=(2, 96, 128, 3), dtype=np.uint8)
scan = Scan(np.linspace(-np.pi, np.pi, 360, endpoint=False), np.full(360, 2.0))
policy = make_policy(load_model("planner"), ModelSettings(), RobotSettings())
agent = policy.create_agent(Picture(goal_image, 60.0))
output = agent.compute_action(Observation(Picture(frame, 60.0), Pose(), scan))
assert np.isfinite(output.logits).any()
assert not {"onnx", "huggingface_hub"} & set(sys.modules), "the export must run in a subprocess"
"""


def list_requirements(*groups):
    command = [sys.executable, REQUIREMENTS_SCRIPT, *groups]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


@cache
def resolve_distributions(*groups):
    """Return the names of the installed distributions that `groups` require, transitively."""
    pending, visited = list(map(Requirement, list_requirements(*groups))), set()
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        for extra in ("", *requirement.extras):
            if (name, extra) not in visited:
                visited.add((name, extra))
                pending += [
                    dependency
                    for distribution in metadata.distributions(name=name)
                    for dependency in map(Requirement, distribution.requires or ())
                    if not dependency.marker or dependency.marker.evaluate({"extra": extra})
                ]
    return {name for name, _ in visited}


def make_restricted_environment(group, directory):
    """Return environment variables with an empty cache, in which only `group` and ROS can be imported."""
    excluded = resolve_distributions("default", "dev", "thor") - resolve_distributions(group, "ros-wheels")
    blocked_modules = [
        module
        for module, distributions in get_distributions_by_module().items()
        if excluded.issuperset(map(canonicalize_name, distributions))
    ]
    assert {"torch", "transformers"} <= set(blocked_modules)
    (directory / "sitecustomize.py").write_text(
        f"import sys\nsys.modules.update(dict.fromkeys({blocked_modules}))"
    )
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")])),
        "HF_HOME": os.environ.get("HF_HOME", str(cache_home / "huggingface")),  # avoids a second download
        "XDG_CACHE_HOME": str(directory),
    }


@pytest.fixture(scope="module")
def robot_environment(tmp_path_factory):
    return make_restricted_environment("robot", tmp_path_factory.mktemp("robot"))


def run_program(program, environment):
    command = [sys.executable, "-P", "-c", program]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=200)


def assert_modules_import(modules, environment):
    result = run_program("\n".join(f"import nav_rl_ros.{module}" for module in modules), environment)
    assert result.returncode == 0, result.stderr


def test_dependency_groups_are_nested():
    assert set(list_requirements("driver")) < set(list_requirements("robot")) < set(list_requirements())


def test_driver_group_covers_base_driver_and_stop(tmp_path):
    modules = ["cli.main", "cli.base_driver", "cli.stop", "nodes.base_driver", "nodes.emergency_stop"]
    assert_modules_import(modules, make_restricted_environment("driver", tmp_path))


def test_robot_group_covers_robot_commands(robot_environment):
    commands = ["cli.policy", "cli.survey", "cli.goto", "cli.doctor"]
    lazy_imports = ["nodes.policy", "nodes.surveyor", "nodes.client", "nodes.doctor", "ros.bags"]
    assert_modules_import([*commands, *lazy_imports, "cli.survey_progress"], robot_environment)


def test_planner_exports_encoder_and_decides_without_torch(robot_environment):
    result = run_program(DECISION_PROGRAM, robot_environment)
    assert result.returncode == 0, result.stderr
    assert list(Path(robot_environment["XDG_CACHE_HOME"]).rglob("resnet-18-*.onnx"))


def test_map_build_and_locate_run_without_torch(robot_environment, tmp_path):
    survey_path, map_path, photo_path = FIXTURES / "v1/survey.h5", tmp_path / "map", tmp_path / "photo.png"
    environment = os.environ | robot_environment
    result = run_cli("map", "build", survey_path, "--out", map_path, env=environment)
    assert result.returncode == 0, result.stderr
    Image.fromarray(read_recording(survey_path).frames[0]).save(photo_path)
    result = run_cli("locate", photo_path, "--map", map_path, "--json", env=environment)
    assert result.stdout and json.loads(result.stdout)["found"], result.stderr


def test_train_reports_missing_torch_in_one_line(robot_environment, tmp_path):
    arguments = ("train", "--scene", FIXTURES / "v1/lattice.h5", "--out", tmp_path / "model")
    result = run_cli(*arguments, env=os.environ | robot_environment)
    assert result.returncode == 1
    (error_line,) = result.stderr.splitlines()
    assert "torch" in error_line and "make setup" in error_line


def test_other_encoder_reports_missing_torch(robot_environment):
    program = """
from nav_rl_ros.core.encoder_spec import ZHU2017_ENCODER
from nav_rl_ros.perception.encoder import Encoder
Encoder(ZHU2017_ENCODER)
"""
    stderr = run_program(program, robot_environment).stderr
    assert "ModelError: exporting the encoder microsoft/resnet-50 requires torch" in stderr
