"""Tests of the hardware bridge and the base driver, run as separate processes."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped, Vector3
from nav_msgs.msg import Odometry
from nav_rl_ros.msg import MotionCommand, MotionResult
from nav_rl_ros.srv import CaptureView, ResetScene
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan
from std_msgs.msg import UInt32
from support import call_service, collect_messages, run_cli, wait_until
from tf2_msgs.msg import TFMessage

from nav_rl_ros.core.camera import Camera, CameraMount
from nav_rl_ros.core.motion import Action, Motion, Outcome
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.nodes.processes import get_namespace_args, make_unique_namespace, run_nav_rl_process
from nav_rl_ros.ros.images import message_to_image
from nav_rl_ros.ros.messages import command_to_message, message_to_pose, pose_to_message, stamp_to_seconds
from nav_rl_ros.ros.qos import LATCHED, RELIABLE
from nav_rl_ros.ros.runtime import spin_in_thread
from nav_rl_ros.ros.static_transforms import StaticTransformBuffer
from sim_bridge.hardware.base import open_base
from sim_bridge.hardware.publishers import ScanPublisher
from sim_bridge.hardware.real_time_factor import DRIVER_TIMEOUT, TIME_STEP, compute_step_duration
from sim_bridge.hardware.settings import HardwareSettings
from sim_bridge.settings import DEMO_SCENE

# Simulated time is accelerated, so a queue depth of 10 would drop messages when this process stalls.
DEEP_QUEUE_QOS = QoSProfile(depth=1000)
BOX_POSITION = (2.2, 1.35)
BOX_OPTION = "box:{},{},0,0.2,0.2,0.5".format(*BOX_POSITION)


@pytest.fixture(scope="module")
def bridge(ros_session):
    namespace = make_unique_namespace()
    ros_args = [*get_namespace_args(namespace), "-r", f"/clock:={namespace}/clock"]
    options = ["--speed", 5, "--cmd-vel-type", "stamped", "--camera-latency", 0.2, "--camera-rate", 5]
    options += ["--sensors", "laser_depth", "--camera-pitch-deg", 10, "--obstacle", BOX_OPTION]
    options += ["--width", 160, "--height", 120]
    with run_nav_rl_process("sim", "--hardware", *options, *ros_args):
        yield SimpleNamespace(namespace=namespace, ros_args=ros_args)


@pytest.fixture
def robot(bridge):
    """Create a node per test: destroying a subscription under a spinning executor can kill its thread."""
    node = Node("test", namespace=bridge.namespace)
    with spin_in_thread(node):
        odometry, ground_truth = (
            collect_messages(node, Odometry, "odom"),
            collect_messages(node, PoseStamped, "ground_truth"),
        )
        wait_until(lambda: odometry and ground_truth)
        yield SimpleNamespace(
            node=node, ros_args=bridge.ros_args, odometry=odometry, ground_truth=ground_truth
        )
    node.destroy_node()


def get_sim_time(robot):
    return stamp_to_seconds(robot.odometry[-1].header.stamp)


def is_stationary(robot):
    """Return whether the odometry has been constant for the last simulated second."""
    poses = [message.pose.pose for message in robot.odometry[-round(1 / TIME_STEP) :]]
    return len(poses) * TIME_STEP >= 1 and all(pose == poses[0] for pose in poses)


def test_bridge_publishes_hardware_sensor_topics(robot):
    node, message_types = robot.node, {"clock": Clock, "scan": LaserScan, "camera/camera_info": CameraInfo}
    message_types |= {"camera/image_raw": Image, "camera/image_raw/compressed": CompressedImage}
    received = {
        topic: collect_messages(node, message_type, topic, DEEP_QUEUE_QOS)
        for topic, message_type in message_types.items()
    }
    wait_until(lambda: all(len(messages) >= 8 for messages in received.values()))
    first, second = map(message_to_image, received["camera/image_raw"][:2])
    assert first.shape == (120, 160, 3)
    assert 0 < np.abs(first.astype(int) - second).mean() < 8, "frames must differ by noise only"
    assert np.abs(first.astype(int) - message_to_image(received["camera/image_raw/compressed"][0])).mean() < 8
    assert received["camera/camera_info"][0].k[4] == pytest.approx(60 / math.tan(math.radians(30)))
    periods = np.diff([stamp_to_seconds(info.header.stamp) for info in received["camera/camera_info"]])
    assert np.median(periods) == pytest.approx(0.2, abs=1e-3)
    assert len(received["scan"][0].ranges) == 360
    assert np.diff([stamp_to_seconds(message.clock) for message in received["clock"]]).min() > 0
    assert node.count_subscribers(node.resolve_topic_name("motion_command")) == 0


def test_bridge_publishes_delayed_scans_depth_and_camera_mount(robot):
    node, pose = robot.node, Pose(BOX_POSITION[0] + 1, BOX_POSITION[1], math.pi, math.radians(25))
    transforms = StaticTransformBuffer(RobotSettings())
    tf_messages = collect_messages(node, TFMessage, "tf_static", LATCHED)

    def get_camera_mount():
        transforms.add_transforms(tf_messages[-1].transforms)
        return transforms.resolve_camera_mount("camera_optical_frame").mount

    wait_until(lambda: tf_messages)
    assert get_camera_mount() == pytest.approx(CameraMount(z=1, pitch=math.radians(10)), abs=1e-6)
    # In the optical convention, the frame's z axis is the line of sight.
    rotation = tf_messages[-1].transforms[0].transform.rotation
    assert 2 * (rotation.x * rotation.z + rotation.w * rotation.y) == pytest.approx(
        math.cos(math.radians(10))
    )
    assert call_service(node, ResetScene, "reset_scene", use_pose=True, pose=pose_to_message(pose)).success
    wait_until(lambda: get_camera_mount().pitch == pytest.approx(pose.pitch))
    scans, depth_images, depth_infos = (
        collect_messages(node, LaserScan, "scan", DEEP_QUEUE_QOS),
        collect_messages(node, Image, "camera/depth/image_raw"),
        collect_messages(node, CameraInfo, "camera/depth/camera_info"),
    )
    wait_until(lambda: len(scans) > 10 and depth_images and depth_infos)
    assert scans[0].ranges[180] == pytest.approx(0.9, abs=0.05)
    periods = np.diff([stamp_to_seconds(scan.header.stamp) for scan in scans[2:]])
    assert np.median(periods) == pytest.approx(scans[0].scan_time, abs=TIME_STEP)
    assert depth_images[0].encoding == "16UC1"
    millimeters = np.frombuffer(depth_images[0].data, "<u2").reshape(120, 160)
    assert 0 < (millimeters == 0).mean() < 0.2
    # The row's ray meets the box's front face, 0.9 m ahead.
    expected_depth = 0.9 / (math.cos(pose.pitch) - 25.5 / depth_infos[0].k[4] * math.sin(pose.pitch))
    assert np.median(millimeters[85, 73:88]) == pytest.approx(1000 * expected_depth, abs=20)


def test_scan_is_stamped_one_sweep_before_its_publication(ros_session):
    node, base = Node("test", namespace=make_unique_namespace()), open_base("bathroom", Camera(), 0, "laser")
    publisher, scans = ScanPublisher(node), collect_messages(node, LaserScan, "scan")
    for _ in range(20):
        base.drive(0, 0, TIME_STEP)
    with spin_in_thread(node):
        wait_until(lambda: node.count_subscribers(node.resolve_topic_name("scan")))
        publisher.update(base, 20, 100 * 10**9)
        age = 100 - stamp_to_seconds(wait_until(lambda: scans)[0].header.stamp)
    node.destroy_node()
    assert base.scan_period <= age <= 2 * base.scan_period + TIME_STEP


def test_bridge_times_out_cmd_vel_and_counts_contacts(robot):
    contacts = collect_messages(robot.node, UInt32, "contacts", LATCHED)
    cmd_vel = robot.node.create_publisher(TwistStamped, "cmd_vel", RELIABLE)
    # Rotate in place, which cannot cause a contact regardless of this process's latency.
    rotation_command = TwistStamped(twist=Twist(angular=Vector3(z=0.5)))
    wait_until(lambda: cmd_vel.publish(rotation_command) or robot.odometry[-1].twist.twist.angular.z > 0)
    wait_until(lambda: is_stationary(robot))
    assert wait_until(lambda: contacts)[-1].data == 0
    forward_command = TwistStamped(twist=Twist(linear=Vector3(x=0.2)))
    wait_until(lambda: cmd_vel.publish(forward_command) or contacts[-1].data > 0)


def test_reset_zeroes_odometry_and_rejects_invalid_pose(robot):
    outside_pose = pose_to_message(Pose(500, 0))
    rejected_response = call_service(robot.node, ResetScene, "reset_scene", use_pose=True, pose=outside_pose)
    assert not rejected_response.success
    assert "not in free space" in rejected_response.message
    reset_response = call_service(robot.node, ResetScene, "reset_scene", seed=3)
    wait_until(lambda: robot.ground_truth[-1].pose == reset_response.pose.pose)
    wait_until(lambda: message_to_pose(robot.odometry[-1].pose.pose) == Pose())
    capture_response = call_service(robot.node, CaptureView, "capture_view", pose=reset_response.pose.pose)
    assert message_to_image(capture_response.image).std() > 1


def test_base_driver_moves_accurately_without_contact(robot):
    node, start_pose = robot.node, pose_to_message(open_base(DEMO_SCENE, HardwareSettings().camera, 0).pose)
    assert call_service(node, ResetScene, "reset_scene", use_pose=True, pose=start_pose).success
    results, contacts = (
        collect_messages(node, MotionResult, "motion_result"),
        collect_messages(node, UInt32, "contacts", LATCHED),
    )
    commands = node.create_publisher(MotionCommand, "motion_command", RELIABLE)
    reports = collect_messages(node, DiagnosticArray, "/diagnostics", DEEP_QUEUE_QOS)

    def is_ready():
        """The driver reports ready only after it has received odometry and a scan and found cmd_vel."""
        statuses = {(status.name, status.message) for report in reports for status in report.status}
        return (f"{node.get_namespace()}/base_driver", "ready") in statuses

    def execute_motion(motion):
        command_id, start = len(results), message_to_pose(robot.odometry[-1].pose.pose)
        commands.publish(command_to_message(command_id, MotionCommand().header.stamp, motion))
        wait_until(lambda: len(results) > command_id)
        wait_until(lambda: get_sim_time(robot) >= stamp_to_seconds(results[-1].header.stamp) + 0.2)
        return results[-1].outcome, message_to_pose(robot.odometry[-1].pose.pose).relative_to(
            start.after(motion)
        )

    with run_nav_rl_process("base-driver", *robot.ros_args, "-p", "use_sim_time:=true"):
        wait_until(lambda: commands.get_subscription_count() and node.count_publishers("motion_result"))
        wait_until(lambda: is_ready() and message_to_pose(robot.odometry[-1].pose.pose) == Pose())
        for motion in [(Action.MOVE_AHEAD, 0.3), (Action.MOVE_BACK, 0.25), (Action.ROTATE_RIGHT, 4.0)]:
            outcome, error = execute_motion(Motion(*motion))
            assert outcome == Outcome.DONE, results[-1].message
            assert math.hypot(error.x, error.y) < 0.02
            assert abs(error.yaw) < math.radians(1)
        while (outcome := execute_motion(Motion(Action.MOVE_AHEAD, 0.5))[0]) == Outcome.DONE:
            pass
    assert outcome == Outcome.BLOCKED
    assert contacts[-1].data == 0


def test_step_duration_accelerates_only_when_driver_keeps_up():
    assert compute_step_duration(10, False, 99, False) == TIME_STEP / 10
    assert compute_step_duration(10, True, 0, True) == TIME_STEP / 10
    assert compute_step_duration(10, True, 1, True) == DRIVER_TIMEOUT
    assert compute_step_duration(10, True, 2, True) == TIME_STEP
    assert compute_step_duration(10, True, 99, False) == TIME_STEP
    assert compute_step_duration(1, True, 1, True) == TIME_STEP


def test_sim_hardware_rejects_non_mesh_scene_with_single_line_error():
    result = run_cli("sim", "--hardware", "--scene", "thor:FloorPlan1")
    assert result.returncode == 1
    assert result.stderr == (
        "Error: a simulated robot requires a built-in room or a .glb file, got scene='thor:FloorPlan1'\n"
    )
