"""Tests of the policy node's locate_target service."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from nav_rl_ros.msg import MotionCommand
from nav_rl_ros.srv import LocateTarget
from process_harness import CliProcess
from std_srvs.srv import Trigger
from support import FIXTURES, call_service, collect_messages

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import read_recording
from nav_rl_ros.nodes.client import NavClient
from nav_rl_ros.nodes.locate_server import LocateServer
from nav_rl_ros.nodes.processes import get_namespace_args
from nav_rl_ros.storage.map_file import write_map
from nav_rl_ros.storage.model import load_model
from nav_rl_ros.vision.places import PoseEstimate

NOISE_PICTURE = Picture(np.random.default_rng(0).integers(0, 256, (120, 160, 3), dtype=np.uint8))


def test_policy_node_locates_target_in_map_without_motion(node, namespace, tmp_path):
    write_map(map_path := tmp_path / "map", load_model(FIXTURES / "v1/surveyed_model").map)
    survey = read_recording(FIXTURES / "v1/survey.h5")
    commands = collect_messages(node, MotionCommand, "motion_command")
    with (
        CliProcess("policy", f"--map={map_path}", *get_namespace_args(namespace)),
        closing(NavClient(namespace, 120)) as client,
    ):
        pose, confidence = client.locate_target(Picture(survey.frames[4], survey.camera.vertical_fov_deg))
        assert pose.distance_to(survey.poses[4]) < 0.2 and pose.angle_to(survey.poses[4]) < 0.1
        assert 0 < confidence <= 1
        with pytest.raises(NavError):
            client.locate_target(NOISE_PICTURE)
        response = client.call(LocateTarget, "locate_target")
        assert not response.found and "exactly one of" in response.message
    assert not commands


def test_policy_node_without_map_names_the_option(ros_session, namespace):
    with (
        CliProcess("policy", *get_namespace_args(namespace)),
        closing(NavClient(namespace, 120)) as client,
        pytest.raises(NavError, match=r"no map.*--map"),
    ):
        client.locate_target(NOISE_PICTURE)


def test_pending_request_does_not_block_other_services(node):
    has_started, may_finish = threading.Event(), threading.Event()

    def locate_goal():
        has_started.set()
        assert may_finish.wait(30)
        return PoseEstimate(Pose(1.0, 2.0), 0.5, 0.0)

    LocateServer(node, lambda _: locate_goal)
    node.create_service(Trigger, "cancel", lambda _, response: response)
    with ThreadPoolExecutor(1) as pool:
        pending_response = pool.submit(call_service, node, LocateTarget, "locate_target")
        assert has_started.wait(60)
        call_service(node, Trigger, "cancel")
        may_finish.set()
    response = pending_response.result()
    assert response.found, response.message
    assert (response.pose.header.frame_id, response.pose.pose.position.y) == ("map", 2.0)


def test_unexpected_exception_is_returned_as_message(node):
    LocateServer(node, lambda _: lambda: 1 / 0)
    assert call_service(node, LocateTarget, "locate_target").message.startswith("ZeroDivisionError")
