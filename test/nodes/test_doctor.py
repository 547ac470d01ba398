"""Tests of a `nav-rl doctor` process against mock robots published by the test process."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan
from std_msgs.msg import Header
from support import collect_messages, run_cli, wait_until
from transform_harness import publish_camera_transform

from nav_rl_ros.cli.robot import load_robot_settings
from nav_rl_ros.core.camera import Camera, CameraMount
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.nodes.robot_graph import RobotGraph
from nav_rl_ros.ros.images import camera_to_message, image_to_compressed_message, image_to_message
from nav_rl_ros.ros.messages import seconds_to_stamp
from nav_rl_ros.ros.qos import LATCHED, SENSOR

RNG = np.random.default_rng(0)


def make_noise_image():
    return RNG.integers(0, 256, (48, 64, 3), dtype=np.uint8)


def start_publisher(node, message_type, topic, make_message, rate=20, frame_id="base_link", stamp_lag=0.0):
    publisher = node.create_publisher(message_type, topic, SENSOR)
    node.create_timer(
        1 / rate,
        lambda: publisher.publish(
            make_message(Header(stamp=seconds_to_stamp(time.time() - stamp_lag), frame_id=frame_id))
        ),
    )


def make_scan(header):
    return LaserScan(header=header, angle_increment=math.tau / 90, range_max=8.0, ranges=[2.0] * 90)


def make_depth_image(header):
    return Image(header=header, width=2, height=1, step=4, encoding="16UC1", data=bytes(4))


def make_odometry(header):
    return Odometry(header=header)


def filter_output(result, level):
    return "\n".join(line for line in result.stdout.splitlines() if line.startswith(level))


def test_doctor_drafts_valid_settings_for_custom_topic_names(node, namespace, tmp_path):
    start_publisher(node, Image, "oak/depth/image", make_depth_image)
    start_publisher(
        node,
        CompressedImage,
        "oak/rgb/image/compressed",
        lambda header: image_to_compressed_message(make_noise_image(), header),
        stamp_lag=0.9,
    )
    start_publisher(
        node, CameraInfo, "oak/rgb/camera_info", lambda header: camera_to_message(Camera(64, 48, 55), header)
    )
    start_publisher(node, Odometry, "wheels/odometry", make_odometry)
    start_publisher(node, LaserScan, "lidar", make_scan)
    velocities = collect_messages(node, TwistStamped, "wheels/cmd_vel")
    output_path = tmp_path / "robot.yaml"
    result = run_cli("doctor", "--namespace", namespace, "--wait", 60, "--out", output_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(
        text in filter_output(result, "ok")
        for text in ("TwistStamped", "55 degrees", "best-effort", "90 rays")
    )
    draft = load_robot_settings(str(output_path))
    assert draft.settle_time > 0.9
    assert not draft.has_camera_height  # It would override tf_static.
    assert "height 1.00 m (default)" in filter_output(result, "note")
    assert draft == RobotSettings(
        namespace=namespace.strip("/"),
        image_topic="oak/rgb/image",
        camera_info_topic="oak/rgb/camera_info",
        transport="compressed",
        odom_topic="wheels/odometry",
        scan_topic="lidar",
        cmd_vel_topic="wheels/cmd_vel",
        settle_time=draft.settle_time,
    )
    with ThreadPoolExecutor() as pool:
        second_run = pool.submit(run_cli, "doctor", "--robot", output_path, "--wait", 60)
        while not second_run.done():
            assert node.count_publishers("wheels/cmd_vel") == 0
            time.sleep(0.05)
    assert (
        second_run.result().returncode == 0
        and not filter_output(second_run.result(), "set")
        and not velocities
    )
    assert "already exists" in run_cli("doctor", "--out", output_path).stderr


def test_doctor_reports_camera_mount_and_its_sources(node, namespace, tmp_path):
    publish_camera_transform(node, CameraMount(x=0.1, z=0.4, pitch=math.radians(15)))
    start_publisher(
        node,
        Image,
        "camera/image_raw",
        lambda header: image_to_message(make_noise_image(), header),
        frame_id="camera_optical",
    )
    start_publisher(node, Odometry, "odom", make_odometry)
    collect_messages(node, Twist, "cmd_vel")
    robot_path, draft_path = tmp_path / "robot.yaml", tmp_path / "draft.yaml"
    robot_path.write_text("camera_height: 1.0\nhas_scan: false")
    result = run_cli(
        "doctor", "--namespace", namespace, "--wait", 60, "--robot", robot_path, "--out", draft_path
    )
    expected_text = "height 1.00 m (robot YAML), downward pitch 15.0 degrees (tf_static), x=0.10 m"
    assert expected_text in filter_output(result, "ok"), result.stdout + result.stderr
    assert "camera_height=1 overrides 0.40 from tf_static" in filter_output(result, "note")
    assert load_robot_settings(str(draft_path)).has_camera_height


def test_doctor_reports_each_fault(node, namespace):
    start_publisher(node, Image, "camera/image_raw", make_depth_image)
    start_publisher(node, Odometry, "odom", make_odometry, stamp_lag=30)
    start_publisher(node, LaserScan, "scan", make_scan, rate=2, frame_id="laser")
    collect_messages(node, Twist, "cmd_vel", LATCHED)
    result = run_cli("doctor", "--wait", 60, "--ros-args", "-r", f"__ns:={namespace}")
    assert result.returncode == 1 and "not ready" in result.stderr
    for expected_text in ("depth image", "s behind this computer", "raise it to 4", "scan_mount", "QoS"):
        assert expected_text in filter_output(result, "fix"), result.stdout


def test_doctor_reports_missing_topics_and_never_disables_has_scan(node, namespace, tmp_path):
    start_publisher(
        node, Image, "camera/image_raw", lambda header: image_to_message(make_noise_image() * 0, header)
    )
    node.create_publisher(Odometry, "odom", SENSOR)
    result = run_cli("doctor", "--namespace", namespace, "--wait", 3, "--out", tmp_path / "robot.yaml")
    assert result.returncode == 1
    for expected_text in ("blank", "no messages on", "set has_scan to false", "no base subscribes"):
        assert expected_text in filter_output(result, "fix"), result.stdout
    assert load_robot_settings(str(tmp_path / "robot.yaml")).has_scan


def test_robot_graph_finds_single_robot_and_never_mixes_robots(node, namespace):
    def add_robot_and_get_graph(name):
        for message_type, topic in (Image, "camera/image_raw"), (Odometry, "odom"):
            node.create_publisher(message_type, f"{name}/{topic}", SENSOR)
        collect_messages(node, Twist, f"{name}/cmd_vel")
        settings = RobotSettings(namespace=f"{namespace}/{name}", has_scan=False)
        graph = wait_until(lambda: (graph := RobotGraph(node)).has_required_topics(settings) and graph)
        for topics in graph.candidate_topics.values():  # Other tests' topics may still be in the graph.
            topics -= {topic for topic in topics if not topic.startswith(namespace)}
        return graph

    assert add_robot_and_get_graph("one").infer_settings(RobotSettings()) == RobotSettings(
        namespace=f"{namespace[1:]}/one"
    )
    with pytest.raises(NavError, match=r"multiple robots: .*/one, .*/two; select"):
        add_robot_and_get_graph("two").infer_settings(RobotSettings())
    parent_settings = RobotSettings(namespace=namespace)
    assert add_robot_and_get_graph("three").infer_settings(parent_settings) == parent_settings


def test_doctor_reports_simulated_robot_ready(start_process, namespace):
    start_process("sim", "--hardware", "true", "--scene", "bathroom", "--width", 160, "--height", 120)
    result = run_cli("doctor", "--namespace", namespace, "--wait", 90)
    assert result.returncode == 0 and "The robot is ready" in result.stdout, result.stdout + result.stderr
