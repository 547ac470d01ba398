"""Executor-free subscriptions and clients, like rclpy's `wait_for_message`. No executor may spin the node.

An executor's overhead per message exceeds the cost of the rest of a lock-step trainer.
"""

from typing import Any

from rclpy.node import Node

from nav_rl_ros.ros import cdr, rclpy_internals
from nav_rl_ros.ros.qos import RELIABLE

POLL_TIMEOUT = 0.1  # seconds; also the maximum delay before SIGINT is handled


class PollingSubscription:
    """A raw subscription to a stamped message type. `latest_data` is the last message taken, serialized."""

    def __init__(self, node: Node, message_type: type, topic: str) -> None:
        self.latest_data, self.latest_stamp_ns = b"", -1
        self._node = node
        self._subscription = node.create_subscription(message_type, topic, lambda _: None, RELIABLE, raw=True)
        self._take_raw_message = rclpy_internals.get_take_function(self._subscription)

    def take_message(self) -> bool:
        """Consume one message without blocking. Return False if the queue is empty."""
        if data_and_info := self._take_raw_message():
            self.latest_data, self.latest_stamp_ns = data_and_info[0], cdr.read_stamp_ns(data_and_info[0])
        return bool(data_and_info)

    def wait_for_message(self) -> None:
        rclpy_internals.wait_for_entity(self._node, self._subscription, POLL_TIMEOUT)

    def read_until_stamp(self, stamp_ns: int = 0) -> bool:
        """Consume queued messages until one has `stamp_ns`, or until the queue is empty.

        Return True if the latest stamp is >= `stamp_ns`. Otherwise block for up to POLL_TIMEOUT and
        return False.
        """
        while self.latest_stamp_ns != stamp_ns and self.take_message():
            pass
        if self.latest_stamp_ns < stamp_ns:
            self.wait_for_message()
        return self.latest_stamp_ns >= stamp_ns

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)


class PollingClient:
    """A service client with one outstanding request. Each `poll_*` method blocks for up to POLL_TIMEOUT."""

    def __init__(self, node: Node, service_type: Any, service_name: str) -> None:
        self.response: Any = None
        self._node, self._client, self._sequence_number = (
            node,
            node.create_client(service_type, service_name),
            0,
        )

    def poll_connection(self) -> bool:
        return self._client.wait_for_service(POLL_TIMEOUT)

    def send_request(self, request: object) -> None:
        self._sequence_number = rclpy_internals.send_request(self._client, request)

    def poll_response(self) -> bool:
        """Return True if `response` now holds the response to the latest request."""
        rclpy_internals.wait_for_entity(self._node, self._client, POLL_TIMEOUT)
        sequence_number, self.response = rclpy_internals.take_response(self._client)
        return sequence_number == self._sequence_number

    def close(self) -> None:
        self._node.destroy_client(self._client)
