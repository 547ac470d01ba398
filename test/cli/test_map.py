"""Tests of `nav-rl map build` and `nav-rl locate`."""

import json
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
from click.testing import CliRunner
from nav_msgs.msg import Odometry
from rclpy.serialization import serialize_message
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from std_msgs.msg import Header
from support import FIXTURES
from transform_harness import OPTICAL_ROTATION, make_transform

from nav_rl_ros.cli.main import nav_rl
from nav_rl_ros.core.camera import CameraMount
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import read_recording
from nav_rl_ros.ros.images import camera_to_message, image_to_message
from nav_rl_ros.ros.messages import pose_to_message, seconds_to_stamp
from nav_rl_ros.storage.map_file import read_map

SURVEY_PATH, SURVEYED_MODEL = FIXTURES / "v1/survey.h5", FIXTURES / "v1/surveyed_model"
QUERY_INDEX = 4


def invoke_cli(*arguments):
    return CliRunner().invoke(nav_rl, list(map(str, arguments)))


@pytest.fixture(scope="module")
def survey():
    return read_recording(SURVEY_PATH)


@pytest.fixture
def photo_path(survey, tmp_path):
    PIL.Image.fromarray(survey.frames[QUERY_INDEX]).save(path := tmp_path / "photo.jpg", quality=95)
    return path


def assert_located(json_text, survey):
    fields = json.loads(json_text)
    assert fields["found"] is True and 0 < fields["confidence"] <= 1
    pose, expected = Pose(fields["x"], fields["y"], fields["yaw"]), survey.poses[QUERY_INDEX]
    assert pose.distance_to(expected) < 0.2 and pose.angle_to(expected) < 0.1


def test_locate_finds_photo_in_map_of_recording_without_ros_or_torch(survey, photo_path, tmp_path):
    (map_path := tmp_path / "bathroom").write_text("previous contents")
    result = invoke_cli("map", "build", SURVEY_PATH, "--out", map_path, "--overwrite")
    assert result.exit_code == 0 and "100%" in result.stderr, result.exception
    script = "import sys; sys.modules.update(rclpy=None, torch=None)\n"
    script += "from nav_rl_ros.cli.main import main; main()"
    command = [sys.executable, "-c", script, "locate", photo_path, "--map", map_path, "--json"]
    assert_located(subprocess.check_output(command), survey)


def test_map_build_reads_posed_images(survey, photo_path, tmp_path):
    camera, frames = survey.camera, []
    for index, pose in enumerate(survey.poses):
        PIL.Image.fromarray(survey.frames[index]).save(tmp_path / f"{index}.png")
        frames.append(
            {"image": f"{index}.png", "x": pose.x, "y": pose.y, "z": camera.mount_height, "yaw": pose.yaw}
        )
    intrinsics = {
        "width": camera.width,
        "height": camera.height,
        "fx": camera.focal_length,
        "fy": camera.focal_length,
    }
    intrinsics |= {"cx": (camera.width - 1) / 2, "cy": (camera.height - 1) / 2}
    (tmp_path / "poses.json").write_text(json.dumps({"intrinsics": intrinsics, "frames": frames}))
    assert invoke_cli("map", "build", tmp_path, "--out", tmp_path / "new/map").exception is None
    assert_located(invoke_cli("locate", photo_path, "--map", tmp_path / "new/map", "--json").stdout, survey)


def write_bag(path, survey, mount):
    """Write a bag in which the robot stands at each pose of `survey`, and tf_static is recorded last."""
    tf_message_type = pytest.importorskip("tf2_msgs.msg").TFMessage
    messages = []
    for step in range(10 * len(survey.poses)):
        header = Header(stamp=seconds_to_stamp(1000 + step / 10), frame_id="camera_optical")
        odometry = Odometry(header=header)
        odometry.pose.pose = pose_to_message(survey.poses[step // 10])
        messages.append((step, "odom", odometry))
        if step % 10 == 5:
            messages.append((step, "camera/camera_info", camera_to_message(survey.camera, header)))
            messages.append((step, "camera/image_raw", image_to_message(survey.frames[step // 10], header)))
    transforms = [
        make_transform("base_link", "camera_link", mount),
        make_transform("camera_link", "camera_optical", OPTICAL_ROTATION),
    ]
    messages.append((step, "tf_static", tf_message_type(transforms=transforms)))
    with Writer(path, version=8) as writer:
        connections, typestore = {}, get_typestore(Stores.ROS2_JAZZY)
        for step, topic, message in messages:
            if topic not in connections:
                type_name = f"{type(message).__module__.partition('.')[0]}/msg/{type(message).__name__}"
                connections[topic] = writer.add_connection(f"/{topic}", type_name, typestore=typestore)
            writer.write(connections[topic], (10_000 + step) * 10**8, serialize_message(message))


def test_map_build_reads_rosbag_with_camera_mount(survey, tmp_path):
    mount = CameraMount(x=0.03, z=0.9, pitch=0.02)
    write_bag(tmp_path / "bag", survey, mount)
    (robot_path := tmp_path / "robot.yaml").write_text("has_scan: false")
    result = invoke_cli("map", "build", tmp_path / "bag", "--out", tmp_path / "map", "--robot", robot_path)
    assert result.exception is None
    keyframes = read_map(tmp_path / "map").keyframes
    assert len(keyframes.frames) > 8
    assert keyframes.mount == pytest.approx(mount)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("missing --out map", "SOURCE missing does not exist"),
        (". --out map", "neither poses.json"),
        ("text --out map", "not an HDF5 recording"),
        (f"{FIXTURES}/v1/lattice.h5 --out map", "lattice recording"),
        (". --out text", "pass --overwrite"),  # The output is checked before the source is read.
        (". --out text/map", "can't write text/map"),
        ("text --out . --overwrite", "is a directory"),
        ("text --out text --overwrite", "same file"),
    ],
)
def test_map_build_rejects_invalid_source_or_output(arguments, expected_text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text("text")
    error = invoke_cli("map", "build", *arguments.split()).exception
    assert isinstance(error, NavError) and expected_text in str(error)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["text"]


def test_locate_uses_surveyed_model_and_given_field_of_view(survey, photo_path):
    arguments = ("locate", photo_path, "--map", SURVEYED_MODEL, "--json", "--vertical-fov-deg")
    assert_located(invoke_cli(*arguments, survey.camera.vertical_fov_deg).stdout, survey)
    assert json.loads(invoke_cli(*arguments, 170).stdout)["found"] is False


def test_locate_prints_json_and_fails_if_not_found(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (120, 160, 3), dtype=np.uint8)
    PIL.Image.fromarray(noise).save(tmp_path / "noise.png")
    result = invoke_cli("locate", tmp_path / "noise.png", "--map", SURVEYED_MODEL, "--json")
    assert json.loads(result.stdout) == {"found": False, "x": None, "y": None, "yaw": None, "confidence": 0}
    assert isinstance(result.exception, NavError) and "not found" in str(result.exception)


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--map", "missing"], "neither a map file nor a model"),
        (["--map", "demo"], "without a map"),
        (["--map", SURVEY_PATH], "nav-rl map build"),
        (["--map", SURVEYED_MODEL, "--vertical-fov-deg", "nan"], "outside the range"),
    ],
)
def test_locate_rejects_invalid_options(options, expected_text, photo_path):
    error = invoke_cli("locate", photo_path, *options).exception
    assert isinstance(error, NavError) and expected_text in str(error)
