"""Base driver node: converts motion commands to cmd_vel. The safety logic is in control.command_arbiter."""

import time
from collections.abc import Mapping
from typing import Any

from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.node import Node
from std_msgs.msg import Bool
from std_srvs.srv import SetBool

from nav_rl_ros.control.base_controller import CONTROL_PERIOD, ZERO_VELOCITY, Velocity
from nav_rl_ros.control.command_arbiter import EMERGENCY_STOP_REASON, HAZARD_REASON, CommandArbiter
from nav_rl_ros.control.emergency_stop import EmergencyStopFile
from nav_rl_ros.core.errors import NavError, SettingsError
from nav_rl_ros.core.motion import Outcome, Result
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import DEFAULT_TOPICS, BaseDriverSettings, RobotSettings
from nav_rl_ros.msg import MotionCommand, MotionResult
from nav_rl_ros.ros.clock import get_steady_time, get_timer_clock
from nav_rl_ros.ros.messages import message_to_command, result_to_message, seconds_to_stamp
from nav_rl_ros.ros.odometry_subscriber import OdometrySubscriber
from nav_rl_ros.ros.qos import LATCHED, RELIABLE
from nav_rl_ros.ros.runtime import SettingsNode, create_wall_timer, declare_settings, publish_diagnostics
from nav_rl_ros.ros.scan_subscriber import ScanSubscriber
from nav_rl_ros.ros.velocity import FLUSH_TIMEOUT, MONITOR_QOS, VelocityPublisher

SENSOR_TIMEOUT = 0.35  # seconds; with two arbiter ticks added, the base stops within 0.5 s
CLOCK_TIMEOUT = 2.0  # seconds of wall time
WATCHDOG_PERIOD = 0.1  # seconds
INACTIVE_REASON = "the base driver is not active"


class RosBaseInterface:
    """Implementation of the arbiter's `BaseInterface` on ROS topics."""

    def __init__(
        self, node: Node, robot_settings: RobotSettings, velocity_publisher: VelocityPublisher
    ) -> None:
        self._node, self._velocity_publisher = node, velocity_publisher
        self._scan_subscriber, self._odometry_subscriber = (
            ScanSubscriber(node, robot_settings),
            OdometrySubscriber(node),
        )
        self.result_publisher = node.create_publisher(MotionResult, "motion_result", RELIABLE)

    @property
    def odometry(self) -> Pose:
        return (self._odometry_subscriber.pose or Pose())._replace(pitch=0.0)

    @property
    def scan(self) -> Scan | None:
        return self._scan_subscriber.scan

    def get_fault(self) -> str:
        now = get_steady_time(self._node)
        if now - self._odometry_subscriber.last_received_time > SENSOR_TIMEOUT:
            return f"odometry on {self._odometry_subscriber.topic} timed out after {SENSOR_TIMEOUT} s"
        if self._scan_subscriber.scan and now - self._scan_subscriber.last_received_time > SENSOR_TIMEOUT:
            return f"scan on {self._scan_subscriber.topic} timed out after {SENSOR_TIMEOUT} s"
        return self._scan_subscriber.fault or self._velocity_publisher.fault

    def get_base_time(self) -> float:
        return self._odometry_subscriber.get_base_time()

    def send_velocity(self, velocity: Velocity) -> None:
        self._velocity_publisher.publish(
            velocity.linear, velocity.angular, seconds_to_stamp(self.get_base_time())
        )

    def send_result(self, command_id: int, result: Result, end_time: float) -> None:
        self.result_publisher.publish(result_to_message(command_id, seconds_to_stamp(end_time), result))
        if result.outcome != Outcome.DONE:
            self._node.get_logger().warning(f"motion {command_id} {result.outcome.name}: {result.message}")


class BaseDriver(SettingsNode, LifecycleNode):
    def __init__(self, overrides: Mapping[str, Any]) -> None:
        super().__init__("base_driver")
        settings = declare_settings(self, BaseDriverSettings, overrides)
        for name, default in {**DEFAULT_TOPICS, "namespace": ""}.items():
            if getattr(settings, name) != overrides.get(name, default):
                raise SettingsError(
                    f"{name}={getattr(settings, name)!r} cannot be set as a ROS parameter; "
                    "set it in the robot YAML or use a remapping rule"
                )
        self._velocity_publisher = VelocityPublisher(self, settings.cmd_vel_type, self._on_teleop)
        self._base = RosBaseInterface(self, settings, self._velocity_publisher)
        self._arbiter = CommandArbiter(settings, self._base)
        self._arbiter.set_inhibit(INACTIVE_REASON, True)

        self._emergency_stop_file = EmergencyStopFile(self.get_namespace())
        self._is_emergency_stopped: bool | None = None
        self._emergency_stop_publisher = self.create_publisher(Bool, "emergency_stopped", LATCHED)
        self._set_emergency_stop(self._emergency_stop_file.is_set())
        self.create_service(SetBool, "emergency_stop", self._on_emergency_stop)
        # A queue depth of 1 could drop a bumper event that the next message already clears.
        self.create_subscription(Bool, "hazard", self._on_hazard, MONITOR_QOS)
        self.create_subscription(MotionCommand, "motion_command", self._on_command, RELIABLE)

        self._last_tick_time = self._last_command_time = time.monotonic()
        self.create_timer(CONTROL_PERIOD, self._on_control_timer, clock=get_timer_clock(self))
        create_wall_timer(self, WATCHDOG_PERIOD, self._on_watchdog_timer)
        publish_diagnostics(self, self._get_health)
        if settings.autostart:
            self.trigger_configure()
            self.trigger_activate()

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._arbiter.set_inhibit(INACTIVE_REASON, False)
        return super().on_activate(state)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._arbiter.set_inhibit(INACTIVE_REASON, True)
        return super().on_deactivate(state)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._arbiter.set_inhibit(INACTIVE_REASON, True)
        return super().on_shutdown(state)

    def destroy_node(self) -> None:
        self._arbiter.abort("the base driver is shutting down")
        self._velocity_publisher.flush()
        self._base.result_publisher.wait_for_all_acked(FLUSH_TIMEOUT)
        super().destroy_node()

    def _on_command(self, message: MotionCommand) -> None:
        if not self._arbiter.active_command:
            self._last_command_time = time.monotonic()
        self._arbiter.submit(message_to_command(message), get_steady_time(self))

    def _on_teleop(self, linear_velocity: float, angular_velocity: float) -> None:
        self._arbiter.yield_to_teleop(Velocity(linear_velocity, angular_velocity), get_steady_time(self))

    def _on_hazard(self, message: Bool) -> None:
        self._arbiter.set_inhibit(HAZARD_REASON, message.data)

    def _on_emergency_stop(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        try:
            if request.data:
                self._set_emergency_stop(True)
                self._base.send_velocity(ZERO_VELOCITY)  # Also stops motion commanded by another publisher.
                self._emergency_stop_file.set()
            else:
                self._emergency_stop_file.clear()
                self._set_emergency_stop(False)
            response.success = True
            response.message = f"The emergency stop is {'latched' if request.data else 'released'}."
        except NavError as error:
            state = "stopped, but only until the driver restarts" if request.data else "still stopped"
            response.message = f"the base is {state}: {error}"
        return response

    def _set_emergency_stop(self, is_stopped: bool) -> None:
        self._arbiter.set_inhibit(EMERGENCY_STOP_REASON, is_stopped)
        if is_stopped != self._is_emergency_stopped:
            self._is_emergency_stopped = is_stopped
            self._emergency_stop_publisher.publish(Bool(data=is_stopped))

    def _on_control_timer(self) -> None:
        self._last_tick_time = time.monotonic()
        self._arbiter.tick(get_steady_time(self))

    def _on_watchdog_timer(self) -> None:
        self._velocity_publisher.connect()
        # A command can arrive before the simulator's /clock is discovered. It stays pending, without motion,
        # for up to CLOCK_TIMEOUT.
        if fault := self._get_clock_fault(max(self._last_tick_time, self._last_command_time)):
            self._arbiter.abort(fault)

    def _get_clock_fault(self, last_update_time: float) -> str:
        is_stalled = time.monotonic() - last_update_time > CLOCK_TIMEOUT
        return (
            f"the ROS clock has stalled for {CLOCK_TIMEOUT:g} s; use_sim_time requires a publisher on /clock"
            if is_stalled
            else ""
        )

    def _get_health(self) -> tuple[bool, str]:
        inhibit_reason = self._arbiter.get_inhibit_reason(get_steady_time(self))
        fault = inhibit_reason or self._get_clock_fault(self._last_tick_time) or self._base.get_fault()
        return not fault, fault or ("moving" if self._arbiter.active_command else "ready")
