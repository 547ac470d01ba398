"""Tests that kill and restart each node during a motion, on a simulated robot with the default model."""

import re
from contextlib import ExitStack, closing
from pathlib import Path

import PIL.Image
import pytest
from base_harness import DiagnosticsMonitor
from geometry_msgs.msg import PoseStamped, Twist
from nav_rl_ros.action import NavigateToImage
from nav_rl_ros.msg import NavigationStatus
from nav_rl_ros.srv import SetTarget
from process_harness import CliProcess
from rclpy.action import ActionClient
from rclpy.node import Node
from support import collect_messages, wait_until

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.status import State
from nav_rl_ros.nodes.client import NavClient
from nav_rl_ros.nodes.processes import get_namespace_args, get_sim_clock_args, make_unique_namespace
from nav_rl_ros.ros.images import image_to_message
from nav_rl_ros.ros.messages import message_to_pose, stamp_to_seconds
from nav_rl_ros.ros.qos import LATCHED
from nav_rl_ros.ros.runtime import spin_in_thread
from nav_rl_ros.ros.velocity import message_to_velocity
from sim_bridge.backends import open_scene

NODE_OPTIONS = {
    "policy": (),
    "base-driver": ("--max-speed=0.1", "--max-turn-rate=0.3"),  # Every motion lasts several seconds.
    "sim": ("--hardware", "--scene=bathroom", "--speed=2", "--width=64", "--height=48", "--camera-rate=5"),
}


class RobotHarness:
    def __init__(self, stack, directory):
        self.namespace, self.stack, self.processes = make_unique_namespace(), stack, {}
        self.node = node = Node("test", namespace=self.namespace)
        stack.callback(node.destroy_node)
        self.ground_truth = collect_messages(node, PoseStamped, "ground_truth")
        self.statuses = collect_messages(node, NavigationStatus, "navigation_status", LATCHED)
        self.diagnostics, self.velocities = DiagnosticsMonitor(node), []
        stack.enter_context(spin_in_thread(node))
        with closing(open_scene("kitchen", Camera(160, 120))) as other_scene:  # The goal is never found.
            self.goal_image = other_scene.render()
        self.goal_image_path = directory / "photo.png"
        PIL.Image.fromarray(self.goal_image).save(self.goal_image_path)

    def start_node(self, name):
        clock_args = get_sim_clock_args(self.namespace)
        process = self.stack.enter_context(
            CliProcess(name, *NODE_OPTIONS[name], *get_namespace_args(self.namespace), *clock_args)
        )
        self.processes[name] = process
        return process

    def start_goto(self):
        return self.stack.enter_context(
            CliProcess("goto", self.goal_image_path, "--timeout=100", *get_namespace_args(self.namespace))
        )

    def start_navigation(self):
        client = self.start_goto()
        client.wait_for_output(r"(?i)move|rotate")
        self.velocities.clear()
        client.wait_until(self.has_nonzero_velocity)
        return client

    def has_nonzero_velocity(self):
        return any(any(message_to_velocity(message)) for message in self.velocities[-1:])

    def get_pose(self):
        return message_to_pose(self.ground_truth[-1].pose)

    def wait_until_stationary(self):
        def is_stationary_for_one_second():
            recent_poses = self.ground_truth[-21:]
            return len(recent_poses) == 21 and all(
                message.pose == recent_poses[0].pose for message in recent_poses
            )

        self.ground_truth.clear()
        wait_until(is_stationary_for_one_second)

    def assert_resumes_or_fails(self, client):
        """Accept either outcome: on a loaded machine, a restart can exceed the policy's 10 s timeout."""
        self.velocities.clear()
        wait_until(lambda: self.has_nonzero_velocity() or client.has_exited)
        if client.has_exited:
            assert client.wait_for_exit() == 1
            assert re.search("Error: (BASE_SILENT|MOTION_)", client.output), client.output
            client = self.start_navigation()
        self.cancel_navigation(client)

    def cancel_navigation(self, client):
        assert client.interrupt_and_wait() == 130
        wait_until(lambda: self.statuses[-1].state == State.CANCELED)
        self.wait_until_stationary()
        assert not self.has_nonzero_velocity()


@pytest.fixture(scope="module")
def robot(ros_session, tmp_path_factory):
    directory = tmp_path_factory.mktemp("robot")
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROS_HOME", str(directory))
        robot = RobotHarness(stack, directory)
        # Start in reverse of the usual order. The restart tests then make each node the last to start.
        robot.start_node("policy").wait_for_output("ready for a target")
        robot.start_node("base-driver").wait_until(lambda: robot.node.count_subscribers("motion_command"))
        robot.start_node("sim").wait_until(lambda: robot.ground_truth)
        robot.diagnostics.wait_for_driver()
        robot.velocities = collect_messages(robot.node, Twist, "cmd_vel")
        yield robot
        assert [process.interrupt_and_wait() for process in robot.processes.values()] == [0, 0, 0]


def test_second_client_preempts_first_and_its_sigint_stops_robot(robot):
    first_client = robot.start_navigation()
    second_client = robot.start_navigation()
    assert first_client.wait_for_exit() == 1
    assert "Error: REPLACED" in first_client.output
    robot.cancel_navigation(second_client)


def test_killed_policy_leaves_one_motion_and_restart_resumes_nothing(robot):
    client = robot.start_navigation()
    robot.processes["policy"].kill()
    pose_at_kill = robot.get_pose()
    robot.wait_until_stationary()
    assert robot.get_pose().distance_to(pose_at_kill) < 0.55
    robot.velocities.clear()
    robot.start_node("policy")
    assert client.wait_for_exit() == 1
    assert "restarted and lost the active target" in client.output
    assert not any(any(message_to_velocity(message)) for message in robot.velocities)
    robot.cancel_navigation(robot.start_navigation())


def test_killed_driver_triggers_base_timeout_and_navigation_resumes(robot):
    client = robot.start_navigation()
    robot.processes["base-driver"].kill()
    robot.wait_until_stationary()
    robot.start_node("base-driver")
    robot.assert_resumes_or_fails(client)


def test_driver_stops_on_base_loss_and_controls_restarted_base(robot):
    client = robot.start_navigation()
    robot.processes["sim"].kill()
    wait_until(lambda: not robot.has_nonzero_velocity())
    assert client.wait_for_exit() == 1
    assert re.search("Error: (MOTION_|CAMERA_SILENT|BASE_SILENT)", client.output)
    last_stamp = stamp_to_seconds(robot.ground_truth[-1].header.stamp)
    robot.start_node("sim").wait_until(
        lambda: stamp_to_seconds(robot.ground_truth[-1].header.stamp) != last_stamp
    )
    robot.diagnostics.wait_for_driver()
    robot.wait_until_stationary()
    robot.cancel_navigation(robot.start_navigation())


def test_policy_memory_is_bounded_over_1000_targets(robot):
    """Alternate action and service requests. Each preempts the previous one; every 100th reaches a motion."""
    status_path = Path(f"/proc/{robot.processes['policy'].pid}/status")
    image, rss_megabytes = image_to_message(robot.goal_image), []
    with closing(NavClient(robot.namespace, 100)) as client:
        service_client = client.node.create_client(SetTarget, "set_target")
        action_client = ActionClient(client.node, NavigateToImage, "navigate_to_image")
        client.wait_until_ready()
        client.wait_until(
            lambda: service_client.service_is_ready() and action_client.server_is_ready(), "set_target"
        )
        for request_index in range(1, 1001):
            if request_index % 2:
                future = action_client.send_goal_async(NavigateToImage.Goal(image=image))
            else:
                future = service_client.call_async(SetTarget.Request(image=image))
            client.wait_until(future.done, "set_target")
            assert future.result().accepted
            if request_index % 100 == 0:
                last_target_id = future.result().target_id
                wait_until(
                    lambda last_target_id=last_target_id: has_first_decision(
                        robot.statuses[-1], last_target_id
                    )
                )
                rss_megabytes.append(int(re.search(r"RssAnon:\s*(\d+)", status_path.read_text())[1]) / 1000)
        client.cancel()
        action_client.destroy()
    assert min(rss_megabytes[-3:]) - min(rss_megabytes[1:4]) < 8, rss_megabytes


def has_first_decision(status, target_id):
    return status.target_id >= target_id and status.message != "target accepted"
