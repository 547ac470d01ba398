"""Tests of a lossy network between the base driver on a simulated robot and the policy on a laptop."""

import math
import random
from collections import deque
from contextlib import ExitStack
from itertools import pairwise

import pytest
from base_harness import DiagnosticsMonitor
from geometry_msgs.msg import PoseStamped, Twist
from nav_msgs.msg import Odometry
from nav_rl_ros.msg import MotionCommand, MotionResult, NavigationStatus
from nav_rl_ros.srv import CaptureView, SetTarget
from process_harness import CliProcess
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, LaserScan
from std_msgs.msg import Bool, UInt32
from support import call_service, collect_messages, wait_until

from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.status import ErrorCode, State
from nav_rl_ros.nodes.processes import get_namespace_args, get_sim_clock_args
from nav_rl_ros.ros.messages import message_to_pose, pose_to_message, stamp_to_seconds
from nav_rl_ros.ros.qos import LATCHED, RELIABLE, SENSOR
from nav_rl_ros.ros.velocity import message_to_velocity

LATENCY, LOSS_PROBABILITY, DUPLICATION_PROBABILITY, OUTAGE_DURATION = 0.2, 0.05, 0.3, 3.0
START_POSE, TARGET_POSE = Pose(0.7, 2.0, 0.0), Pose(2.2, 1.8, -0.15)
ROBOT_TO_LAPTOP_TOPICS = {
    "camera/image_raw/compressed": (CompressedImage, SENSOR),
    "camera/camera_info": (CameraInfo, SENSOR),
    "odom": (Odometry, SENSOR),
    "scan": (LaserScan, SENSOR),
    "motion_result": (MotionResult, RELIABLE),
    "emergency_stopped": (Bool, LATCHED),
}


class LossyNetwork:
    """Relays topics between two namespaces on the robot's clock. Unlike DDS, it never retransmits."""

    def __init__(self, node):
        self.sim_time, self.outage_end_time = 0.0, -math.inf
        self._node, self._in_flight, self._rng = node, deque(), random.Random(0)
        for topic, (message_type, qos) in ROBOT_TO_LAPTOP_TOPICS.items():
            self._relay_topic(message_type, qos, f"robot/{topic}", f"laptop/{topic}")
        self._relay_topic(MotionCommand, RELIABLE, "laptop/motion_command", "robot/motion_command")
        node.create_subscription(Clock, "clock", self._on_clock, SENSOR)

    def _relay_topic(self, message_type, qos, source, destination):
        publisher = self._node.create_publisher(message_type, destination, qos)

        def on_message(message):
            if self._rng.random() >= LOSS_PROBABILITY and self.sim_time >= self.outage_end_time:
                copy_count = 1 + (self._rng.random() < DUPLICATION_PROBABILITY)
                self._in_flight.extend([(self.sim_time + LATENCY, publisher, message)] * copy_count)

        self._node.create_subscription(message_type, source, on_message, qos, raw=True)

    def _on_clock(self, message):
        self.sim_time = stamp_to_seconds(message.clock)
        while self._in_flight and self._in_flight[0][0] <= self.sim_time:
            _, publisher, message = self._in_flight.popleft()
            publisher.publish(message)


@pytest.fixture
def network(node, namespace, tmp_path):
    (robot_yaml := tmp_path / "robot.yaml").write_text("transport: compressed\n")
    start_option = f"--start={START_POSE.x},{START_POSE.y},{math.degrees(START_POSE.yaw)}"
    with ExitStack() as stack:
        processes = []
        for host, *command in (
            ("laptop", "policy", "--model=demo_robot", f"--robot={robot_yaml}"),
            ("robot", "sim", "--hardware", "--sensors=ideal", "--speed=2", "--camera-rate=5", start_option),
            ("robot", "base-driver", f"--robot={robot_yaml}"),
        ):
            ros_args = [*get_namespace_args(f"{namespace}/{host}"), *get_sim_clock_args(namespace)]
            processes.append(stack.enter_context(CliProcess(*command, *ros_args)))
        processes[0].wait_for_output("ready for a target")
        DiagnosticsMonitor(node).wait_for_driver("robot/base_driver")
        yield LossyNetwork(node)


def test_navigation_resumes_after_short_outage_and_fails_after_permanent_outage(node, network):
    statuses = collect_messages(node, NavigationStatus, "laptop/navigation_status", LATCHED)
    ground_truth = collect_messages(node, PoseStamped, "robot/ground_truth", 1000)
    contacts = collect_messages(node, UInt32, "robot/contacts", LATCHED)
    velocities = collect_messages(node, Twist, "robot/cmd_vel")
    wait_until(lambda: statuses and ground_truth and contacts and network.sim_time)

    def is_moving():
        return velocities and any(message_to_velocity(velocities[-1]))

    def start_navigation(pose):
        goal_image = call_service(node, CaptureView, "robot/capture_view", pose=pose_to_message(pose)).image
        target_id = call_service(node, SetTarget, "laptop/set_target", image=goal_image).target_id
        wait_until(lambda: statuses[-1].target_id == target_id)

    def is_finished():
        return statuses[-1].state != State.NAVIGATING

    start_navigation(TARGET_POSE)
    wait_until(lambda: is_finished() or (is_moving() and velocities[-1].linear.x > 0.2), 120)
    assert not is_finished(), statuses[-1].message
    network.outage_end_time = network.sim_time + OUTAGE_DURATION
    wait_until(is_finished, 200)
    outage_poses = [
        message.pose
        for message in ground_truth
        if -OUTAGE_DURATION < stamp_to_seconds(message.header.stamp) - network.outage_end_time < 2 * LATENCY
    ]
    assert any(pose == next_pose for pose, next_pose in pairwise(outage_poses)), (
        "the robot did not stop during the outage"
    )
    assert statuses[-1].state == State.ARRIVED, statuses[-1].message
    assert message_to_pose(ground_truth[-1].pose).distance_to(TARGET_POSE) < 0.5

    start_navigation(START_POSE)
    wait_until(lambda: is_finished() or is_moving())
    network.outage_end_time, pose_at_outage = math.inf, message_to_pose(ground_truth[-1].pose)
    wait_until(is_finished)
    assert (statuses[-1].state, statuses[-1].error_code) == (State.FAILED, ErrorCode.CAMERA_SILENT)
    assert not is_moving()
    # The robot travels at most the remainder of one motion.
    assert message_to_pose(ground_truth[-1].pose).distance_to(pose_at_outage) < 0.55
    assert contacts[-1].data == 0
