"""Receiving messages and service responses without an executor."""

import pytest
from geometry_msgs.msg import PoseStamped
from nav_rl_ros.srv import ResetScene
from rclpy.node import Node
from support import wait_until

from nav_rl_ros.core.pose import Pose
from nav_rl_ros.ros import cdr
from nav_rl_ros.ros.polling import PollingClient, PollingSubscription
from nav_rl_ros.ros.qos import RELIABLE


@pytest.fixture
def polling_node(ros_session, namespace):
    node = Node("polling", namespace=namespace)
    yield node
    node.destroy_node()


@pytest.fixture
def make_subscription(polling_node):
    def subscribe_and_publish(*stamps_ns):
        subscription = PollingSubscription(polling_node, PoseStamped, "poses")
        publisher = polling_node.create_publisher(PoseStamped, "poses", RELIABLE)
        wait_until(publisher.get_subscription_count)
        for stamp_ns in stamps_ns:
            publisher.publish(cdr.serialize_pose(stamp_ns, "map", Pose(stamp_ns)))
        assert publisher.wait_for_all_acked()
        return subscription

    return subscribe_and_publish


def test_read_until_stamp_stops_at_exact_match_or_drains_queue(make_subscription):
    subscription = make_subscription(10, 20, 30, 40)
    assert subscription.read_until_stamp(20)
    assert cdr.deserialize_pose(subscription.latest_data).x == 20
    assert subscription.read_until_stamp(25)
    assert cdr.deserialize_pose(subscription.latest_data).x == 40
    assert not subscription.read_until_stamp(41)


def test_read_until_stamp_returns_false_for_empty_queue(make_subscription):
    assert not make_subscription().read_until_stamp()


def test_read_until_stamp_handles_backward_clock_jump(make_subscription):
    subscription = make_subscription(900, 10)
    assert subscription.read_until_stamp(900)
    assert subscription.read_until_stamp(10)
    assert cdr.deserialize_pose(subscription.latest_data).x == 10


def test_client_ignores_response_to_superseded_request(node, polling_node):
    client = PollingClient(polling_node, ResetScene, "reset_scene")
    assert not client.poll_connection()
    node.create_service(
        ResetScene, "reset_scene", lambda request, _: ResetScene.Response(message=request.scene)
    )
    wait_until(client.poll_connection)
    for scene in ("superseded", "expected"):
        client.send_request(ResetScene.Request(scene=scene))
    wait_until(client.poll_response)
    assert client.response.message == "expected"
