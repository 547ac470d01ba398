"""The hardware bridge: cmd_vel is its only command input, and its sensors publish at fixed rates."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from nav_rl_ros.srv import CaptureView, ResetScene
from rclpy.clock import Clock, ClockType
from rosgraph_msgs.msg import Clock as ClockMessage
from std_msgs.msg import Header, UInt32

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.ros.messages import message_to_pose, pose_to_message
from nav_rl_ros.ros.qos import LATCHED, RELIABLE, SENSOR
from nav_rl_ros.ros.runtime import SettingsNode, declare_settings, publish_diagnostics
from nav_rl_ros.ros.velocity import VELOCITY_TYPES, message_to_velocity
from sim_bridge.hardware.base import SimulatedBase, find_max_clearance_pose, open_base
from sim_bridge.hardware.obstacles import parse_obstacle
from sim_bridge.hardware.publishers import CameraPublisher, ScanPublisher
from sim_bridge.hardware.real_time_factor import TIME_STEP, compute_step_duration
from sim_bridge.hardware.settings import HardwareSettings
from sim_bridge.messages import (
    BASE_FRAME,
    MAP_FRAME,
    ODOM_FRAME,
    handle_capture_view,
    make_header,
)

COMMAND_TIMEOUT_STEPS = 10
START_CLEARANCE = 0.25  # meters
MIN_PITCH = 1e-6  # radians; a smaller one is the rounding error of a level quaternion


class HardwareBridge(SettingsNode):
    def __init__(self, overrides: Mapping[str, Any]) -> None:
        super().__init__("sim_bridge")
        self._settings = settings = declare_settings(self, HardwareSettings, overrides)
        start_pose = Pose(*settings.start[:2], math.radians(settings.start[2])) if settings.start else None
        self._scene = settings.scene
        self._base = self._open_base(
            settings.scene, settings.seed, lambda grid: start_pose or find_max_clearance_pose(grid)
        )
        self._epoch_ns, self._step_count = time.time_ns(), 0
        self._velocity, self._last_command_step = (0.0, 0.0), -COMMAND_TIMEOUT_STEPS - 1

        self._clock_publisher = self.create_publisher(ClockMessage, "/clock", RELIABLE)
        self._odometry_publisher = self.create_publisher(Odometry, "odom", RELIABLE)
        self._scan_publisher = ScanPublisher(self) if self._base.has_scan else None
        self._camera_publisher = CameraPublisher(self, settings, self._base.has_depth)
        self._camera_publisher.reset(self._base.camera_mount, self._now_ns)
        self._ground_truth_publisher = self.create_publisher(PoseStamped, "ground_truth", RELIABLE)
        self._contacts_publisher = self.create_publisher(UInt32, "contacts", LATCHED)
        self._published_contact_count = -1
        message_type = VELOCITY_TYPES[settings.cmd_vel_type]
        self._cmd_vel_topic = self.create_subscription(
            message_type, "cmd_vel", self._on_cmd_vel, SENSOR
        ).topic_name
        self.create_service(ResetScene, "reset_scene", self._on_reset)
        self.create_service(CaptureView, "capture_view", self._on_capture)

        self._last_step_time = self._next_step_time = time.monotonic()
        self._timer = self.create_timer(
            TIME_STEP, self._run_step, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )
        publish_diagnostics(self, lambda: (True, f"simulating a robot in {self._scene}"))

    def _open_base(
        self, scene: str, seed: int, select_pose: Callable[[OccupancyGrid], Pose]
    ) -> SimulatedBase:
        """A non-zero pitch in the selected pose overrides `camera_pitch_deg`."""
        settings = self._settings
        base = open_base(scene, settings.camera, seed, settings.sensors)
        # The obstacles' coordinates refer to the initial scene.
        for text in settings.obstacle if scene == settings.scene else ():
            base.world.add_obstacle(parse_obstacle(text))
        pose = select_pose(base.world.make_occupancy_grid(include_people=True))
        pitch = pose.pitch if abs(pose.pitch) > MIN_PITCH else math.radians(settings.camera_pitch_deg)
        base.set_pose(pose, pitch, settings.lighting)
        return base

    @property
    def _now_ns(self) -> int:
        return self._epoch_ns + self._step_count * round(TIME_STEP * 1e9)

    def _on_cmd_vel(self, message: Twist | TwistStamped) -> None:
        velocity = message_to_velocity(message)
        self._velocity = velocity if all(map(math.isfinite, velocity)) else (0.0, 0.0)
        self._last_command_step = self._step_count
        self._schedule_next_step()

    def _schedule_next_step(self) -> None:
        has_driver, steps_since_command = (
            self.count_publishers(self._cmd_vel_topic) > 0,
            self._step_count - self._last_command_step,
        )
        duration = compute_step_duration(
            self._settings.speed, has_driver, steps_since_command, any(self._velocity)
        )
        self._next_step_time = self._last_step_time + duration
        self._timer.timer_period_ns = max(int((self._next_step_time - time.monotonic()) * 1e9), 1)
        self._timer.reset()

    def _run_step(self) -> None:
        # Catch up on short delays only: a burst of steps after a long one would outrun the base driver.
        self._last_step_time = max(
            self._next_step_time, time.monotonic() - TIME_STEP / max(self._settings.speed, 1)
        )
        if self._step_count - self._last_command_step >= COMMAND_TIMEOUT_STEPS:
            self._velocity = (0.0, 0.0)
        self._base.drive(*self._velocity, TIME_STEP)
        self._step_count += 1
        self._publish_base_state()
        # Publish the clock after the sensors, so that their messages are queued when the base driver's
        # timer fires, and before rendering, which is slow.
        self._clock_publisher.publish(ClockMessage(clock=self._make_header(BASE_FRAME).stamp))
        self._camera_publisher.update(self._base, self._step_count, self._now_ns)
        self._schedule_next_step()

    def _make_header(self, frame_id: str) -> Header:
        return make_header(self._now_ns, frame_id)

    def _make_ground_truth_message(self) -> PoseStamped:
        return PoseStamped(header=self._make_header(MAP_FRAME), pose=pose_to_message(self._base.pose))

    def _publish_base_state(self) -> None:
        base = self._base
        odometry = Odometry(header=self._make_header(ODOM_FRAME), child_frame_id=BASE_FRAME)
        odometry.pose.pose = pose_to_message(base.odometry)
        odometry.twist.twist.linear.x, odometry.twist.twist.angular.z = (
            base.linear_velocity,
            base.angular_velocity,
        )
        self._odometry_publisher.publish(odometry)
        if self._scan_publisher:
            self._scan_publisher.update(base, self._step_count, self._now_ns)
        if self._ground_truth_publisher.get_subscription_count():
            self._ground_truth_publisher.publish(self._make_ground_truth_message())
        if base.contact_count != self._published_contact_count:
            self._published_contact_count = base.contact_count
            self._contacts_publisher.publish(UInt32(data=base.contact_count))

    def _on_reset(self, request: ResetScene.Request, response: ResetScene.Response) -> ResetScene.Response:
        scene = request.scene or self._scene
        try:
            base = self._open_base(
                scene,
                request.seed,
                lambda grid: (
                    message_to_pose(request.pose)
                    if request.use_pose
                    else _sample_start_pose(grid, request.seed)
                ),
            )
        except NavError as error:
            response.message = str(error)
            return response
        self._scene, self._base, self._velocity = scene, base, (0.0, 0.0)
        self._camera_publisher.reset(base.camera_mount, self._now_ns)
        response.success, response.pose = True, self._make_ground_truth_message()
        return response

    def _on_capture(self, request: CaptureView.Request, _: object) -> CaptureView.Response:
        return handle_capture_view(self._base.capture_image, request)


def _sample_start_pose(grid: OccupancyGrid, seed: int) -> Pose:
    rng = np.random.default_rng(seed)
    x, y = rng.choice(grid.get_cell_centers(grid.clearances >= min(START_CLEARANCE, grid.clearances.max())))
    return Pose(x, y, rng.uniform(-math.pi, math.pi))
