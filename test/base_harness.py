"""Mock base for testing the real base driver. The test publishes /clock, so CPU load cannot affect timing."""

import math
import time
from contextlib import contextmanager

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import GetState
from nav_msgs.msg import Odometry
from nav_rl_ros.msg import MotionCommand, MotionResult
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Bool, Header
from support import collect_messages, wait_until

from nav_rl_ros.core.motion import Outcome
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.nodes.processes import (
    get_namespace_args,
    get_sim_clock_args,
    make_unique_namespace,
    run_nav_rl_process,
)
from nav_rl_ros.ros.messages import command_to_message, pose_to_message
from nav_rl_ros.ros.qos import LATCHED, RELIABLE
from nav_rl_ros.ros.velocity import message_to_velocity

TIME_STEP = 0.05  # seconds
SCAN_ANGLES = np.radians(np.arange(-180, 180))
ZERO_VELOCITY = (0.0, 0.0)


def make_ranges(bearing_deg=0, sector_range=3.0, half_width_deg=10):
    """Return scan ranges of 3 m, except for `sector_range` within `half_width_deg` of `bearing_deg`."""
    return np.where(
        np.cos(SCAN_ANGLES - math.radians(bearing_deg)) >= math.cos(math.radians(half_width_deg)),
        sector_range,
        3,
    )


class DiagnosticsMonitor:
    """Collects the /diagnostics messages of the nodes in the namespace of `node` since the last `clear`."""

    def __init__(self, node):
        self._namespace, self._reports = (
            node.get_namespace(),
            collect_messages(node, DiagnosticArray, "/diagnostics"),
        )
        self.clear = self._reports.clear

    def get_message(self, node_name):
        """Return the latest diagnostic message of `node_name`, or an empty string."""
        statuses = (status for report in self._reports[::-1] for status in report.status)
        return next(
            (status.message for status in statuses if status.name == f"{self._namespace}/{node_name}"), ""
        )

    def wait_for_driver(self, node_name="base_driver"):
        """Wait for the driver's own discovery of the base. Until then, it rejects all motions."""
        self.clear()
        wait_until(lambda: self.get_message(node_name) == "ready")


class BaseHarness:
    """Ideal base with sensor values set by the test. Time advances in lockstep with the driver."""

    def __init__(self, velocity_type, stack):
        self.namespace, self.stack = make_unique_namespace(), stack
        self.ros_args = [*get_namespace_args(self.namespace), *get_sim_clock_args(self.namespace)]
        self.node = node = Node("harness", namespace=self.namespace)
        stack.callback(node.destroy_node)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(node)
        self.step_count, self.command_id, self.pose, self.velocity_log = 20_000, 0, Pose(), []
        self.publishers = {
            topic: node.create_publisher(message_type, topic, RELIABLE)
            for topic, message_type in {
                **{"clock": Clock, "odom": Odometry, "scan": LaserScan, "motion_command": MotionCommand},
                **{"hazard": Bool, "cmd_vel": velocity_type, "cmd_vel_teleop": velocity_type},
            }.items()
        }
        node.create_subscription(
            velocity_type,
            "cmd_vel",
            lambda message: self.velocity_log.append((self.sim_time, message_to_velocity(message))),
            100,
        )
        self.results = collect_messages(node, MotionResult, "motion_result")
        self.emergency_stop_states = collect_messages(node, Bool, "emergency_stopped", LATCHED)
        self.diagnostics = DiagnosticsMonitor(node)
        self.service_clients, self.sensor_stamps = {}, {}
        self.clock_lag = 0  # whole seconds by which /clock lags the message stamps
        self.clear_faults()

    def clear_faults(self):
        self.ranges, self.scan_frame_id = make_ranges(), "base_link"
        self.dropped_topic, self.frozen_topic, self.is_stalled = "", "", False

    def start_driver(self, *options):
        self.driver = self.stack.enter_context(run_nav_rl_process("base-driver", *options, *self.ros_args))
        min_subscriber_counts = {topic: 1 for topic in self.publishers if topic != "scan"} | {"cmd_vel": 2}
        self.spin_until(
            lambda: all(
                self.publishers[topic].get_subscription_count() >= count
                for topic, count in min_subscriber_counts.items()
            )
        )
        self.spin_until(lambda: self.node.count_publishers("cmd_vel") == 2 and self.emergency_stop_states)
        self.run_for(1)

    def stop_driver(self, signal_number):
        self.driver.send_signal(signal_number)
        self.spin_until(lambda: self.driver.poll() is not None)
        self.spin_until(lambda: self.node.count_publishers("cmd_vel") == 1)
        self.emergency_stop_states.clear()

    @property
    def sim_time(self):
        return self.step_count * TIME_STEP

    @property
    def stamp(self):
        return Time(sec=self.step_count // 20, nanosec=self.step_count % 20 * 50_000_000)

    @property
    def velocity(self):
        return self.velocity_log[-1][1] if self.velocity_log else ZERO_VELOCITY

    def spin_until(self, condition):
        def spin_and_check():
            for _ in range(5):
                self.executor.spin_once(timeout_sec=0)
            return condition()

        return wait_until(spin_and_check)

    def call_service(self, service_type, service, **request):
        if service not in self.service_clients:
            self.service_clients[service] = self.node.create_client(service_type, service)
        assert self.service_clients[service].wait_for_service(60)
        for _ in range(6):  # The first response can be lost during discovery.
            future = self.service_clients[service].call_async(service_type.Request(**request))
            # spin_until_future_complete adds a callback per iteration, which slows down every later call.
            deadline = time.monotonic() + 5
            while not future.done() and time.monotonic() < deadline:
                self.executor.spin_once(timeout_sec=0.1)
            if future.done():
                return future.result()
        raise AssertionError(f"no response from service {service}")

    def synchronize_nodes(self):
        # One round trip for the driver to process the messages, and one for the timer that they triggered.
        for _ in range(2):
            self.call_service(GetState, "base_driver/get_state")

    def step(self):
        self.step_count += 1
        linear, angular = ZERO_VELOCITY if self.is_stalled else self.velocity
        self.pose = self.pose.compose(Pose(linear * TIME_STEP, 0, angular * TIME_STEP))
        due_topics = ["odom", "scan"] if self.step_count % 2 else ["odom"]
        self.sensor_stamps |= {topic: self.stamp for topic in due_topics if topic != self.frozen_topic}
        if self.dropped_topic != "odom":
            odometry = Odometry(header=Header(stamp=self.sensor_stamps["odom"]), child_frame_id="base_link")
            odometry.pose.pose = pose_to_message(self.pose)
            self.publishers["odom"].publish(odometry)
        if self.dropped_topic != "scan" and "scan" in due_topics:
            scan = LaserScan(
                angle_min=-math.pi, angle_increment=math.radians(1), range_min=0.1, range_max=9.0
            )
            scan.header = Header(stamp=self.sensor_stamps["scan"], frame_id=self.scan_frame_id)
            scan.ranges = self.ranges.astype(float).tolist()
            self.publishers["scan"].publish(scan)
        clock = Time(sec=self.stamp.sec - self.clock_lag, nanosec=self.stamp.nanosec)
        self.publishers["clock"].publish(Clock(clock=clock))
        self.synchronize_nodes()

    def shift_clock(self, offset):
        """Shift /clock and all message stamps by `offset` seconds."""
        self.step_count += round(offset / TIME_STEP)
        self.velocity_log = [(timestamp + offset, velocity) for timestamp, velocity in self.velocity_log]

    def run_for(self, duration):
        for _ in range(round(duration / TIME_STEP)):
            self.step()

    def run_until(self, condition):
        self.spin_until(lambda: self.step() or condition())

    def publish_message(self, topic, message):
        self.publishers[topic].publish(message)
        self.synchronize_nodes()

    def send_command(self, motion, stamp=None):
        self.command_id += 1
        command = command_to_message(self.command_id, stamp or self.stamp, motion)
        self.publish_message("motion_command", command)
        return command

    def wait_for_result(self, command):
        for _ in range(400):
            if matches := [result for result in self.results if result.id == command.id]:
                return matches[-1]
            self.step()
        raise AssertionError(f"no result for command id={command.id}")

    def assert_result(self, command, expected_outcome, expected_text=""):
        result = self.wait_for_result(command)
        assert (Outcome(result.outcome), expected_text in result.message) == (expected_outcome, True), (
            result.message
        )

    def assert_completes(self, motion):
        self.assert_result(self.send_command(motion), Outcome.DONE)

    def assert_rejects(self, motion, expected_text, expected_outcome=Outcome.REJECTED):
        self.run_for(0.2)
        start_index = len(self.velocity_log)
        self.assert_result(self.send_command(motion), expected_outcome, expected_text)
        assert all(velocity == ZERO_VELOCITY for _, velocity in self.velocity_log[start_index:])

    @contextmanager
    def assert_stops(self, motion, max_latency, expected_outcome, expected_text):
        """Start `motion`; assert that the `with` body stops it permanently within `max_latency` seconds."""
        command = self.send_command(motion)
        self.run_for(0.7)
        assert self.velocity != ZERO_VELOCITY
        fault_time = self.sim_time
        yield
        self.run_for(max_latency + 0.3)
        late_velocities = [
            velocity
            for timestamp, velocity in self.velocity_log
            if timestamp > fault_time + max_latency + 1e-6
        ]
        assert self.velocity == ZERO_VELOCITY
        assert set(late_velocities) <= {ZERO_VELOCITY}
        stop_time = next(
            timestamp
            for timestamp, velocity in self.velocity_log
            if timestamp >= fault_time and velocity == ZERO_VELOCITY
        )
        assert stop_time <= fault_time + max_latency + 1e-6
        self.assert_result(command, expected_outcome, expected_text)

    def assert_no_cmd_vel(self):
        self.run_for(0.2)
        message_count = len(self.velocity_log)
        self.run_for(1.1)
        assert len(self.velocity_log) == message_count
