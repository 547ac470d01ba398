"""The lock-step bridge: each motion result and each reset publishes one frame and one ground-truth pose."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from nav_rl_ros.msg import MotionCommand, MotionResult
from nav_rl_ros.srv import CaptureView, ResetScene
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from nav_rl_ros.control.commands import ResultCache
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.motion import Action, Outcome, Result
from nav_rl_ros.ros import cdr
from nav_rl_ros.ros.heartbeat import (
    HeartbeatPublisher,
    SimulatorHeartbeat,
    generate_bridge_name,
    get_simulator_prefixes,
)
from nav_rl_ros.ros.images import camera_to_message, image_to_compressed_message
from nav_rl_ros.ros.messages import message_to_pose, pose_to_message
from nav_rl_ros.ros.qos import RELIABLE
from nav_rl_ros.ros.rclpy_internals import get_raw_publish_function, get_subscription_count_function
from nav_rl_ros.ros.runtime import (
    SettingsNode,
    create_wall_timer,
    declare_settings,
    get_ros_time,
    publish_diagnostics,
)
from nav_rl_ros.ros.scheduling import PublishQueue
from sim_bridge.backends import open_scene
from sim_bridge.messages import (
    BASE_FRAME,
    CAMERA_FRAME,
    MAP_FRAME,
    ODOM_FRAME,
    handle_capture_view,
    make_header,
)
from sim_bridge.settings import BridgeSettings

IDLE_FRAME_PERIOD = 0.2  # seconds
MIN_STAMP_INTERVAL_NS = 1000  # nanoseconds, so that stamps still differ as float seconds
MAX_MOTION_DISTANCE = 100.0  # meters per motion command


class SimulatorTopics:
    """One simulator's topics and services, under `prefix`."""

    def __init__(
        self, node: Node, prefix: str, settings: BridgeSettings, publish_queue: PublishQueue
    ) -> None:
        self._node, self._settings, self._publish_queue = node, settings, publish_queue
        self.scene, self.fault = settings.scene, ""
        self.simulator = open_scene(self.scene, settings.camera, settings)
        self._frame = self.simulator.render()
        self._odometry_origin = self.simulator.pose
        self._result_cache = ResultCache[bytes]()
        self._last_stamp_ns, self._last_publish_time = 0, 0.0
        self._raw_publisher = node.create_publisher(Image, f"{prefix}camera/image_raw", RELIABLE)
        self._jpeg_publisher = node.create_publisher(
            CompressedImage, f"{prefix}camera/image_raw/compressed", RELIABLE
        )
        self._camera_info_publisher = node.create_publisher(
            CameraInfo, f"{prefix}camera/camera_info", RELIABLE
        )
        self._odometry_publisher = node.create_publisher(Odometry, f"{prefix}odom", RELIABLE)
        self._publish_ground_truth = get_raw_publish_function(
            node.create_publisher(PoseStamped, f"{prefix}ground_truth", RELIABLE)
        )
        self._publish_result = get_raw_publish_function(
            node.create_publisher(MotionResult, f"{prefix}motion_result", RELIABLE)
        )
        self._publish_serialized_image = get_raw_publish_function(self._raw_publisher)
        optional_publishers = (
            self._camera_info_publisher,
            self._odometry_publisher,
            self._raw_publisher,
            self._jpeg_publisher,
        )
        self._subscription_counters = [
            get_subscription_count_function(publisher) for publisher in optional_publishers
        ]
        node.create_subscription(
            MotionCommand, f"{prefix}motion_command", self._on_command, RELIABLE, raw=True
        )
        node.create_service(ResetScene, f"{prefix}reset_scene", self._on_reset)
        node.create_service(CaptureView, f"{prefix}capture_view", self._on_capture)

    def republish_frame_if_idle(self) -> None:
        if not self.fault and time.monotonic() - self._last_publish_time >= IDLE_FRAME_PERIOD / 2:
            self._publish_state()

    def _on_command(self, serialized_command: bytes) -> None:
        command = cdr.deserialize_command(serialized_command)
        serialized_result = self._result_cache.get(command)
        if serialized_result is None:
            rejection_reason = command.get_rejection_reason(get_ros_time(self._node), MAX_MOTION_DISTANCE)
            try:
                if rejection_reason or command.action == Action.STOP:
                    result = Result(Outcome.REJECTED if rejection_reason else Outcome.DONE, rejection_reason)
                else:
                    result = self.simulator.move(command.motion)
                self._frame, self.fault = self.simulator.render(), ""
            except NavError as error:
                self.fault = str(error)
                self._node.get_logger().error(self.fault)
                result = Result(Outcome.ABORTED, self.fault)
            serialized_result = cdr.serialize_result(command.id, self._publish_state(), result)
            self._result_cache.put(command, serialized_result)
        self._publish_queue.put(self._publish_result, serialized_result)

    def _on_reset(self, request: ResetScene.Request, response: ResetScene.Response) -> ResetScene.Response:
        scene, simulator = request.scene or self.scene, self.simulator
        try:
            if scene != self.scene:
                simulator = open_scene(scene, self._settings.camera, self._settings)
            pose = (
                message_to_pose(request.pose)
                if request.use_pose
                else simulator.lattice.sample_pose(request.seed)
            )
            simulator.set_pose(pose)
            self._frame, self.fault = simulator.render(), ""
        except NavError as error:
            if simulator is not self.simulator:
                simulator.close()
            response.message = str(error)
            return response
        if simulator is not self.simulator:
            self.simulator.close()
        self.scene, self.simulator, self._odometry_origin = scene, simulator, simulator.pose
        response.success, response.pose.header = True, make_header(self._publish_state(), MAP_FRAME)
        response.pose.pose = pose_to_message(simulator.pose)
        return response

    def _on_capture(self, request: CaptureView.Request, _: object) -> CaptureView.Response:
        return handle_capture_view(self.simulator.render, request)

    def _publish_state(self) -> int:
        """Publish the ground truth and subscribed sensor topics, and return their stamp in nanoseconds."""
        self._last_publish_time = time.monotonic()
        now_ns = self._node.get_clock().now().nanoseconds
        stamp_ns = self._last_stamp_ns = max(now_ns, self._last_stamp_ns + MIN_STAMP_INTERVAL_NS)
        info_count, odometry_count, raw_count, jpeg_count = [
            get_count() for get_count in self._subscription_counters
        ]
        if info_count:
            self._camera_info_publisher.publish(
                camera_to_message(self.simulator.camera, make_header(stamp_ns, CAMERA_FRAME))
            )
        if odometry_count:
            odometry = Odometry(header=make_header(stamp_ns, ODOM_FRAME), child_frame_id=BASE_FRAME)
            odometry_pose = self.simulator.pose.relative_to(self._odometry_origin)
            odometry.pose.pose = pose_to_message(odometry_pose._replace(pitch=0.0))
            self._odometry_publisher.publish(odometry)
        self._publish_queue.put(
            self._publish_ground_truth, cdr.serialize_pose(stamp_ns, MAP_FRAME, self.simulator.pose)
        )
        if raw_count:
            self._publish_queue.put(self._publish_raw_image, stamp_ns, self._frame)
        if jpeg_count:
            self._publish_queue.put(
                self._jpeg_publisher.publish,
                image_to_compressed_message(self._frame, make_header(stamp_ns, CAMERA_FRAME)),
            )
        return stamp_ns

    def _publish_raw_image(self, stamp_ns: int, frame: np.ndarray) -> None:
        self._publish_serialized_image(cdr.serialize_image(stamp_ns, CAMERA_FRAME, frame))


class BridgeNode(SettingsNode):
    def __init__(self, overrides: Mapping[str, Any]) -> None:
        super().__init__("sim_bridge")
        settings = declare_settings(self, BridgeSettings, overrides)
        heartbeat = SimulatorHeartbeat(
            name=generate_bridge_name(), simulators=settings.simulators, camera=settings.camera
        )
        prefixes = heartbeat.prefixes if settings.join else get_simulator_prefixes("", settings.simulators)
        publish_queue = PublishQueue(self)
        self._simulator_topics = [
            SimulatorTopics(self, prefix, settings, publish_queue) for prefix in prefixes
        ]
        self._heartbeat_publisher = HeartbeatPublisher(self, heartbeat) if settings.join else None
        if settings.join:
            self.get_logger().info(f"advertising {heartbeat.simulators} simulators as {heartbeat.name}")
        create_wall_timer(self, IDLE_FRAME_PERIOD, self._republish_idle_frames)
        publish_diagnostics(self, self._get_health)

    def _republish_idle_frames(self) -> None:
        for topics in self._simulator_topics:
            topics.republish_frame_if_idle()

    def _get_health(self) -> tuple[bool, str]:
        faults = [topics.fault for topics in self._simulator_topics if topics.fault]
        return not faults, faults[0] if faults else f"simulating {self._simulator_topics[0].scene}"

    def destroy_node(self) -> None:
        if self._heartbeat_publisher:
            self._heartbeat_publisher.close()
        for topics in self._simulator_topics:
            topics.simulator.close()
        super().destroy_node()
