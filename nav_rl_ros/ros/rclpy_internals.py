"""Every use of a private or experimental rclpy API. Review this module when upgrading rclpy.

Each one avoids a per-message overhead. The base driver and `nav-rl stop` must not import this module.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.client import Client
from rclpy.executors import Executor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.subscription import Subscription


def create_events_executor() -> Executor:
    from rclpy.experimental import EventsExecutor  # imported lazily: only the bridge requires it

    return EventsExecutor()


def get_raw_publish_function(publisher: Publisher) -> Callable[[bytes], None]:
    """Return a function that publishes CDR bytes, without rclpy's guard against concurrent destruction."""
    return publisher.handle.publish_raw


def get_subscription_count_function(publisher: Publisher) -> Callable[[], int]:
    """Return `publisher.get_subscription_count` without rclpy's guard against concurrent destruction."""
    return publisher.handle.get_subscription_count


def get_take_function(subscription: Subscription) -> Callable[[], tuple[Any, Any] | None]:
    """Return a non-blocking function that consumes one (message, info), or returns None if none is queued.

    It has no guard against concurrent destruction of `subscription`.
    """
    return partial(subscription.handle.take_message, subscription.msg_type, subscription.raw)


def take_message(subscription: Subscription) -> Any:
    """Consume one message without blocking. Return None if the queue is empty."""
    with subscription.handle:
        message_and_info = get_take_function(subscription)()
    return message_and_info[0] if message_and_info else None


def send_request(client: Client, request: object) -> int:
    """Send `request` without creating a future. Return its sequence number."""
    return client.handle.send_request(request)


def take_response(client: Client) -> tuple[int | None, Any]:
    """Consume one (sequence number, response) without blocking. Both are None if the queue is empty."""
    service_type: Any = client.srv_type
    header, response = client.handle.take_response(service_type.Response)
    return None if header is None else header.request_id.sequence_number, response


def wait_for_entity(node: Node, entity: Subscription | Client, timeout: float) -> None:
    """Block until `entity` has a message or a response, for at most `timeout` seconds."""
    wait_set = rclpy_implementation.WaitSet(1, 0, 0, 1, 0, 0, node.context.handle)
    add_entity = wait_set.add_client if isinstance(entity, Client) else wait_set.add_subscription
    add_entity(entity.handle)
    wait_set.wait(int(timeout * 1e9))
