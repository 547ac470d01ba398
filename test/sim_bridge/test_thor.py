import ctypes.util
import json
import math
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ai2thor.controller import Controller
from ai2thor.platform import CloudRendering, Linux64
from support import run_cli, wait_until

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.motion import Action, Motion, Outcome
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import read_recording
from sim_bridge.backends.thor import ThorSimulator, check_thor, unity
from sim_bridge.backends.thor.frames import get_agent_pose, make_motion_action, make_teleport_action
from sim_bridge.backends.thor.launch import get_controller_options
from sim_bridge.settings import ThorSettings

FORWARD_MOTION = Motion(Action.MOVE_AHEAD, 0.3)
START_POSE = Pose(-0.9, -0.6, 0.2, 0.1)


@pytest.fixture
def open_thor(fake_thor_settings):
    with ExitStack() as stack:
        yield lambda scene="FloorPlan1", **overrides: stack.enter_context(
            closing(ThorSimulator(scene, Camera(64, 48), fake_thor_settings.model_copy(update=overrides)))
        )


@pytest.fixture
def offline_headless_host(fake_thor_settings, monkeypatch):
    """Simulate a host with no display, Vulkan or network: the build lookup fails as it does offline."""

    def find_build(*_):
        raise ValueError("Invalid commit_id: f082 - no build exists for arch=Linux")

    monkeypatch.setattr(Controller, "find_build", find_build)
    monkeypatch.setattr(Linux64, "_valid_x_displays", lambda *_: [])
    monkeypatch.setattr(ctypes.util, "find_library", lambda _: None)


def force_timeout_when(monkeypatch, condition):
    """Advance the watchdog's clock by a day while `condition` holds.

    A short timeout would also fire for a process that is merely slow.
    """
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 86_400 * bool(condition()))
    monkeypatch.setattr(unity, "time", clock)


def get_process_liveness(directory):
    return [Path("/proc", pid).exists() for pid in (directory / "pids").read_text().split()]


def test_pose_conversion_round_trips_real_events(thor_data_directory):
    events_directory = thor_data_directory / "thor_events"
    poses = json.loads((events_directory / "poses.json").read_text())
    assert len(poses) == 8
    for name, expected in poses.items():
        metadata = json.loads((events_directory / f"{name}.json").read_text())
        pose, agent = get_agent_pose(metadata), metadata["agent"]
        assert pose.key == Pose(expected["x"], expected["y"], math.radians(expected["yaw_deg"])).key
        teleport_action = make_teleport_action(pose, agent["position"]["y"])
        assert teleport_action["position"] == pytest.approx(agent["position"], abs=1e-4)
        assert teleport_action["rotation"] == pytest.approx(agent["rotation"], abs=1e-3)


def test_motion_conversion_matches_real_events(thor_data_directory):
    names = ("1_move_ahead", "2_move_left", "3_rotate_left")
    events = [
        json.loads((thor_data_directory / f"thor_events/FloorPlan301_{name}.json").read_text())
        for name in names
    ]
    motions = Motion(Action.MOVE_LEFT, 1.0), Motion(Action.ROTATE_LEFT, math.pi / 2)
    for before, motion, after in zip(events, motions, events[1:], strict=False):
        assert make_motion_action(motion)["action"] == after["lastAction"]
        assert get_agent_pose(before).after(motion).key == get_agent_pose(after).key


def test_render_returns_upright_frames_of_requested_scene(open_thor):
    kitchen, bedroom = open_thor().render(), open_thor("FloorPlan301").render()
    assert np.all(kitchen[0] == 255) and not np.array_equal(kitchen, bedroom)


@pytest.mark.parametrize("fault", ["crash-moving", "hang-moving"])
def test_move_restarts_failed_unity_and_restores_pose(open_thor, tmp_path, monkeypatch, caplog, fault):
    thread_count, simulator = threading.active_count(), open_thor()
    simulator.set_pose(START_POSE)
    (tmp_path / "fault").write_text(f"{fault} once")
    if fault == "hang-moving":
        force_timeout_when(monkeypatch, lambda: not (tmp_path / "fault").exists())
    assert simulator.move(FORWARD_MOTION).outcome == Outcome.DONE
    assert simulator.pose.key == START_POSE.after(FORWARD_MOTION).key
    assert get_process_liveness(tmp_path) == [False, True] and "restarting" in caplog.text
    simulator.close()
    assert not any(get_process_liveness(tmp_path))
    wait_until(lambda: threading.active_count() <= thread_count, 20)


def test_move_reports_repeated_crash_and_recovers(open_thor, tmp_path):
    simulator = open_thor()
    simulator.set_pose(START_POSE)
    (tmp_path / "fault").write_text("crash-moving")
    with pytest.raises(SceneError, match="exited with code 3, again after a restart"):
        simulator.move(FORWARD_MOTION)
    (tmp_path / "fault").unlink()
    assert (
        simulator.move(FORWARD_MOTION).outcome == Outcome.DONE
        and simulator.pose.key == START_POSE.after(FORWARD_MOTION).key
    )


@pytest.mark.parametrize("phase", ["starting", "connecting"])
def test_startup_crash_reports_likely_cause(open_thor, offline_headless_host, tmp_path, phase):
    thread_count = threading.active_count()
    (tmp_path / "fault").write_text(f"crash-{phase}")
    with pytest.raises(
        SceneError, match=r"exited with code 3 during startup.*no X display.*no Vulkan.*unity\.log"
    ):
        open_thor(thor_display="")
    wait_until(lambda: threading.active_count() <= thread_count, 20)


def test_startup_hang_kills_unity(open_thor, tmp_path, monkeypatch):
    (tmp_path / "fault").write_text("hang-starting once")
    force_timeout_when(monkeypatch, lambda: not (tmp_path / "fault").exists())
    with pytest.raises(SceneError, match="did not respond within 30 s"):
        open_thor()
    assert get_process_liveness(tmp_path) == [False]


def test_unknown_scene_leaves_no_unity_process(open_thor, tmp_path):
    with pytest.raises(SceneError, match="no scene 'Kitchen'"):
        open_thor("Kitchen")
    assert get_process_liveness(tmp_path) == [False]


def test_set_pose_detects_ignored_teleport(open_thor, tmp_path):
    simulator = open_thor()
    (tmp_path / "fault").write_text("ignore-teleport")
    with pytest.raises(SceneError, match="the agent is at another pose"):
        simulator.set_pose(START_POSE)


def test_move_enforces_pitch_limit(open_thor):
    simulator, look_down = open_thor(), Motion(Action.LOOK_DOWN, float(np.float32(math.pi / 6)))
    simulator.set_pose(Pose(1, 1, 0, 2 * look_down.amount))
    assert simulator.move(look_down).outcome == Outcome.BLOCKED
    assert simulator.move(Motion(Action.ROTATE_LEFT, 1e-9)).outcome == Outcome.DONE


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({}, "no X display.* and no Vulkan"),
        ({"thor_platform": "cloud"}, "there is no Vulkan"),
        ({"thor_platform": "linux"}, r"no X display \([^)]*\)$"),
        ({"thor_executable": "missing"}, "no THOR build at .*missing"),
    ],
)
def test_startup_reports_missing_dependencies(offline_headless_host, settings, expected_message):
    with pytest.raises(SceneError, match=expected_message):
        ThorSimulator("FloorPlan1", Camera(), ThorSettings(**settings))


def test_startup_reports_unreachable_download_server(offline_headless_host, monkeypatch):
    monkeypatch.setattr(ctypes.util, "find_library", lambda _: "libvulkan.so.1")
    options = get_controller_options(Camera(), ThorSettings(thor_gpu=1))
    assert (options["platform"], options["gpu_device"]) == (CloudRendering, 1)
    with pytest.raises(SceneError, match=r"no THOR build is on disk.*unreachable"):
        ThorSimulator("FloorPlan1", Camera(), ThorSettings())


def test_download_uses_separate_timeout(offline_headless_host, monkeypatch):
    download_started, download_released = threading.Event(), threading.Event()
    monkeypatch.setattr(ctypes.util, "find_library", lambda _: "libvulkan.so.1")
    monkeypatch.setattr(
        Controller, "find_build", lambda *_: download_started.set() or download_released.wait(60)
    )
    force_timeout_when(monkeypatch, download_started.is_set)
    with pytest.raises(SceneError, match="download timed out after 3600 s"):
        ThorSimulator("FloorPlan1", Camera(), ThorSettings(thor_timeout=0.01))
    download_released.set()


def test_startup_rejects_unsupported_camera_height(fake_thor_settings):
    with pytest.raises(SceneError, match="camera_height"):
        ThorSimulator("FloorPlan1", Camera(mount_height=0.3), fake_thor_settings)


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [("inverted-rotation", "ROTATE_LEFT"), ("blank", "blank"), ("crash-starting", "exited")],
)
def test_check_thor_detects_faulty_build(fake_thor_settings, tmp_path, fault, expected_message):
    (tmp_path / "fault").write_text(fault)
    assert expected_message in check_thor(fake_thor_settings)[0]


def test_doctor_accepts_working_build(fake_thor_settings):
    result = run_cli("doctor", "--thor", "--thor-executable", fake_thor_settings.thor_executable)
    assert result.returncode == 0 and "THOR works" in result.stdout, result.stdout + result.stderr


def test_record_stores_thor_frames_and_transitions(open_thor, fake_thor_settings, tmp_path):
    output_path = tmp_path / "kitchen.h5"
    arguments = [
        "--scene",
        "thor:FloorPlan1",
        "--thor-executable",
        fake_thor_settings.thor_executable,
        "--out",
        output_path,
    ]
    result = run_cli("record", *arguments, "--width", 64, "--height", 48, "--no-features")
    assert result.returncode == 0, result.stderr
    simulator, recording = open_thor(), read_recording(output_path)
    assert np.array_equal(recording.transitions, simulator.lattice.transitions)
    assert np.array_equal(list(recording.frames), [simulator.render(pose) for pose in recording.poses])
    second_result = run_cli("record", *arguments)
    assert second_result.returncode == 1 and "--overwrite" in second_result.stderr
