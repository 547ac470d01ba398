"""Blocking Python client for the policy node."""

import time
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rclpy.action import ActionClient
from rclpy.client import Client
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage
from std_srvs.srv import Trigger

from nav_rl_ros.action import NavigateToImage
from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.status import State, Status
from nav_rl_ros.msg import NavigationStatus
from nav_rl_ros.ros.messages import message_to_pose, message_to_status
from nav_rl_ros.ros.qos import LATCHED
from nav_rl_ros.srv import LocateTarget, SaveTarget, SetTarget
from nav_rl_ros.storage.images import encode_png, read_image

Target = Picture | Path | str  # an image, the path of an image file, or the name of a saved target


class TargetLocation(NamedTuple):
    pose: Pose  # in the map frame
    confidence: float  # from 0 to 1


class _GoalLostError(NavError):
    """The policy node restarted, so there is no goal to cancel."""


class NavClient:
    """Client whose methods block, spin its own node, and raise NavError. Requires `rclpy.init`.

    `timeout` limits each wait for a response, in seconds. `check` runs during waits and may raise NavError.
    """

    def __init__(
        self, namespace: str = "", timeout: float = 20.0, check: Callable[[], None] = lambda: None
    ) -> None:
        self.node, self._timeout, self._check_health = (
            Node("nav_rl_client", namespace=namespace),
            timeout,
            check,
        )
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._action_client = ActionClient(self.node, NavigateToImage, "navigate_to_image")
        self._status: NavigationStatus | None = None
        self._is_goal_lost = False
        self._service_clients: dict[str, Client] = {}
        self.node.create_subscription(NavigationStatus, "navigation_status", self._on_status, LATCHED)

    def wait_until_ready(self) -> None:
        """Wait for the action server and the first status message.

        The status shows that the policy node has discovered this client; earlier responses would be lost.
        """
        self.wait_until(
            lambda: self._action_client.server_is_ready() and self._status is not None, "navigate_to_image"
        )

    def go_to(self, target: Target, on_progress: Callable[[Status], None] = lambda _: None) -> Status:
        """Navigate to `target` and return the final status. An exception or Ctrl-C cancels the goal."""
        goal = NavigateToImage.Goal(**_build_request_fields(target))
        self.wait_until_ready()
        goal_future = self._action_client.send_goal_async(
            goal, lambda message: on_progress(message_to_status(message.feedback.status))
        )
        try:
            self.wait_until(goal_future.done, "navigate_to_image")
            self._is_goal_lost = False  # A restart before this point affected an earlier goal only.
            goal_handle: Any = goal_future.result()
            result_future: Any = goal_handle.get_result_async()
            self._wait_for_result(result_future.done)
        except _GoalLostError:
            raise
        except BaseException:
            if self._action_client.server_is_ready():
                self.wait_until(goal_future.done, "navigate_to_image")
                goal_handle = goal_future.result()
                self.wait_until(goal_handle.cancel_goal_async().done, "navigate_to_image")
            raise
        return message_to_status(result_future.result().result.status)

    def set_target(self, target: Target) -> int:
        """Start navigation to `target` without blocking. Return the `target_id` for `follow`."""
        fields = _build_request_fields(target)
        self.wait_until_ready()
        response = self.call(SetTarget, "set_target", **fields)
        if not response.accepted:
            raise NavError(response.message)
        self._is_goal_lost = False
        return response.target_id

    def follow(self, target_id: int) -> Status:
        """Wait for the final status of `target_id`. Raise NavError if another target replaces it."""

        def is_finished() -> bool:
            status = self._status
            if status is None or status.target_id < target_id:
                return False
            return status.target_id > target_id or status.state != State.NAVIGATING

        self._wait_for_result(is_finished)
        assert self._status is not None
        if self._status.target_id != target_id:
            raise NavError(
                f"another client replaced target_id={target_id} with target_id={self._status.target_id}"
            )
        return message_to_status(self._status)

    def locate_target(self, target: Target) -> TargetLocation:
        """Return the pose of `target` in the node's map, with no motion. Raise NavError if not found."""
        fields = _build_request_fields(target)
        self.wait_until_ready()
        response = self.call(LocateTarget, "locate_target", **fields)
        if not response.found:
            raise NavError(response.message)
        return TargetLocation(message_to_pose(response.pose.pose), response.confidence)

    def cancel(self) -> None:
        self.wait_until_ready()
        self.call(Trigger, "cancel")

    def save_target(self, name: str, overwrite: bool = False) -> None:
        self.wait_until_ready()
        response = self.call(SaveTarget, "save_target", name=name, overwrite=overwrite)
        if not response.saved:
            raise NavError(response.message)

    def call(self, service_type: Any, service: str, **request: Any) -> Any:
        if service not in self._service_clients:
            self._service_clients[service] = self.node.create_client(service_type, service)
        client = self._service_clients[service]
        self.wait_until(client.service_is_ready, service)
        future = client.call_async(service_type.Request(**request))
        self.wait_until(future.done, service)
        return future.result()

    def wait_until(self, condition: Callable[[], bool], interface_name: str) -> None:
        """Spin until `condition` is true. On timeout, raise a NavError that names `interface_name`."""
        deadline = time.monotonic() + self._timeout
        while not condition():
            self._check_health()
            if time.monotonic() > deadline:
                resolved_name = self.node.resolve_service_name(interface_name)
                raise NavError(
                    f"no response on {resolved_name} within {self._timeout:g} s; "
                    "check that its node is running in this namespace and ROS domain"
                )
            self._executor.spin_once(timeout_sec=0.05)

    def close(self) -> None:
        self._executor.remove_node(self.node)
        self._executor.shutdown()
        self._action_client.destroy()
        self.node.destroy_node()

    def _wait_for_result(self, is_finished: Callable[[], bool]) -> None:
        """Spin until `is_finished` is true, with no timeout while the action server is available."""
        while not is_finished():
            self._executor.spin_once(timeout_sec=0.05)
            self.wait_until(
                lambda: is_finished() or self._action_client.server_is_ready(), "navigate_to_image"
            )
            if self._is_goal_lost:
                self._is_goal_lost = False
                raise _GoalLostError("the policy node restarted and lost the active target")

    def _on_status(self, message: NavigationStatus) -> None:
        was_navigating = self._status is not None and self._status.state == State.NAVIGATING
        self._is_goal_lost = was_navigating and message.state == State.IDLE
        self._status = message


def _build_request_fields(target: Target) -> dict[str, Any]:
    if isinstance(target, str):
        return {"name": target}
    goal_image = read_image(target) if isinstance(target, Path) else target
    return {"compressed_image": CompressedImage(format="png", data=array("B", encode_png(goal_image)))}
