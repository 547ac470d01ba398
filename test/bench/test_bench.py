"""The benchmarks run and report in the expected format. No test here asserts a speed."""

import json
import math
import os
import pkgutil
import sys

import pytest
from click.testing import CliRunner

from nav_rl_ros.bench import decisions, table, training, zhu2017
from nav_rl_ros.bench.result import BenchmarkResult
from nav_rl_ros.bench.stable_baselines import create_sb3_algorithm
from nav_rl_ros.cli.bench import command
from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import ModelError, NavError
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.networks.base import Shape
from nav_rl_ros.networks.registry import build_network
from sim_bridge.backends import open_scene


@pytest.fixture(autouse=True)
def reduce_workload(monkeypatch):
    """Replace ResNet-50 and the large scene with the default encoder and a small scene."""
    for name, value in {"encoder": "microsoft/resnet-18", "encoder_grid": 1}.items():
        monkeypatch.setitem(zhu2017.ZHU2017_SETTINGS, name, value)
    for module in (zhu2017, training):
        monkeypatch.setattr(module, "SCENE", "bathroom")
    monkeypatch.setattr(decisions, "BASELINE_FRAMES_PER_EPISODE", 1)
    monkeypatch.setattr(os, "environ", os.environ.copy())


def get_target_ratios(results):
    assert all(0 < value < math.inf for result in results for value in (result.measured, result.baseline))
    return [result.target for result in results]


def test_result_ratio_is_a_speedup_for_latency_and_throughput():
    latency = BenchmarkResult("a", 20, 100, "ms", 10, "", lower_is_better=True)
    throughput = BenchmarkResult("b", 300, 100, "frames/s", 2, "")
    assert (latency.ratio, latency.met, throughput.ratio, throughput.met) == (5, False, 3, True)
    assert ["MISSED" in line for line in table.format_table([latency, throughput]).splitlines()] == [
        False,
        True,
        False,
    ]


def test_benchmark_groups_resolve_to_functions():
    assert all(
        callable(pkgutil.resolve_name(f"nav_rl_ros.bench.{name}")) for name in table.BENCHMARK_GROUPS.values()
    )


def test_bench_runs_selected_group_and_prints_json(monkeypatch):
    monkeypatch.setattr(training.measure_dqn, "__defaults__", (60, 1))
    [result] = json.loads(
        CliRunner().invoke(command, ["--only", "dqn", "--json"], catch_exceptions=False).stdout
    )
    assert (result["name"], result["target"], result["unit"]) == ("DQN", 2, "frames/s")
    assert result["ratio"] == result["measured"] / result["baseline"] > 0


def test_bench_prints_results_completed_before_a_failure(monkeypatch):
    monkeypatch.setattr(
        decisions, "measure_default_model", lambda: [BenchmarkResult("first", 3, 1, "frames/s", 2, "")]
    )
    monkeypatch.setitem(zhu2017.ZHU2017_SETTINGS, "encoder", "/no/such/encoder")
    invocation = CliRunner().invoke(command, ["--only", "default", "--only", "published", "--json"])
    assert isinstance(invocation.exception, ModelError)
    assert [result["name"] for result in json.loads(invocation.stdout)] == ["first"]


def test_bench_reports_missing_baseline_dependency_before_running(monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    with pytest.raises(NavError, match="pip install stable-baselines3"):
        CliRunner().invoke(command, catch_exceptions=False)


def test_measure_a3c_returns_a_result():
    assert get_target_ratios(training.measure_a3c(frame_count=300, round_count=1)) == [2]


def test_sb3_baseline_has_the_same_parameter_count():
    settings, lattice = zhu2017.create_zhu2017_settings(), open_scene("grid", Camera()).lattice
    baseline_policy = create_sb3_algorithm(lattice, lattice.transitions.astype("float32"), settings).policy
    network = build_network(settings.network, Shape(4, settings.history, 4, 1))
    assert (
        len({sum(tensor.numel() for tensor in module.parameters()) for module in (network, baseline_policy)})
        == 1
    )


def test_measure_default_model_times_compatible_model_and_rejects_incompatible_one():
    assert get_target_ratios(
        decisions.measure_default_model(ModelSettings(model="demo_robot"), min_decision_count=1)
    ) == [10, 1]
    with pytest.raises(ModelError, match="doesn't fit this camera"):
        decisions.measure_default_model(ModelSettings(model="demo"))


def test_measure_zhu2017_encodes_every_frame(monkeypatch):
    from nav_rl_ros.perception.encoder import Encoder

    encode, frame_heights = Encoder.encode, []
    monkeypatch.setattr(
        Encoder, "encode", lambda self, image: frame_heights.append(len(image)) or encode(self, image)
    )
    monkeypatch.setattr(decisions, "SCENE", "bathroom")
    monkeypatch.setattr(decisions, "SMALL_ENCODER_SIZE", 192)  # other tests have already exported this size
    assert get_target_ratios(decisions.measure_zhu2017(min_decision_count=12)) == [4, 4]
    assert frame_heights.count(480) >= 24
