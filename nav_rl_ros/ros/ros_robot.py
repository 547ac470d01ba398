"""A Robot over ROS topics, for the lock-step bridge or a base driver with a free-running camera."""

import math
import posixpath
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from rclpy.node import Node
from std_msgs.msg import Bool

from nav_rl_ros.control.commands import MAX_COMMAND_AGE
from nav_rl_ros.core.camera import CameraMount, Picture
from nav_rl_ros.core.motion import Action, Motion, Outcome, Result
from nav_rl_ros.core.observation import Observation
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import ErrorCode, NavigationFailure
from nav_rl_ros.msg import MotionCommand, MotionResult
from nav_rl_ros.ros.camera_subscriber import CameraSubscriber
from nav_rl_ros.ros.clock import get_steady_time
from nav_rl_ros.ros.images import message_to_picture
from nav_rl_ros.ros.messages import command_to_message, seconds_to_stamp
from nav_rl_ros.ros.odometry_subscriber import OdometrySubscriber
from nav_rl_ros.ros.pausable_group import PausableCallbackGroup
from nav_rl_ros.ros.qos import LATCHED, RELIABLE
from nav_rl_ros.ros.scan_subscriber import ScanSubscriber
from nav_rl_ros.ros.static_transforms import StaticTransformSubscriber

OUTAGE_TIMEOUT = 10.0  # wall-clock seconds that a topic outage is tolerated, with the robot stationary
RESEND_PERIOD = 0.5  # wall-clock seconds
STOP_TIMEOUT = 2.0  # wall-clock seconds to wait for the result of the STOP that ends a goal
MAX_COMMAND_ATTEMPTS = 3
# A rejection after this many seconds may mean that the command was stale. The driver's measure of its age
# includes the latency of the odometry from which its stamp was derived.
STALE_REJECTION_DELAY = MAX_COMMAND_AGE / 2
MOTION_THRESHOLD = 0.05  # meters or radians


class Interrupted(Exception):
    """`RosRobot.interrupt` was called."""


class RosRobot:
    """Methods block, so `node` must spin in another thread.

    When they raise NavigationFailure, the robot has been stopped.
    """

    def __init__(self, node: Node, robot_settings: RobotSettings) -> None:
        self._node, self._robot_settings = node, robot_settings
        self._wake_event = threading.Event()
        self._is_interrupted = self._is_emergency_stopped = self._was_emergency_stopped = False
        # Results are matched by id alone, so a random initial id avoids collisions with other senders.
        self._last_command_id = secrets.randbits(31)
        self._latest_result: MotionResult | None = None
        self._odometry: Pose | None = None
        self._odometry_at_last_change: Pose | None = None
        self._command_publisher = node.create_publisher(MotionCommand, "motion_command", RELIABLE)
        # The node may already be spinning, so all state that the callbacks use is initialized above.
        self.sensor_group = PausableCallbackGroup(node)
        # Created first so that it is polled last: odometry newer than the frame would imply a frozen camera.
        self.camera = CameraSubscriber(
            node, robot_settings, self.sensor_group, self._on_image_change, self._is_lock_step_bridge
        )
        self._static_transforms = StaticTransformSubscriber(node, robot_settings)
        self._scan_subscriber = ScanSubscriber(
            node, robot_settings, self.sensor_group, self._static_transforms
        )
        self._odometry_subscriber = OdometrySubscriber(node, self.sensor_group, self._on_odometry)
        node.create_subscription(MotionResult, "motion_result", self._on_result, RELIABLE)
        self._emergency_stop_topic = node.create_subscription(
            Bool, "emergency_stopped", self._on_emergency_stop, LATCHED
        ).topic_name
        self._discovery_deadline = time.monotonic() + OUTAGE_TIMEOUT

    def get_time(self) -> float:
        return get_steady_time(self._node)

    def begin_goal(self) -> None:
        """Clear the previous goal's interruption and result, and any released emergency stop."""
        self._is_interrupted, self._was_emergency_stopped, self._latest_result = (
            False,
            self._is_emergency_stopped,
            None,
        )

    def interrupt(self) -> None:
        """Make the current or next call stop the robot and raise Interrupted. Thread-safe."""
        self._is_interrupted = True
        self._wake_event.set()

    def get_observation(self) -> Observation:
        camera, odometry, motion_end_time = self.camera, self._odometry_subscriber, self.get_time()
        first_frame_time, is_lock_step = math.inf, not self._has_base_driver()

        def has_lock_step_frame() -> bool:
            stamp = self._current_result.header.stamp if self._current_result and is_lock_step else None
            return stamp is not None and camera.stamp == (stamp.sec, stamp.nanosec) != (0, 0)

        def has_settled_frame() -> bool:
            nonlocal first_frame_time
            if has_lock_step_frame():
                return True
            if camera.last_new_frame_time <= motion_end_time:
                return False
            first_frame_time = min(first_frame_time, camera.frame_time)
            return (
                camera.frame_time - first_frame_time >= self._robot_settings.settle_time
                and camera.reflects_last_motion
            )

        if not self._wait_until(has_settled_frame, OUTAGE_TIMEOUT):
            raise camera.get_fault() or NavigationFailure(
                ErrorCode.CAMERA_SILENT, f"no new frames on {camera.topic}"
            )
        if has_lock_step_frame():
            self._wait_until(
                lambda: odometry.pose is None or odometry.stamp >= camera.frame_time, RESEND_PERIOD
            )
            return Observation(self.get_picture(), odometry.pose)
        self._wait_until(lambda: not self._is_calibration_pending(), RESEND_PERIOD)
        self._wait_for_base_sensors(motion_end_time)
        scan = (
            self._scan_subscriber.scan if self._scan_subscriber.last_received_time > motion_end_time else None
        )
        return Observation(self.get_picture(), odometry.pose, scan)

    def get_picture(self) -> Picture:
        """Decode the latest frame. The camera must have published one."""
        message = self.camera.get_message()
        picture = message_to_picture(message, self.camera.camera_info)
        resolved = self._static_transforms.resolve_camera_mount(message.header.frame_id)
        # The default mounting describes a robot, not the bridge's camera.
        has_mount = resolved.is_known or not self._is_lock_step_bridge()
        return replace(picture, mount=resolved.mount if has_mount else None)

    def get_camera_mount(self) -> CameraMount | None:
        """Return the mounting that the settings or tf_static give, or None if neither does."""
        has_frame = self.camera.last_new_frame_time > -math.inf
        frame_id = self.camera.get_message().header.frame_id if has_frame else ""
        resolved = self._static_transforms.resolve_camera_mount(frame_id)
        return resolved.mount if resolved.is_known else None

    def move(self, motion: Motion) -> Result:
        if motion.action == Action.STOP:
            self._send_stop()
            return Result(Outcome.DONE)
        if not self._wait_until(self._has_command_subscriber, OUTAGE_TIMEOUT):
            raise NavigationFailure(
                ErrorCode.BASE_SILENT,
                f"no base driver or simulator subscribes to {self._command_publisher.topic_name}",
            )
        try:
            for _ in range(MAX_COMMAND_ATTEMPTS):
                send_time, start_pose = self.get_time(), self._odometry
                result = self._execute_motion(motion)
                if result.outcome != Outcome.REJECTED or self.get_time() - send_time < STALE_REJECTION_DELAY:
                    break
                # A driver exited during the motion, and the restarted driver rejected the resent command.
                if self._has_moved_from(start_pose):
                    return Result(Outcome.DONE, "interrupted by a restart of the base driver")
        except BaseException:
            self._send_stop()
            raise
        if (
            result.outcome == Outcome.DONE
            and motion.amount > MOTION_THRESHOLD
            and self.camera.last_change_time < send_time
        ):
            self.camera.expect_change()
        return result

    @property
    def _current_result(self) -> MotionResult | None:
        """The result of the last command, if received.

        The id is checked again because the executor thread can store the previous command's result while
        a new command is being sent.
        """
        result = self._latest_result
        return result if result and result.id == self._last_command_id else None

    def _has_moved_from(self, start_pose: Pose | None) -> bool:
        pose = self._odometry
        return bool(
            pose
            and start_pose
            and max(pose.distance_to(start_pose), pose.angle_to(start_pose)) > MOTION_THRESHOLD
        )

    def _is_calibration_pending(self) -> bool:
        # Limited to startup, because a broadcaster may never publish.
        is_discovering = time.monotonic() < self._discovery_deadline
        return self.camera.is_camera_info_pending or (
            is_discovering and self._static_transforms.is_message_pending
        )

    def _has_command_subscriber(self) -> bool:
        return self._command_publisher.get_subscription_count() > 0

    def _has_base_driver(self) -> bool:
        return self._node.count_publishers(self._emergency_stop_topic) > 0

    def _is_lock_step_bridge(self) -> bool:
        """Return True if a simulator executes the commands: images may repeat and odometry may jump."""
        reset_service = posixpath.join(posixpath.dirname(self._command_publisher.topic_name), "reset_scene")
        return not self._has_base_driver() and self._node.count_services(reset_service) > 0

    def _wait_for_base_sensors(self, motion_end_time: float) -> None:
        """Wait for odometry and a scan received after `motion_end_time`, which reflect the current pose."""
        scanner, odometry = self._scan_subscriber, self._odometry_subscriber

        def is_topic_expected(topic: str) -> bool:
            # Shortly after startup, DDS may have discovered the camera but not yet the base.
            is_discovering = time.monotonic() < self._discovery_deadline and not self._is_lock_step_bridge()
            return is_discovering or self._node.count_publishers(topic) > 0

        def get_fault() -> str:
            if odometry.last_received_time <= motion_end_time and (
                odometry.pose or is_topic_expected(odometry.topic)
            ):
                return f"timed out waiting for odometry on {odometry.topic}"
            if not self._robot_settings.has_scan or (
                scanner.scan and scanner.last_received_time > motion_end_time
            ):
                return ""
            if scanner.scan or is_topic_expected(scanner.topic):
                return scanner.fault or f"timed out waiting for a scan on {scanner.topic}"
            return ""

        if not self._wait_until(lambda: not get_fault(), OUTAGE_TIMEOUT) and (fault := get_fault()):
            raise NavigationFailure(ErrorCode.BASE_SILENT, fault)

    def _execute_motion(self, motion: Motion) -> Result:
        speed = (
            self._robot_settings.max_speed if motion.action.translates else self._robot_settings.max_turn_rate
        )
        timeout = OUTAGE_TIMEOUT + 4 * motion.amount / speed
        if not self._send_command(motion, timeout, lambda: self.camera.get_fault() is not None):
            raise NavigationFailure(ErrorCode.BASE_SILENT, f"no result for {motion} within {timeout:.0f} s")
        if self._current_result is not None:
            return Result(Outcome(self._current_result.outcome), self._current_result.message)
        self._node.get_logger().warning(f"stopping: {self.camera.get_fault() or 'transient camera fault'}")
        # The cause may be a network outage, so only a result confirms that the robot is stationary.
        if not self._send_command(Motion(Action.STOP), OUTAGE_TIMEOUT):
            raise self.camera.get_fault() or NavigationFailure(
                ErrorCode.BASE_SILENT, f"no result for STOP within {OUTAGE_TIMEOUT:.0f} s"
            )
        # `get_observation` then waits for the camera to recover, or raises its fault.
        return Result(Outcome.DONE, "interrupted by a camera fault")

    def _send_stop(self) -> None:
        """Send STOP, and never raise. A base driver that has exited has already stopped the base."""
        self._send_command(
            Motion(Action.STOP), STOP_TIMEOUT, lambda: not self._has_command_subscriber(), interruptible=False
        )

    def _send_command(
        self,
        motion: Motion,
        timeout: float,
        should_abort: Callable[[], bool] = lambda: False,
        interruptible: bool = True,
    ) -> bool:
        """Resend `motion` until its result arrives or `should_abort()` is True. Return False on timeout."""
        self._last_command_id += 1
        command = command_to_message(
            self._last_command_id, seconds_to_stamp(self._odometry_subscriber.get_base_time()), motion
        )
        for _ in range(math.ceil(timeout / RESEND_PERIOD)):
            self._command_publisher.publish(command)
            if self._wait_until(
                lambda: self._current_result is not None or should_abort(), RESEND_PERIOD, interruptible
            ):
                return True
        return False

    def _wait_until(self, condition: Callable[[], bool], timeout: float, interruptible: bool = True) -> bool:
        deadline = time.monotonic() + timeout
        while True:
            self._wake_event.clear()
            if interruptible and self._is_interrupted:
                raise Interrupted
            if interruptible and self._was_emergency_stopped:
                raise NavigationFailure(ErrorCode.MOTION_ABORTED, "the emergency stop was activated")
            if condition():
                return True
            if time.monotonic() > deadline:
                return False
            self._wake_event.wait(0.02)

    def _on_result(self, message: MotionResult) -> None:
        if message.id == self._last_command_id:
            self._latest_result = message
            self._wake_event.set()

    def _on_image_change(self) -> None:
        self._odometry_at_last_change = self._odometry
        self._wake_event.set()

    def _on_odometry(self, pose: Pose) -> None:
        self._odometry = pose
        if self._has_moved_from(self._odometry_at_last_change):
            self._odometry_at_last_change = pose
            self.camera.expect_change()

    def _on_emergency_stop(self, message: Bool) -> None:
        self._is_emergency_stopped = message.data
        self._was_emergency_stopped |= message.data
        self._wake_event.set()
