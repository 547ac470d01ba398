"""Startup time and peak memory of the policy node, started as a separate process as users start it."""

import os
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from nav_rl_ros.bench.result import BenchmarkResult
from nav_rl_ros.core.camera import Camera, Picture
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.status import State, Status
from nav_rl_ros.nodes.client import NavClient
from nav_rl_ros.nodes.processes import (
    check_processes_alive,
    format_cli_options,
    get_namespace_args,
    get_sim_clock_args,
    make_unique_namespace,
    run_nav_rl_process,
)
from nav_rl_ros.nodes.sim_client import SimClient
from nav_rl_ros.perception.encoder import ensure_encoder_exported
from nav_rl_ros.ros.isolation import PROFILE_VARIABLE, restrict_discovery_to_localhost
from nav_rl_ros.ros.runtime import open_session
from nav_rl_ros.storage.model import load_model
from sim_bridge.backends import open_scene
from sim_bridge.settings import DEMO_SCENE

MAX_MEMORY_MB, MAX_STARTUP_TIME_S = 500.0, 5.0
RESPONSE_TIMEOUT_S = 120.0
REAL_TIME_FACTOR = 4


class _StopBenchmark(Exception):
    """Raised from the status callback to cancel the active goal."""


def _run_node(
    namespace: str, *arguments: str, use_sim_time: bool = False
) -> AbstractContextManager[subprocess.Popen[Any]]:
    clock_args = get_sim_clock_args(namespace) if use_sim_time else []
    # Match a user's shell: only a simulator uses the simulation DDS profile, and it sets that itself.
    environment = {name: value for name, value in os.environ.items() if name != PROFILE_VARIABLE}
    return run_nav_rl_process(
        *arguments, *get_namespace_args(namespace), *clock_args, "--log-level", "error", env=environment
    )


@contextmanager
def _run_policy_node(
    namespace: str, model_settings: ModelSettings, use_sim_time: bool
) -> Iterator[tuple[int, NavClient]]:
    """Yield the node's PID and a connected client once the node is ready."""
    with (
        _run_node(
            namespace, "policy", *format_cli_options(model_settings), use_sim_time=use_sim_time
        ) as process,
        closing(NavClient(namespace, RESPONSE_TIMEOUT_S, partial(check_processes_alive, process))) as client,
    ):
        client.wait_until_ready()
        yield process.pid, client


@contextmanager
def _run_simulated_robot(namespace: str, is_lattice_model: bool) -> Iterator[None]:
    if is_lattice_model:
        with _run_node(namespace, "sim"):
            yield
    else:
        with (
            _run_node(namespace, "sim", "--hardware", f"--speed={REAL_TIME_FACTOR}", use_sim_time=True),
            _run_node(namespace, "base-driver", use_sim_time=True),
        ):
            yield


def _measure_startup_time(model_settings: ModelSettings) -> float:
    start_time = time.perf_counter()
    with _run_policy_node(make_unique_namespace(), model_settings, use_sim_time=False):
        return time.perf_counter() - start_time


def _measure_peak_memory_mb(model_settings: ModelSettings, is_lattice_model: bool, step_count: int) -> float:
    namespace, lattice, status_count = make_unique_namespace(), open_scene(DEMO_SCENE, Camera()).lattice, 0

    def on_status(_: Status) -> None:
        nonlocal status_count
        if (status_count := status_count + 1) > step_count:
            raise _StopBenchmark

    with (
        _run_simulated_robot(namespace, is_lattice_model),
        _run_policy_node(namespace, model_settings, not is_lattice_model) as (pid, client),
    ):
        sim_client = SimClient(client)
        with suppress(_StopBenchmark):
            for seed in range(step_count):
                status = client.go_to(Picture(sim_client.capture_image(lattice.sample_pose(seed))), on_status)
                if status.state == State.FAILED and not status.steps:
                    raise NavError(f"cannot benchmark the policy node: {status.message}")
        (peak_rss_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(peak_rss_kib) * 1024 / 1e6


def measure_policy_node(
    model_settings: ModelSettings | None = None, startup_count: int = 3, step_count: int = 25
) -> list[BenchmarkResult]:
    restrict_discovery_to_localhost()
    model_settings = model_settings or ModelSettings()
    config = load_model(model_settings.model).config
    # The limits assume a cached encoder export.
    ensure_encoder_exported(config.encoder, model_settings.encoder_folder)
    with open_session():
        peak_memory_mb = _measure_peak_memory_mb(model_settings, config.kind == "lattice", step_count)
        startup_time_s = statistics.median(
            _measure_startup_time(model_settings) for _ in range(startup_count)
        )
    return [
        BenchmarkResult(
            "policy node: peak memory",
            peak_memory_mb,
            MAX_MEMORY_MB,
            "MB",
            1,
            "a limit",
            lower_is_better=True,
        ),
        BenchmarkResult(
            "policy node: ready", startup_time_s, MAX_STARTUP_TIME_S, "s", 1, "a limit", lower_is_better=True
        ),
    ]
