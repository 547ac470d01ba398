"""Tests of each safety rule against a base driver process."""

import math
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from base_harness import TIME_STEP, ZERO_VELOCITY, BaseHarness, make_ranges
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Quaternion, TransformStamped, Twist, TwistStamped, Vector3
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from std_msgs.msg import Bool, Header
from std_srvs.srv import SetBool
from support import run_cli
from tf2_msgs.msg import TFMessage

from nav_rl_ros.core.motion import Action, Motion, Outcome
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.nodes.processes import get_namespace_args
from nav_rl_ros.ros.messages import stamp_to_seconds
from nav_rl_ros.ros.qos import LATCHED

MOVE_FORWARD, MOVE_BACKWARD = Motion(Action.MOVE_AHEAD, 1.0), Motion(Action.MOVE_BACK, 1.0)
SHORT_MOVE, ROTATION = Motion(Action.MOVE_AHEAD, 0.1), Motion(Action.ROTATE_LEFT, 3.0)


@pytest.fixture(scope="module")
def shared_harness(ros_session, tmp_path_factory):
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROS_HOME", str(tmp_path_factory.mktemp("ros_home")))
        harness = BaseHarness(Twist, stack)
        harness.start_driver()
        yield harness


@pytest.fixture
def harness(shared_harness):
    shared_harness.clear_faults()
    shared_harness.run_for(1.1)
    return shared_harness


@pytest.fixture
def isolated_harness(ros_session):
    with ExitStack() as stack:
        yield BaseHarness(TwistStamped, stack)


def test_driver_is_accurate_within_limits_and_publishes_nothing_when_idle(harness):
    for motion in (MOVE_FORWARD, ROTATION, Motion(Action.MOVE_BACK, 0.2)):
        expected_pose, start_index = harness.pose.after(motion), len(harness.velocity_log)
        harness.assert_completes(motion)
        assert harness.pose.distance_to(expected_pose) < 0.02
        assert harness.pose.angle_to(expected_pose) < math.radians(1)
        velocities = np.array(
            [ZERO_VELOCITY, *(velocity for _, velocity in harness.velocity_log[start_index:])]
        )
        assert (np.abs(velocities) <= (0.25, 1.0)).all()
        assert (np.abs(np.diff(velocities, axis=0)) / TIME_STEP <= (0.501, 2.001)).all()
    assert stamp_to_seconds(harness.results[-1].header.stamp) == pytest.approx(harness.sim_time, abs=0.11)
    harness.assert_no_cmd_vel()


@pytest.mark.parametrize(
    ("motion", "bearing_deg", "sector_range"),
    [
        (MOVE_FORWARD, 0, 0.3),
        (MOVE_FORWARD, 15, 0.7),
        (MOVE_BACKWARD, 180, 0.3),
        (MOVE_FORWARD, 0, -math.inf),
    ],
)
def test_driver_stops_for_obstacle_in_path(harness, motion, bearing_deg, sector_range):
    with harness.assert_stops(motion, 0.2, Outcome.BLOCKED, "obstacle"):
        harness.ranges = make_ranges(bearing_deg, sector_range)
    harness.assert_completes(Motion(Action.ROTATE_RIGHT, 0.2))


@pytest.mark.parametrize("fault", ["dropped_topic", "frozen_topic"])
@pytest.mark.parametrize("topic", ["scan", "odom"])
def test_driver_stops_on_sensor_timeout(harness, topic, fault):
    with harness.assert_stops(ROTATION if topic == "odom" else MOVE_FORWARD, 0.5, Outcome.ABORTED, topic):
        setattr(harness, fault, topic)
    harness.assert_rejects(SHORT_MOVE, "timed out")


def test_driver_stops_on_odometry_jump(harness):
    with harness.assert_stops(MOVE_FORWARD, 0.2, Outcome.ABORTED, "jumped"):
        harness.pose = harness.pose.compose(Pose(0, 1.0))


def test_driver_stops_on_stalled_clock(harness):
    command = harness.send_command(MOVE_FORWARD)
    harness.run_for(0.5)
    harness.spin_until(lambda: harness.velocity == ZERO_VELOCITY)
    harness.assert_result(command, Outcome.ABORTED, "clock")


def test_driver_executes_command_received_before_clock_resumes(harness):
    harness.diagnostics.clear()
    harness.spin_until(lambda: "clock has stalled" in harness.diagnostics.get_message("base_driver"))
    command = harness.send_command(SHORT_MOVE)
    time.sleep(0.3)
    harness.assert_result(command, Outcome.DONE)


def test_driver_ignores_backward_clock_jump_and_stops_on_forward_jump(harness):
    expected_pose, command = harness.pose.after(SHORT_MOVE), harness.send_command(SHORT_MOVE)
    harness.run_for(0.3)
    harness.shift_clock(-500)
    harness.assert_result(command, Outcome.DONE)
    assert harness.pose.distance_to(expected_pose) < 0.02
    command = harness.send_command(MOVE_FORWARD)
    harness.run_for(0.3)
    harness.shift_clock(500)
    harness.run_for(0.2)
    assert harness.velocity == ZERO_VELOCITY
    harness.assert_result(command, Outcome.ABORTED, "clock jumped")
    harness.assert_completes(SHORT_MOVE)


def test_driver_handles_infinite_nan_and_zero_ranges(harness):
    harness.ranges = np.resize([math.inf, math.nan, 0.0, 0.01], 360)
    harness.run_for(0.1)
    harness.assert_completes(SHORT_MOVE)
    for invalid_range in (math.nan, 0.0):
        harness.ranges = np.full(360, invalid_range)
        harness.assert_rejects(SHORT_MOVE, "too few valid ranges", Outcome.BLOCKED)


def test_driver_reverses_only_through_known_free_space(harness):
    harness.ranges = make_ranges(180, math.nan, 90)
    harness.assert_completes(Motion(Action.ROTATE_LEFT, 1.0))
    harness.assert_rejects(Motion(Action.MOVE_BACK, 0.2), "not known to be clear", Outcome.BLOCKED)
    harness.assert_completes(Motion(Action.MOVE_AHEAD, 0.3))
    harness.assert_rejects(Motion(Action.MOVE_BACK, 0.5), "not known to be clear", Outcome.BLOCKED)
    harness.assert_completes(Motion(Action.MOVE_BACK, 0.3))


def test_stop_command_preempts_active_motion(harness):
    with harness.assert_stops(MOVE_FORWARD, 0.2, Outcome.ABORTED, "STOP"):
        stop_command = harness.send_command(Motion(Action.STOP), stamp=Time(sec=1))
    harness.assert_result(stop_command, Outcome.DONE)


def test_hazard_inhibits_motion_until_cleared(harness):
    with harness.assert_stops(MOVE_FORWARD, 0.2, Outcome.ABORTED, "hazard"):
        harness.publish_message("hazard", Bool(data=True))
    harness.assert_rejects(SHORT_MOVE, "hazard")
    harness.publish_message("hazard", Bool(data=False))
    harness.assert_no_cmd_vel()
    harness.assert_completes(SHORT_MOVE)


@pytest.mark.parametrize("topic", ["cmd_vel", "cmd_vel_teleop"])
def test_driver_yields_to_teleoperation(harness, topic):
    with harness.assert_stops(MOVE_FORWARD, 0.2, Outcome.ABORTED, "person"):
        harness.publish_message(topic, Twist(angular=Vector3(z=0.3)))
    start_index = len(harness.velocity_log)
    harness.assert_result(harness.send_command(SHORT_MOVE), Outcome.REJECTED, "person")
    harness.assert_no_cmd_vel()
    assert len(harness.velocity_log) == start_index
    harness.assert_completes(SHORT_MOVE)


def test_driver_reports_blocked_without_progress(harness):
    with harness.assert_stops(MOVE_FORWARD, 1.7, Outcome.BLOCKED, "no progress"):
        harness.is_stalled = True


def test_driver_rejects_invalid_commands(harness):
    for amount in (math.nan, math.inf, -0.5, 0.0, 50.0):
        harness.assert_rejects(Motion(Action.MOVE_AHEAD, amount), "amount")
    for action in (Action.MOVE_LEFT, Action.LOOK_UP):
        harness.assert_rejects(Motion(action, 0.2), "differential drive")
    harness.assert_rejects(Motion(99, 0.2), "no action")
    harness.assert_result(
        harness.send_command(SHORT_MOVE, stamp=Time(sec=int(harness.sim_time) - 3)),
        Outcome.REJECTED,
        "delayed",
    )


def test_driver_rejects_concurrent_command_and_deduplicates_resend(harness):
    start_pose, command = harness.pose, harness.send_command(Motion(Action.MOVE_AHEAD, 0.5))
    harness.run_for(1.2)
    harness.publish_message("motion_command", command)
    harness.assert_result(harness.send_command(SHORT_MOVE), Outcome.REJECTED, "still running")
    harness.assert_result(command, Outcome.DONE)
    harness.publish_message("motion_command", command)
    harness.assert_no_cmd_vel()
    first, second = (result for result in harness.results if result.id == command.id)
    assert first == second
    assert harness.pose.distance_to(start_pose) == pytest.approx(0.5, abs=0.02)
    harness.assert_result(harness.send_command(SHORT_MOVE, stamp=Time()), Outcome.DONE)


def test_driver_rejects_motion_with_unknown_scan_mount(harness):
    harness.scan_frame_id = "unknown_laser"
    harness.assert_rejects(SHORT_MOVE, "scan_mount")
    harness.run_until(lambda: "scan_mount" in harness.diagnostics.get_message("base_driver"))


def test_driver_reads_scan_mount_from_tf_static(harness):
    transform = TransformStamped(header=Header(frame_id="base_link"), child_frame_id="rotated_laser")
    transform.transform.rotation = Quaternion(z=math.sqrt(0.5), w=math.sqrt(0.5))
    publisher = harness.node.create_publisher(TFMessage, "tf_static", LATCHED)
    publisher.publish(TFMessage(transforms=[transform]))
    harness.scan_frame_id, harness.ranges = "rotated_laser", make_ranges(0, 0.3)
    harness.run_for(0.2)
    harness.spin_until(
        lambda: harness.wait_for_result(harness.send_command(SHORT_MOVE)).outcome == Outcome.DONE
    )
    with harness.assert_stops(MOVE_FORWARD, 0.2, Outcome.BLOCKED, "obstacle"):
        harness.ranges = make_ranges(-90, 0.3)


def test_driver_stops_on_deactivation(harness):
    def change_state(transition):
        assert harness.call_service(
            ChangeState, "base_driver/change_state", transition=Transition(id=transition)
        ).success

    change_state(Transition.TRANSITION_DEACTIVATE)
    harness.assert_rejects(SHORT_MOVE, "not active")
    change_state(Transition.TRANSITION_ACTIVATE)
    with harness.assert_stops(MOVE_FORWARD, 0.2, Outcome.ABORTED, "not active"):
        change_state(Transition.TRANSITION_DEACTIVATE)
    change_state(Transition.TRANSITION_ACTIVATE)
    harness.assert_completes(SHORT_MOVE)


def test_emergency_stop_persists_across_restart_and_release_resumes_no_motion(isolated_harness):
    harness = isolated_harness
    harness.start_driver()
    assert harness.call_service(SetBool, "emergency_stop", data=False).success
    with harness.assert_stops(MOVE_FORWARD, 0.2, Outcome.ABORTED, "emergency stop"):
        assert harness.call_service(SetBool, "emergency_stop", data=True).success
    harness.spin_until(lambda: harness.emergency_stop_states[-1].data)
    harness.stop_driver(signal.SIGTERM)
    harness.start_driver()
    assert harness.emergency_stop_states[-1].data
    harness.assert_rejects(SHORT_MOVE, "emergency stop")

    def run_stop_command(*options):
        with ThreadPoolExecutor() as pool:
            future = pool.submit(
                run_cli, "stop", *options, "--timeout", 60, *get_namespace_args(harness.namespace)
            )
            harness.spin_until(future.done)
        return future.result()

    assert run_stop_command("--release").returncode == 0
    harness.spin_until(lambda: not harness.emergency_stop_states[-1].data)
    harness.assert_no_cmd_vel()
    harness.assert_completes(SHORT_MOVE)
    assert run_stop_command().stdout == "The emergency stop is latched.\n"
    harness.spin_until(lambda: harness.emergency_stop_states[-1].data)
    harness.assert_rejects(SHORT_MOVE, "emergency stop")


def test_restarted_driver_rejects_stale_command(isolated_harness):
    """The resent command arrives before the odometry, whose stamp is the only reference for its age."""
    harness = isolated_harness
    harness.clock_lag, harness.dropped_topic = 500, "odom"
    harness.start_driver()
    command = harness.send_command(MOVE_FORWARD, stamp=Time(sec=int(harness.sim_time) - 3))
    harness.run_for(0.2)
    assert not harness.results
    harness.dropped_topic = ""
    harness.assert_result(command, Outcome.REJECTED, "delayed")
    harness.run_for(0.5)
    assert not harness.velocity_log


def assert_signal_stops_motion(harness, signal_number):
    command = harness.send_command(MOVE_FORWARD)
    harness.run_for(0.7)
    assert harness.velocity != ZERO_VELOCITY
    harness.stop_driver(signal_number)
    # Simulated time has not advanced since the signal.
    harness.spin_until(lambda: harness.velocity == ZERO_VELOCITY and harness.results[-1].id == command.id)
    harness.assert_result(command, Outcome.ABORTED, "shutting down")


def test_driver_requires_scan_uses_scan_mount_option_and_stops_on_sigint(isolated_harness):
    harness = isolated_harness
    harness.dropped_topic = "scan"
    harness.start_driver("--scan-mount", "0,0,90")
    harness.assert_rejects(SHORT_MOVE, "has_scan")
    harness.dropped_topic, harness.scan_frame_id, harness.ranges = "", "laser", make_ranges(-90, 0.25)
    harness.assert_rejects(SHORT_MOVE, "obstacle", Outcome.BLOCKED)
    harness.ranges = make_ranges(0, 0.25)
    harness.run_for(0.2)
    assert_signal_stops_motion(harness, signal.SIGINT)


def test_driver_without_scanner_waits_for_activation_and_stops_on_sigterm(isolated_harness):
    harness = isolated_harness
    harness.dropped_topic = "scan"
    harness.start_driver("--has-scan", "false", "--autostart", "false", "--cmd-vel-type", "stamped")
    harness.assert_rejects(SHORT_MOVE, "not active")
    for transition in (Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_ACTIVATE):
        assert harness.call_service(
            ChangeState, "base_driver/change_state", transition=Transition(id=transition)
        ).success
    harness.assert_rejects(MOVE_BACKWARD, "not known to be clear", Outcome.BLOCKED)
    harness.assert_completes(SHORT_MOVE)
    memory_maps = Path(f"/proc/{harness.driver.pid}/maps").read_text()
    assert not [name for name in ("torch", "onnxruntime", "cv2", "PIL") if f"/{name}/" in memory_maps]
    assert_signal_stops_motion(harness, signal.SIGTERM)


def test_stop_cli_fails_without_driver_response(namespace):
    result = run_cli("stop", "--timeout", 0.2, *get_namespace_args(namespace))
    assert result.returncode == 1
    assert (
        result.stderr
        == f"Error: no response from a base driver on {namespace}/emergency_stop within 0.2 s: NOT stopped\n"
    )
