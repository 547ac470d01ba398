"""Tests of a `nav-rl survey` process against the hardware bridge and base driver, or a rosbag."""

import math
from contextlib import ExitStack
from dataclasses import astuple
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from base_harness import DiagnosticsMonitor
from fault_harness import limit_file_size, run_cli, run_with_fault
from geometry_msgs.msg import PoseStamped, Twist, Vector3
from nav_msgs.msg import Odometry
from nav_rl_ros.msg import MotionCommand
from process_harness import CliProcess
from rclpy.node import Node
from rclpy.serialization import serialize_message
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header, UInt32
from support import FIXTURES, collect_messages, wait_until

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import read_recording
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.navigation.survey import Survey, SurveySettings
from nav_rl_ros.nodes.processes import (
    get_namespace_args,
    get_sim_clock_args,
    make_unique_namespace,
    run_nav_rl_process,
)
from nav_rl_ros.ros.bags import map_from_bag
from nav_rl_ros.ros.images import camera_to_message, image_to_compressed_message
from nav_rl_ros.ros.messages import message_to_pose, pose_to_message, seconds_to_stamp, stamp_to_seconds
from nav_rl_ros.ros.qos import LATCHED, RELIABLE
from nav_rl_ros.ros.runtime import spin_in_thread
from sim_bridge.hardware.base import open_base

SCENE, CAMERA = "bathroom", Camera(64, 48, 90, 1.0)


@pytest.fixture(scope="module")
def robot(ros_session):
    namespace = make_unique_namespace()
    ros_args = [*get_namespace_args(namespace), *get_sim_clock_args(namespace)]
    options = ["--scene", SCENE, "--speed", 10, "--width", 64, "--height", 48, "--vertical-fov-deg", 90]
    node = Node("test", namespace=namespace)
    with (
        run_nav_rl_process("sim", "--hardware", "--sensors=ideal", *options, *ros_args),
        run_nav_rl_process("base-driver", *ros_args),
        spin_in_thread(node),
    ):
        ground_truth = collect_messages(node, PoseStamped, "ground_truth")
        contacts = collect_messages(node, UInt32, "contacts", LATCHED)
        wait_until(lambda: ground_truth and contacts)
        (diagnostics := DiagnosticsMonitor(node)).wait_for_driver()
        yield SimpleNamespace(
            node=node,
            ros_args=ros_args,
            contacts=contacts,
            commands=collect_messages(node, MotionCommand, "motion_command"),
            diagnostics=diagnostics,
            get_pose=lambda: message_to_pose(ground_truth[-1].pose),
            get_time=lambda: stamp_to_seconds(ground_truth[-1].header.stamp),
        )
    node.destroy_node()


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "room.h5"


@pytest.fixture
def start_survey(robot, output_path):
    robot.commands.clear()
    robot.diagnostics.clear()
    with ExitStack() as stack:
        yield lambda *options: stack.enter_context(
            CliProcess("survey", "--out", output_path, *options, *robot.ros_args)
        )


def get_reported_frame_count(robot):
    return int(robot.diagnostics.get_message("surveyor").partition(" ")[0] or 0)


def wait_for_duration(robot, duration):
    end_time = robot.get_time() + duration
    wait_until(lambda: robot.get_time() >= end_time)


def compute_scan_error(recording, origin):
    """Return the maximum over scans of the 90th-percentile distance to a ground-truth obstacle, in meters."""
    occupancy_grid = open_base(SCENE, CAMERA, 0).occupancy_grid
    world_points = [
        origin.compose(pose).transform(scan.points())
        for pose, scan in zip(recording.poses, recording.scans, strict=True)
    ]
    return max(np.percentile(occupancy_grid.get_clearance(points), 90) for points in world_points)


def test_autonomous_survey_respects_radius_and_time_limits(robot, start_survey, output_path):
    start_pose = robot.get_pose()
    process = start_survey("--max-radius", 0.45, "--spacing", 0.4, "--max-minutes", 0.7)
    assert process.wait_for_exit() == 0, process.output
    recording = read_recording(output_path)
    assert "--max-minutes sets it.\n" in process.output
    assert f"\nWrote {len(recording.frames)} frames" in process.output
    assert astuple(recording.camera) == pytest.approx(astuple(CAMERA))
    assert 0.3 < max(pose.distance_to(Pose()) for pose in recording.poses) < 0.5
    assert compute_scan_error(recording, start_pose) < 0.05
    assert robot.contacts[-1].data == 0
    assert output_path.with_suffix(".png").is_file()


def test_survey_sigint_stops_robot_and_saves_frames_with_slam_poses(robot, start_survey, output_path):
    process = start_survey("--pose-topic", "ground_truth")
    wait_until(lambda: len({command.id for command in robot.commands}) > 3)
    assert process.interrupt_and_wait() == 130
    wait_for_duration(robot, 0.5)
    stop_pose = robot.get_pose()
    wait_for_duration(robot, 1)
    assert robot.get_pose() == stop_pose
    recording = read_recording(output_path)
    assert len(recording.frames) >= 3
    assert compute_scan_error(recording, Pose()) < 0.05


def test_manual_survey_records_during_teleoperation(robot, start_survey, output_path):
    start_pose, process = robot.get_pose(), start_survey("--manual")
    wait_until(output_path.exists)
    teleop_publisher = robot.node.create_publisher(Twist, "cmd_vel", RELIABLE)

    def rotate_and_check_frames():
        teleop_publisher.publish(Twist(angular=Vector3(z=0.8)))
        return get_reported_frame_count(robot) >= 6

    wait_until(rotate_and_check_frames)
    teleop_publisher.publish(Twist())
    assert process.interrupt_and_wait() == 0
    recording = read_recording(output_path)
    assert len(recording.frames) >= 6
    assert compute_scan_error(recording, start_pose) < 0.05
    assert not robot.commands


def test_train_survey_preserves_recording_after_sigkill_and_sigint(robot, tmp_path):
    """The map building after the recording is covered by test/cli/test_train_surveyed.py."""
    (robot_yaml := tmp_path / "robot.yaml").write_text("radius: 0.75")  # Few viewpoints are reachable.
    train_arguments = ("train", "--survey", f"--out={tmp_path}", f"--robot={robot_yaml}")
    recording_path = tmp_path / "survey.h5"
    with CliProcess(*train_arguments, *robot.ros_args) as killed_process:
        killed_process.wait_until(recording_path.exists)
        killed_process.kill()
    with CliProcess(*train_arguments, *robot.ros_args) as rejected_run:
        assert rejected_run.wait_for_exit() == 1
        assert "pass --overwrite" in rejected_run.output
    assert len(read_recording(recording_path).frames)
    with CliProcess(*train_arguments, "--overwrite", *robot.ros_args) as complete_run:
        frame_count = int(complete_run.wait_for_output(r"Wrote (\d+) frames[\s\S]*map:")[1])
        assert complete_run.interrupt_and_wait() == 130
    recording = read_recording(recording_path)
    assert len(recording.frames) == frame_count >= 8
    assert max(pose.angle_to(Pose()) for pose in recording.poses) > 2.5


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    """Rosbag of a namespaced robot in continuous circular motion, with delayed camera frames."""
    path, base = tmp_path_factory.mktemp("bag") / "drive", open_base(SCENE, CAMERA, 1)
    start_pose, messages = base.pose, []
    for step in range(250):
        timestamp = 1000 + step * 0.05
        header = Header(stamp=seconds_to_stamp(timestamp), frame_id="base_link")
        odometry = Odometry(header=header)
        odometry.pose.pose = pose_to_message(base.odometry)
        messages.append((timestamp, "odom", odometry))
        if step % 2 == 0:
            ranges = base.get_scan().ranges.tolist()
            scan_fields = {"angle_min": -math.pi, "angle_increment": math.tau / len(ranges), "ranges": ranges}
            messages.append((timestamp, "scan", LaserScan(header=header, **scan_fields)))
        if step % 3 == 0:
            frame = image_to_compressed_message(base.capture_deferred()(), header)
            messages.append((timestamp + 0.2, "camera/image_raw/compressed", frame))
            messages.append((timestamp, "camera/camera_info", camera_to_message(CAMERA, header)))
        if step % 20 == 0:
            messages.append(
                (timestamp + 0.3, "pose", PoseStamped(header=header, pose=pose_to_message(base.pose)))
            )
        base.drive(0.1, 0.6, 0.05)
    with Writer(path, version=8) as writer:
        connections, typestore = {}, get_typestore(Stores.ROS2_JAZZY)
        for timestamp, topic, message in sorted(messages, key=lambda entry: entry[0]):
            if topic not in connections:
                message_type = f"{type(message).__module__.partition('.')[0]}/msg/{type(message).__name__}"
                connections[topic] = writer.add_connection(
                    f"/rover/{topic}", message_type, typestore=typestore
                )
            writer.write(connections[topic], round(timestamp * 1e9), serialize_message(message))
    return SimpleNamespace(path=path, start_pose=start_pose)


def test_survey_converts_rosbag_to_recording(bag, output_path, tmp_path):
    (robot_yaml := tmp_path / "robot.yaml").write_text("namespace: rover")
    result = run_with_fault(
        None, run_cli, "survey", "--bag", bag.path, "--robot", robot_yaml, "--out", output_path
    )
    assert result.exit_code == 0, result.stderr
    recording = read_recording(output_path)
    assert compute_scan_error(recording, bag.start_pose) < 0.05
    assert len(recording.frames) > 8
    base = open_base(SCENE, CAMERA, 2)
    for frame, pose in zip(recording.frames, recording.poses, strict=True):
        assert (
            np.corrcoef(frame.ravel(), base.capture_image(bag.start_pose.compose(pose)).ravel())[0, 1] > 0.8
        )


def test_map_from_bag_uses_slam_poses_and_respects_time_limit(bag):
    survey = Survey(RobotSettings(namespace="rover"), SurveySettings(pose_topic="pose", max_minutes=0.1))
    assert not map_from_bag(bag.path, survey)
    assert 3 < survey.frame_count < 9
    assert compute_scan_error(survey.build_recording(), Pose()) < 0.05


def test_map_from_bag_reports_invalid_input(bag, tmp_path):
    (invalid_bag := tmp_path / "invalid.bag").write_text("not a bag")
    for path, overrides, expected_text in [
        (tmp_path / "missing", {}, "does not exist"),
        (invalid_bag, {}, "can't read the bag"),
        (bag.path, {}, "set image_topic.*/rover/camera/image_raw/compressed"),
        (bag.path, {"namespace": "rover", "base_frame": "chassis"}, "set scan_mount"),
    ]:
        with pytest.raises(SceneError, match=expected_text):
            map_from_bag(path, Survey(RobotSettings(**overrides), SurveySettings()))


def test_existing_recording_survives_rejected_overwrite_and_full_disk(bag, output_path, tmp_path):
    (robot_yaml := tmp_path / "robot.yaml").write_text("namespace: rover")
    output_path.write_bytes(original_bytes := (FIXTURES / "v1/survey.h5").read_bytes())
    arguments = ("survey", "--bag", bag.path, "--robot", robot_yaml, "--out", output_path)
    rejected_run = run_with_fault(None, run_cli, *arguments)
    assert rejected_run.exit_code == 1 and rejected_run.stderr.strip().endswith("pass --overwrite")
    disk_full_run = run_with_fault(partial(limit_file_size, 10_000), run_cli, *arguments, "--overwrite")
    assert disk_full_run.exit_code == 1 and "Traceback" not in disk_full_run.stderr, disk_full_run.stderr
    assert f"Error: can't write {output_path}" in disk_full_run.stderr
    assert output_path.read_bytes() == original_bytes
