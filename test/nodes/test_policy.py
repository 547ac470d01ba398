"""Tests of the policy node and the bridge as separate processes, checked against ground truth."""

import os
import signal
import time
from array import array
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
from lattice_harness import GRID_ROOM, train_model
from nav_rl_ros.msg import MotionCommand, MotionResult, NavigationStatus
from nav_rl_ros.srv import ResetScene, SetTarget
from process_harness import CliProcess
from sensor_msgs.msg import CompressedImage, Image
from support import collect_messages, run_cli

from nav_rl_ros.core.camera import Camera, Picture
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.motion import Action, Motion
from nav_rl_ros.core.status import ErrorCode, State
from nav_rl_ros.nodes.client import NavClient
from nav_rl_ros.nodes.processes import get_namespace_args, make_unique_namespace
from nav_rl_ros.nodes.sim_client import SimClient
from nav_rl_ros.ros.images import image_to_message, message_to_image
from nav_rl_ros.ros.messages import command_to_message, message_to_status, seconds_to_stamp
from nav_rl_ros.ros.qos import LATCHED, RELIABLE
from nav_rl_ros.ros.ros_robot import OUTAGE_TIMEOUT
from sim_bridge.backends import open_scene
from sim_bridge.settings import DEMO_SCENE


def connect_client(stack, namespace, *nodes):
    def check_nodes_alive():
        assert not [node.output for node in nodes if node.has_exited]

    client = stack.enter_context(closing(NavClient(namespace, 120, check_nodes_alive)))
    client.wait_until_ready()
    return client


@pytest.fixture(scope="module")
def harness(ros_session, tmp_path_factory):
    namespace, targets_directory = make_unique_namespace(), tmp_path_factory.mktemp("targets")
    with ExitStack() as stack:
        commands = (["sim"], ["policy", "--model=demo", f"--targets-dir={targets_directory}"])
        nodes = [
            stack.enter_context(CliProcess(*command, *get_namespace_args(namespace))) for command in commands
        ]
        client = connect_client(stack, namespace, *nodes)
        lattice = open_scene(DEMO_SCENE, Camera()).lattice
        yield SimpleNamespace(
            client=client,
            sim=SimClient(client),
            lattice=lattice,
            namespace=namespace,
            targets_directory=targets_directory,
        )


def set_up_episode(harness, seed):
    """Move the robot far from a sampled target. Return its pose, its image and the shortest step count."""
    target = harness.lattice.sample_pose(seed)
    step_distances = harness.lattice.compute_step_distances(harness.lattice.get_state(target))
    harness.sim.set_pose(harness.lattice.poses[step_distances.argmax()])
    return target, Picture(harness.sim.capture_image(target)), step_distances.max()


def is_at_pose(harness, pose):
    harness.sim.wait_for_update()
    return harness.sim.trajectory[-1].key == pose.key


@pytest.mark.parametrize("seed", [11, 12])
def test_set_target_reaches_goal_by_short_path(harness, seed):
    target, goal_image, shortest_step_count = set_up_episode(harness, seed)
    status = harness.client.follow(harness.client.set_target(goal_image))
    assert status.state == State.ARRIVED
    assert is_at_pose(harness, target)
    assert shortest_step_count <= status.steps <= shortest_step_count + 2


def test_action_sends_feedback_and_publishes_status_and_images(harness):
    topics = {
        "target_image": (Image, LATCHED),
        "debug_image": (Image, RELIABLE),
        "navigation_status": (NavigationStatus, 100),
    }
    received = {topic: [] for topic in topics}
    subscriptions = [
        harness.client.node.create_subscription(message_type, topic, received[topic].append, qos)
        for topic, (message_type, qos) in topics.items()
    ]
    target, goal_image, _ = set_up_episode(harness, 13)
    feedback = []
    assert harness.client.go_to(goal_image, feedback.append).state == State.ARRIVED
    assert is_at_pose(harness, target)
    harness.client.wait_until(
        lambda: any(message.state == State.ARRIVED for message in received["navigation_status"]), "status"
    )
    decisions = [
        message_to_status(message) for message in received["navigation_status"][:-1] if message.steps
    ]
    # The result can arrive before the last feedback messages.
    assert set() < {status for status in feedback if status.steps} <= set(decisions)
    distances = [status.estimated_distance for status in decisions]
    assert distances[0] > 2 * distances[-1] > 0
    assert np.allclose(
        message_to_image(received["target_image"][-1]).mean((0, 1)), goal_image.image.mean((0, 1)), atol=2
    )
    assert received["debug_image"]
    for subscription in subscriptions:
        harness.client.node.destroy_subscription(subscription)


def test_goto_accepts_jpeg_with_non_ascii_name_and_uppercase_suffix(harness, tmp_path):
    target, goal_image, _ = set_up_episode(harness, 14)
    PIL.Image.fromarray(goal_image.image).save(path := tmp_path / "près du canapé.JPG", "JPEG", quality=85)
    result = run_cli("goto", path, "--timeout=100", *get_namespace_args(harness.namespace))
    assert result.returncode == 0, result.stderr
    harness.client.wait_until(lambda: is_at_pose(harness, target), "ground_truth")


def test_saved_target_is_reachable_by_name_and_not_overwritten_by_default(harness):
    saved_pose = harness.lattice.sample_pose(15)
    harness.sim.set_pose(saved_pose)
    harness.sim.wait_for_update()
    harness.client.save_target("by the window")
    set_up_episode(harness, 15)
    with pytest.raises(NavError, match="already"):
        harness.client.save_target("by the window")
    assert harness.client.go_to("by the window").state == State.ARRIVED
    assert is_at_pose(harness, saved_pose)
    assert (harness.targets_directory / "by the window.png").is_file()


def test_target_after_reset_does_not_report_frozen_camera(harness):
    target, goal_image, _ = set_up_episode(harness, 20)
    for seed in range(3):
        assert harness.client.call(ResetScene, "reset_scene", seed=seed).success
        status = harness.client.follow(harness.client.set_target(goal_image))
        assert status.state == State.ARRIVED, status.message
    assert is_at_pose(harness, target)


def test_new_target_preempts_active_target(harness):
    _, first_image, _ = set_up_episode(harness, 16)
    second_pose = harness.lattice.sample_pose(17)
    goal_image = Picture(harness.sim.capture_image(second_pose))
    harness.client.set_target(first_image)
    assert harness.client.follow(harness.client.set_target(goal_image)).state == State.ARRIVED
    assert is_at_pose(harness, second_pose)


def test_bridge_resends_result_for_duplicate_command_and_moves_once(harness):
    set_up_episode(harness, 21)
    node, start_pose = harness.client.node, harness.sim.trajectory[-1]
    rotation = Motion(Action.ROTATE_LEFT, np.pi / 2)
    results = collect_messages(node, MotionResult, "motion_result")
    commands = node.create_publisher(MotionCommand, "motion_command", RELIABLE)
    # The stamp is in the future, so that the command does not expire.
    command = command_to_message(7, seconds_to_stamp(harness.sim.sim_time + 1000), rotation)
    harness.client.wait_until(lambda: commands.publish(command) or len(results) >= 3, "motion_result")
    assert results[0] == results[1] == results[2]
    assert is_at_pose(harness, start_pose.after(rotation))


def test_goal_image_from_other_scene_is_not_found(harness):
    set_up_episode(harness, 18)
    status = harness.client.go_to(Picture(open_scene("bathroom", Camera()).render()))
    assert (status.state, status.error, status.steps) == (State.FAILED, ErrorCode.NOT_FOUND, 0)


GRAY_IMAGE = image_to_message(np.full((8, 8, 3), 128, np.uint8))
INVALID_REQUESTS_BY_ERROR = {
    "exactly one": [{}, {"image": GRAY_IMAGE, "name": "both"}],
    "not a JPEG, PNG": [{"compressed_image": CompressedImage(format="jpeg", data=array("B", b"not a JPEG"))}],
    "depth": [{"image": Image(height=2, width=2, step=4, encoding="16UC1", data=array("B", bytes(8)))}],
    "no target 'nowhere'": [{"name": "nowhere"}],
    "can't name a target": [{"name": "../outside"}, {"name": "/etc/hostname"}],
}


def test_policy_rejects_invalid_targets_and_keeps_running(harness):
    for expected_text, requests in INVALID_REQUESTS_BY_ERROR.items():
        for request in requests:
            response = harness.client.call(SetTarget, "set_target", **request)
            assert not response.accepted
            assert expected_text in response.message
    assert harness.client.go_to("nowhere").error == ErrorCode.BAD_TARGET
    assert harness.client.go_to(set_up_episode(harness, 19)[1]).state == State.ARRIVED


def test_policy_handles_late_mismatched_and_restarted_bridges_and_exits_cleanly(ros_session, namespace):
    simulator = open_scene(DEMO_SCENE, Camera())
    goal_image = Picture(
        simulator.render(simulator.lattice.poses[simulator.lattice.compute_step_distances(0).argmax()])
    )
    with ExitStack() as stack:

        def start_process(*arguments):
            return stack.enter_context(CliProcess(*arguments, *get_namespace_args(namespace)))

        def start_bridge(*options):
            process, start_time = start_process("sim", *options), time.time()
            client.wait_until(lambda: sim.sim_time > start_time, "ground_truth")
            return process

        policy = start_process("policy", "--model=demo")
        client = connect_client(stack, namespace, policy)
        sim, pending_target_id = SimClient(client), client.set_target(goal_image)
        client.cancel()
        assert client.follow(pending_target_id).state == State.CANCELED
        narrow_fov_bridge = start_bridge("--vertical-fov-deg=40")
        status = client.go_to(goal_image)
        assert status.error == ErrorCode.BAD_CAMERA
        assert "vertical_fov_deg=40" in status.message
        assert narrow_fov_bridge.interrupt_and_wait() == 0

        bridge_to_kill = start_bridge()
        sim.wait_for_update()
        target_id = client.set_target(goal_image)
        client.wait_until(lambda: sim.trajectory[-1].key != simulator.pose.key, "ground_truth")
        kill_time = time.monotonic()
        bridge_to_kill.kill()
        start_bridge()
        # On a loaded machine, the restart can exceed the policy's 10 s camera timeout.
        if (status := client.follow(target_id)).error == ErrorCode.CAMERA_SILENT:
            assert time.monotonic() - kill_time > OUTAGE_TIMEOUT
            status = client.go_to(goal_image)
        assert status.state == State.ARRIVED, status.message
        assert policy.interrupt_and_wait() == 0


def test_client_receives_cancellation_on_policy_shutdown(ros_session, namespace):
    goal_image = Picture(open_scene(DEMO_SCENE, Camera()).render())
    with CliProcess("policy", "--model=demo", *get_namespace_args(namespace)) as policy, ExitStack() as stack:
        client = connect_client(stack, namespace)

        def terminate_policy(status):
            if status.state == State.NAVIGATING:  # Without a camera, the goal stays active.
                os.kill(policy.pid, signal.SIGTERM)

        client.node.create_subscription(NavigationStatus, "navigation_status", terminate_policy, LATCHED)
        status = client.go_to(goal_image)
    assert (status.state, status.message) == (State.CANCELED, "the policy node shut down")


def test_policy_rejects_ground_truth_model_at_startup(tmp_path):
    train_model(tmp_path, [GRID_ROOM], state="pose", frames=50)
    with CliProcess("policy", f"--model={tmp_path}") as policy:
        assert policy.wait_for_exit() == 1
        assert (
            policy.output
            == "Error: a model with state=pose requires ground truth, which a robot cannot provide\n"
        )


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [(["--model=missing"], "no model at missing"), (["--ros-args", "-p", "modle:=demo"], "modle: no such")],
)
def test_policy_reports_startup_error_in_one_line(arguments, expected_text):
    with CliProcess("policy", *arguments) as policy:
        assert policy.wait_for_exit() == 1
        (line,) = policy.output.splitlines()
    assert expected_text in line


def test_locate_target_reports_that_lattice_model_has_no_map(harness):
    with pytest.raises(NavError, match="lattice model has no map"):
        harness.client.locate_target(Picture(np.zeros((32, 32, 3), np.uint8)))
