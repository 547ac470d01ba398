"""Tests of the policy node's safety rules, with the policy and the base driver as two processes."""

import os
import signal
import time
from contextlib import ExitStack

import numpy as np
import pytest
from base_harness import ZERO_VELOCITY, BaseHarness
from geometry_msgs.msg import Twist
from lifecycle_msgs.srv import GetState
from nav_rl_ros.msg import MotionCommand, NavigationStatus
from nav_rl_ros.srv import SetTarget
from process_harness import CliProcess
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header
from std_srvs.srv import SetBool, Trigger
from support import collect_messages

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.motion import Outcome
from nav_rl_ros.core.status import ErrorCode, State
from nav_rl_ros.ros.images import image_to_compressed_message, image_to_message
from nav_rl_ros.ros.qos import LATCHED, SENSOR
from sim_bridge.backends import open_scene
from sim_bridge.settings import DEMO_SCENE


class CameraHarness(BaseHarness):
    """Adds a best-effort compressed camera: one image with new noise, so that the policy never arrives."""

    def __init__(self, stack):
        super().__init__(Twist, stack)
        simulator = open_scene(DEMO_SCENE, Camera())
        poses = simulator.lattice.poses
        self.camera_image = simulator.render(poses[0])
        self.goal_image = simulator.render(poses[len(poses) // 2])
        simulator.close()
        self.synchronizes_policy = True
        self.rng, self.frame_message = np.random.default_rng(0), CompressedImage()
        self.frame_publisher = self.node.create_publisher(
            CompressedImage, "camera/image_raw/compressed", SENSOR
        )
        self.commands = collect_messages(self.node, MotionCommand, "motion_command")
        self.statuses = collect_messages(self.node, NavigationStatus, "navigation_status", LATCHED)

    def clear_faults(self):
        super().clear_faults()
        self.camera_mode = "live"

    def start_nodes(self, robot_yaml):
        self.policy = self.stack.enter_context(
            CliProcess("policy", "--model=demo", f"--robot={robot_yaml}", *self.ros_args)
        )
        self.policy.wait_for_output("ready for a target")
        self.spin_until(lambda: self.statuses)
        self.spin_until(self.frame_publisher.get_subscription_count)
        self.start_driver(f"--robot={robot_yaml}")

    def synchronize_nodes(self):
        super().synchronize_nodes()
        if self.synchronizes_policy:
            self.call_service(GetState, "policy/get_state")

    def step(self):
        if self.camera_mode == "live":
            noisy_image = self.camera_image + self.rng.normal(0, 1, self.camera_image.shape)
            self.frame_message.data = image_to_compressed_message(
                noisy_image.clip(0, 255).astype(np.uint8)
            ).data
        if self.camera_mode != "frozen stamp":
            self.frame_message.header = Header(stamp=self.stamp)
        if self.camera_mode != "dropout":
            self.frame_publisher.publish(self.frame_message)
        super().step()

    def set_target(self):
        response = self.call_service(SetTarget, "set_target", image=image_to_message(self.goal_image))
        assert response.accepted
        self.spin_until(lambda: self.statuses[-1].target_id == response.target_id)

    def start_navigation(self):
        self.set_target()
        self.run_until(lambda: self.velocity != ZERO_VELOCITY)
        self.run_for(0.3)
        return self.commands[-1]

    def assert_stopped_by_policy(self, command):
        """Assert a stop within 0.2 s of simulated time, allowing 1 s of wall time per step."""
        for _ in range(4):
            deadline = time.monotonic() + 1
            self.spin_until(
                lambda deadline=deadline: self.velocity == ZERO_VELOCITY or time.monotonic() > deadline
            )
            self.step()
        assert self.velocity == ZERO_VELOCITY
        self.assert_result(command, Outcome.ABORTED, "STOP")

    def assert_final_status(self, expected_state, expected_error=ErrorCode.NONE):
        self.assert_no_cmd_vel()
        self.spin_until(lambda: self.statuses[-1].state != State.NAVIGATING)
        status = self.statuses[-1]
        assert (State(status.state), ErrorCode(status.error_code)) == (expected_state, expected_error), (
            status.message
        )
        return status.message


@pytest.fixture(scope="module")
def shared_harness(ros_session, tmp_path_factory):
    directory = tmp_path_factory.mktemp("robot")
    # Low velocity limits make every motion last several seconds.
    (directory / "robot.yaml").write_text("transport: compressed\nmax_speed: 0.1\nmax_turn_rate: 0.3\n")
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROS_HOME", str(directory))
        harness = CameraHarness(stack)
        harness.start_nodes(directory / "robot.yaml")
        yield harness


@pytest.fixture
def harness(shared_harness):
    shared_harness.clear_faults()
    shared_harness.call_service(Trigger, "cancel")
    shared_harness.run_until(lambda: shared_harness.statuses[-1].state != State.NAVIGATING)
    shared_harness.run_for(0.3)
    return shared_harness


def test_cancel_stops_motion(harness):
    command = harness.start_navigation()
    assert harness.call_service(Trigger, "cancel").message == "canceled"
    harness.assert_stopped_by_policy(command)
    harness.assert_final_status(State.CANCELED)


def test_new_target_stops_active_motion(harness):
    command = harness.start_navigation()
    harness.set_target()
    harness.assert_stopped_by_policy(command)


def test_emergency_stop_release_does_not_resume_target(harness):
    harness.start_navigation()
    for latched in (True, False):
        assert harness.call_service(SetBool, "emergency_stop", data=latched).success
    assert "emergency stop" in harness.assert_final_status(State.FAILED, ErrorCode.MOTION_ABORTED)


def test_camera_dropout_stops_motion_and_reports_error(harness):
    command = harness.start_navigation()
    harness.camera_mode = "dropout"
    harness.run_for(1.0)
    harness.assert_stopped_by_policy(command)
    assert "no frames on" in harness.assert_final_status(State.FAILED, ErrorCode.CAMERA_SILENT)


def test_frozen_image_stops_motion_and_fails_next_target(harness):
    command = harness.start_navigation()
    harness.camera_mode = "frozen image"
    harness.run_for(1.6)  # A frozen image is detectable only after 5 cm of travel.
    harness.assert_stopped_by_policy(command)
    harness.set_target()
    assert "image is unchanged" in harness.assert_final_status(State.FAILED, ErrorCode.CAMERA_FROZEN)


def test_frozen_stamp_stops_motion_until_camera_recovers(harness):
    command = harness.start_navigation()
    harness.camera_mode = "frozen stamp"
    harness.run_for(1.0)
    harness.assert_stopped_by_policy(command)
    harness.spin_until(lambda: "repeating one stamp" in harness.diagnostics.get_message("policy"))
    assert harness.velocity == ZERO_VELOCITY
    harness.camera_mode = "live"
    harness.run_until(lambda: harness.velocity != ZERO_VELOCITY)


def test_backward_clock_jump_neither_masks_camera_dropout_nor_aborts_target(harness):
    command = harness.start_navigation()
    harness.camera_mode = "dropout"
    harness.shift_clock(-500)
    harness.run_for(1.1)
    harness.assert_stopped_by_policy(command)
    harness.camera_mode = "live"
    harness.run_until(lambda: harness.velocity != ZERO_VELOCITY)


def test_policy_accepts_target_after_forward_clock_jump(harness):
    command = harness.start_navigation()
    harness.shift_clock(500)
    harness.assert_result(command, Outcome.ABORTED)
    harness.run_for(0.2)
    harness.start_navigation()


def test_policy_sigint_stops_motion(harness):
    """Must run last, because it terminates the shared policy node."""
    command = harness.start_navigation()
    harness.synchronizes_policy = False
    os.kill(harness.policy.pid, signal.SIGINT)
    harness.assert_stopped_by_policy(command)
    harness.spin_until(lambda: harness.policy.has_exited)
    assert harness.policy.wait_for_exit() == 0
    assert "shut down" in harness.assert_final_status(State.CANCELED)
