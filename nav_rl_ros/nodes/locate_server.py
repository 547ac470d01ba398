"""The policy node's locate_target service."""

import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.ros.messages import pose_to_message
from nav_rl_ros.srv import LocateTarget
from nav_rl_ros.vision.places import PoseEstimate

MAP_FRAME = "map"


class LocateServer:
    """Serves one request at a time on a worker thread, so that the node's other callbacks keep running.

    `prepare_job` runs on the executor thread, and the function that it returns runs on the worker thread.
    Either may raise NavError.
    """

    def __init__(
        self, node: Node, prepare_job: Callable[[LocateTarget.Request], Callable[[], PoseEstimate]]
    ) -> None:
        self._node, self._prepare_job, self._thread_pool = node, prepare_job, ThreadPoolExecutor(1)
        # In the default group, the suspended callback would block `cancel` and `motion_result`.
        node.create_service(
            LocateTarget, "locate_target", self._on_request, callback_group=MutuallyExclusiveCallbackGroup()
        )

    async def _on_request(
        self, request: LocateTarget.Request, response: LocateTarget.Response
    ) -> LocateTarget.Response:
        response.pose.header.frame_id = MAP_FRAME
        response.pose.header.stamp = self._node.get_clock().now().to_msg()
        try:
            job_future = self._thread_pool.submit(self._prepare_job(request))
            completion = Future(executor=self._node.executor)
            job_future.add_done_callback(lambda _: completion.set_result(None))
            await completion
            estimate = job_future.result()
            response.pose.pose = pose_to_message(estimate.pose)
            response.found, response.confidence = True, float(estimate.confidence)
        except NavError as error:
            response.message = str(error)
        except Exception as error:  # A failed query must not end the node or its active goal.
            traceback.print_exc()
            response.message = f"{type(error).__name__}: {error}"
        return response
