"""Execution of one navigation goal at a time on a worker thread, so that the policy node stays responsive."""

import queue
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.status import ErrorCode, State, Status
from nav_rl_ros.navigation.navigator import Decision, Navigator
from nav_rl_ros.ros.ros_robot import Interrupted, RosRobot

StatusCallback = Callable[["GoalHandle"], None]  # called on every status change


@dataclass
class GoalHandle:
    target_id: int
    goal_image: Picture
    on_status: StatusCallback
    status: Status = field(default_factory=lambda: Status(State.NAVIGATING, message="target accepted"))
    cancel_status: Status | None = None  # the final status, set when cancellation is requested


class GoalExecutor:
    def __init__(
        self,
        navigator: Navigator,
        robot: RosRobot,
        on_status: StatusCallback,
        on_decision: Callable[[GoalHandle, Decision], None],
    ) -> None:
        self.latest_goal: GoalHandle | None = None
        self._navigator, self._robot = navigator, robot
        self._on_status, self._on_decision = on_status, on_decision
        self._queue: queue.SimpleQueue[GoalHandle | None] = queue.SimpleQueue()
        self._lock = threading.RLock()
        self._thread = threading.Thread(target=self._run_worker, daemon=True)
        self._thread.start()

    def submit_goal(self, goal_image: Picture, on_status: StatusCallback) -> GoalHandle:
        """Preempt the active goal, if any, and queue a new one."""
        with self._lock:
            self._request_cancel(Status(State.CANCELED, ErrorCode.REPLACED, "replaced by a new target"))
            goal = self.latest_goal = GoalHandle(
                self.latest_goal.target_id + 1 if self.latest_goal else 1, goal_image, on_status
            )
            self._set_status(goal, goal.status)
            self._queue.put(goal)
        return goal

    def cancel_goal(self, reason: str = "canceled") -> bool:
        """Request cancellation of the active goal. Return False if there is none."""
        return self._request_cancel(Status(State.CANCELED, message=reason))

    def close(self) -> None:
        """Cancel the active goal and block until the stop command has been sent."""
        self.cancel_goal("the policy node shut down")
        self._queue.put(None)
        self._thread.join()

    def _request_cancel(self, final_status: Status) -> bool:
        with self._lock:
            if self.latest_goal is None or self.latest_goal.status.state != State.NAVIGATING:
                return False
            self.latest_goal.cancel_status = self.latest_goal.cancel_status or final_status
            self._robot.interrupt()
            return True

    def _run_worker(self) -> None:
        while goal := self._wait_for_goal():
            with self._lock:
                self._robot.begin_goal()
            self._set_status(goal, goal.cancel_status or self._execute_goal(goal))

    def _wait_for_goal(self) -> GoalHandle | None:
        self._robot.sensor_group.set_paused(True)
        goal = self._queue.get()
        self._robot.sensor_group.set_paused(False)
        return goal

    def _execute_goal(self, goal: GoalHandle) -> Status:
        def report_decision(decision: Decision) -> None:
            self._set_status(goal, decision.status)
            self._on_decision(goal, decision)

        try:
            return self._navigator.navigate_to_goal(goal.goal_image, self._robot, report_decision)
        except Interrupted:
            assert goal.cancel_status is not None
            return replace(goal.cancel_status, steps=goal.status.steps)
        except Exception as error:  # A user-defined network can raise anything; the node must keep running.
            traceback.print_exc()
            return Status(
                State.FAILED, ErrorCode.INTERNAL, f"{type(error).__name__}: {error}", goal.status.steps
            )

    def _set_status(self, goal: GoalHandle, status: Status) -> None:
        with self._lock:
            goal.status = status
            self._on_status(goal)
            goal.on_status(goal)
