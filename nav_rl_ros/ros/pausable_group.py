"""A callback group that lets an idle node skip most sensor messages."""

from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node

from nav_rl_ros.ros.clock import get_timer_clock
from nav_rl_ros.ros.rclpy_internals import take_message

POLL_PERIOD = 0.25  # seconds


class PausableCallbackGroup(ReentrantCallbackGroup):
    """For subscriptions with a queue depth of 1, on a node with a single-threaded executor.

    While paused, messages do not wake the executor. The middleware keeps only the latest message of each
    subscription, and a timer polls for it every POLL_PERIOD.
    """

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node, self._is_paused = node, False
        node.create_timer(POLL_PERIOD, self.poll_subscriptions, clock=get_timer_clock(node))

    def set_paused(self, is_paused: bool) -> None:
        """Thread-safe."""
        self._is_paused = is_paused
        if executor := self._node.executor:
            executor.wake()

    def can_execute(self, entity: Any) -> bool:
        return not self._is_paused

    def poll_subscriptions(self) -> None:
        """If paused, dispatch the pending messages, in reverse order of subscription creation.

        Call only from the executor thread.
        """
        for subscription in reversed(list(self._node.subscriptions)) if self._is_paused else ():
            if subscription.callback_group is self and (message := take_message(subscription)) is not None:
                subscription.callback(message)
