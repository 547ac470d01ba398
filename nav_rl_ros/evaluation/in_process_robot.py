"""An in-process robot: a simulated base controlled by the base driver's BaseController."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from nav_rl_ros.control.base_controller import CONTROL_PERIOD, BaseController, get_unsupported_motion_reason
from nav_rl_ros.control.commands import Command
from nav_rl_ros.core.camera import Camera, CameraMount, Image, Picture
from nav_rl_ros.core.motion import Action, Motion, Outcome, Result
from nav_rl_ros.core.observation import DepthImage, Observation, Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import ErrorCode, NavigationFailure

TICKS_PER_SCAN = 4  # 5 Hz, the minimum that the base driver accepts, for a scanner that measures on demand


class DecisionTimes(NamedTuple):
    """Simulated seconds that the robot stands still for each stage of the agent's computation."""

    goal_preparation: float = 0.0  # once, before the first observation
    decision: float = 0.0  # mapping and planning, for each observation
    frame: float = 0.0  # for each color or depth image whose pixels are read


ZERO_DECISION_TIMES = DecisionTimes()


class MobileBase(Protocol):
    """The sensors and actuators of real hardware, without ground truth."""

    @property
    def camera(self) -> Camera: ...

    @property
    def camera_mount(self) -> CameraMount: ...

    @property
    def has_scan(self) -> bool: ...

    @property
    def has_depth(self) -> bool: ...

    @property
    def scan_period(self) -> float:
        """Seconds between sweeps, or 0 if each call of `get_scan` measures a new one."""

    @property
    def time(self) -> float: ...

    @property
    def odometry(self) -> Pose: ...

    def drive(self, linear_velocity: float, angular_velocity: float, duration: float) -> None: ...

    def get_scan(self) -> Scan: ...

    def capture_deferred(self) -> Callable[[], Image]:
        """Capture the current camera state, and return a function that renders it."""

    def capture_depth_deferred(self) -> Callable[[], np.ndarray]: ...


class _LazyPicture(Picture):
    """Renders on first access: rendering costs more than a motion, and many images are never read."""

    _render: Callable[[], Image]

    def __init__(self, render: Callable[[], Image], vertical_fov_deg: float, mount: CameraMount) -> None:
        vars(self).update(_render=render, vertical_fov_deg=vertical_fov_deg, mount=mount)

    @cached_property
    def image(self) -> Image:
        return self._render()


class _LazyDepthImage(DepthImage):
    _render: Callable[[], np.ndarray]

    def __init__(self, render: Callable[[], np.ndarray], vertical_fov_deg: float, mount: CameraMount) -> None:
        vars(self).update(_render=render, vertical_fov_deg=vertical_fov_deg, mount=mount)

    @cached_property
    def depths(self) -> np.ndarray:
        return self._render()


class InProcessRobot:
    """Implements Robot. Create a new instance after each `set_pose` of the base.

    From `time_limit` simulated seconds after its creation, observations and motions other than STOP raise
    NavigationFailure.
    """

    def __init__(
        self,
        base: MobileBase,
        robot_settings: RobotSettings,
        decision_times: DecisionTimes = ZERO_DECISION_TIMES,
        time_limit: float | None = None,
    ) -> None:
        self._base, self._robot_settings, self._decision_times = base, robot_settings, decision_times
        self._controller = BaseController(robot_settings)
        self._start_time, self._time_limit = base.time, time_limit
        self._is_goal_prepared = False

    def get_time(self) -> float:
        return self._base.time

    def get_observation(self) -> Observation:
        if not self._is_goal_prepared:
            self._is_goal_prepared = True
            self._wait_for(self._decision_times.goal_preparation)
        self._check_time_limit()
        base, depth = self._base, None
        calibration = base.camera.vertical_fov_deg, base.camera_mount
        picture = _LazyPicture(partial(self._read_frame, base.capture_deferred()), *calibration)
        if base.has_depth:
            depth = _LazyDepthImage(partial(self._read_frame, base.capture_depth_deferred()), *calibration)
        observation = Observation(picture, base.odometry, self._get_scan(), depth=depth)
        self._wait_for(self._decision_times.decision)
        return observation

    def move(self, motion: Motion) -> Result:
        if motion.action == Action.STOP:
            return Result(Outcome.DONE)
        self._check_time_limit()
        command, max_step = Command(0, 0, *motion), self._robot_settings.max_step
        if reason := command.get_rejection_reason(0, max_step) or get_unsupported_motion_reason(motion):
            return Result(Outcome.REJECTED, reason)
        result = self._execute_motion(motion)
        for _ in range(math.ceil(self._robot_settings.settle_time / CONTROL_PERIOD)):
            self._base.drive(0.0, 0.0, CONTROL_PERIOD)
        return result

    def _execute_motion(self, motion: Motion) -> Result:
        base, scan, tick_count = self._base, None, 0
        self._controller.start(motion, base.odometry, base.time)
        while True:
            # The controller does not use the scan during rotations.
            if motion.action.translates and (base.scan_period or tick_count % TICKS_PER_SCAN == 0):
                scan = self._get_scan()
            output = self._controller.update(base.odometry, scan, base.time)
            if isinstance(output, Result):
                return output
            base.drive(output.linear, output.angular, CONTROL_PERIOD)
            tick_count += 1

    def _get_scan(self) -> Scan | None:
        return self._base.get_scan() if self._robot_settings.has_scan and self._base.has_scan else None

    def _read_frame(self, render: Callable[[], np.ndarray]) -> np.ndarray:
        self._wait_for(self._decision_times.frame)
        return render()

    def _wait_for(self, seconds: float) -> None:
        tick_count = math.ceil(seconds / CONTROL_PERIOD)
        for _ in range(tick_count):
            self._base.drive(0.0, 0.0, seconds / tick_count)

    def _check_time_limit(self) -> None:
        if self._time_limit is not None and self._base.time - self._start_time > self._time_limit:
            raise NavigationFailure(
                ErrorCode.STEP_LIMIT, f"exceeded time_limit={self._time_limit:g} simulated seconds"
            )
