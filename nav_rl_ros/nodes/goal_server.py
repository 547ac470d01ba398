"""The policy node's navigate_to_image action server, which delegates each goal to the `GoalExecutor`."""

import time
from collections.abc import Callable

from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.node import Node
from rclpy.task import Future
from sensor_msgs.msg import CompressedImage, Image

from nav_rl_ros.action import NavigateToImage
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.status import ErrorCode, State, Status
from nav_rl_ros.msg import NavigationStatus
from nav_rl_ros.nodes.goal_executor import GoalExecutor, GoalHandle, StatusCallback
from nav_rl_ros.ros.messages import status_to_message

RESULT_FLUSH_DELAY = 0.5  # seconds allowed for sending the last result before shutdown
RESULT_TIMEOUT = 60  # seconds; kept short because every action status message lists all retained goals


class GoalServer:
    """`accept_goal` submits a request to `goal_executor`, or raises NavError if the request is invalid."""

    def __init__(
        self,
        node: Node,
        goal_executor: GoalExecutor,
        accept_goal: Callable[[NavigateToImage.Goal, StatusCallback], GoalHandle],
    ) -> None:
        self._node, self._goal_executor, self._accept_goal = node, goal_executor, accept_goal
        self._active_goals: dict[bytes, GoalHandle] = {}
        self._has_received_goal = False
        self._server = ActionServer(
            node,
            NavigateToImage,
            "navigate_to_image",
            self._on_goal,
            cancel_callback=self._on_cancel,
            result_timeout=RESULT_TIMEOUT,
        )

    def flush(self) -> None:
        """Wait for pending results to be sent. Call after `GoalExecutor.close`, while the node spins."""
        if self._has_received_goal:
            time.sleep(RESULT_FLUSH_DELAY)

    async def _on_goal(self, action_goal: ServerGoalHandle) -> NavigateToImage.Result:
        self._has_received_goal = True
        result_future = Future(executor=self._node.executor)

        def forward_status(goal: GoalHandle) -> None:
            message = self._build_status_message(goal.status, goal.target_id)
            if goal.status.state == State.NAVIGATING:
                action_goal.publish_feedback(NavigateToImage.Feedback(status=message))
            else:
                result_future.set_result(message)

        goal_uuid = bytes(action_goal.goal_id.uuid)
        try:
            if action_goal.is_cancel_requested:
                status = self._build_status_message(Status(State.CANCELED, message="canceled"))
            else:
                self._active_goals[goal_uuid] = self._accept_goal(action_goal.request, forward_status)
                status = await result_future
        except NavError as error:
            status = self._build_status_message(Status(State.FAILED, ErrorCode.BAD_TARGET, str(error)))
        self._active_goals.pop(goal_uuid, None)
        # Free the image data: rclpy retains the request until the result expires.
        action_goal.request.image, action_goal.request.compressed_image = Image(), CompressedImage()
        if status.state == State.ARRIVED:
            action_goal.succeed()
        elif action_goal.is_cancel_requested:
            action_goal.canceled()
        else:
            action_goal.abort()
        return NavigateToImage.Result(status=status)

    def _on_cancel(self, action_goal: ServerGoalHandle) -> CancelResponse:
        if self._active_goals.get(bytes(action_goal.goal_id.uuid)) is self._goal_executor.latest_goal:
            self._goal_executor.cancel_goal()
        return CancelResponse.ACCEPT

    def _build_status_message(self, status: Status, target_id: int = 0) -> NavigationStatus:
        return status_to_message(status, target_id, self._node.get_clock().now().to_msg())
