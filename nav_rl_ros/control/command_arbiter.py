"""The base driver's state machine, which accepts, executes and aborts motion commands."""

import math
from typing import Protocol

from nav_rl_ros.control.base_controller import (
    ZERO_VELOCITY,
    BaseController,
    Velocity,
    get_unsupported_motion_reason,
)
from nav_rl_ros.control.commands import Command, ResultCache
from nav_rl_ros.core.motion import Action, Outcome, Result
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings

START_TIMEOUT = 1.0  # s that a command waits for inputs that are still being discovered
TELEOP_TIMEOUT = 1.0  # s for which a nonzero teleoperation velocity inhibits motion
STOP_REPEAT_COUNT = 2  # the base may subscribe with best-effort reliability
EMERGENCY_STOP_REASON = "the emergency stop is latched; release it with `nav-rl stop --release`"
HAZARD_REASON = "the hazard topic reports a bumper or cliff event"
TELEOP_REASON = "a person (teleoperation) or another node is commanding the base"


class BaseInterface(Protocol):
    """The arbiter's I/O: sensor inputs, velocity commands and motion results."""

    @property
    def odometry(self) -> Pose: ...

    @property
    def scan(self) -> Scan | None: ...

    def get_fault(self) -> str:
        """Return a description of a missing or stale input, or "" if there is none."""

    def get_base_time(self) -> float:
        """Return the time in seconds on the odometry's clock."""

    def send_velocity(self, velocity: Velocity) -> None: ...

    def send_result(self, command_id: int, result: Result, end_time: float) -> None: ...


class CommandArbiter:
    """Call `tick` every CONTROL_PERIOD. No velocity is sent while idle."""

    def __init__(self, robot: RobotSettings, base: BaseInterface) -> None:
        self._base, self._max_step = base, robot.max_step
        self._controller, self._result_cache = BaseController(robot), ResultCache[tuple[Result, float]]()
        self.active_command: Command | None = None
        self._accept_time = 0.0
        self._is_moving = self._had_fault = False
        self._velocity, self._pending_stop_count = ZERO_VELOCITY, 0
        self._inhibit_reasons: list[str] = []
        self._last_teleop_time = -math.inf

    def get_inhibit_reason(self, now: float) -> str:
        """Return why motion is inhibited at `now`, or "" if it is not."""
        if self._inhibit_reasons:
            return self._inhibit_reasons[-1]
        return TELEOP_REASON if 0 <= now - self._last_teleop_time < TELEOP_TIMEOUT else ""

    def set_inhibit(self, reason: str, is_active: bool) -> None:
        """Set or clear a motion inhibit. Setting aborts the active command; clearing does not resume it."""
        if is_active and reason not in self._inhibit_reasons:
            self._inhibit_reasons.append(reason)
            self.abort(reason)
        elif not is_active and reason in self._inhibit_reasons:
            self._inhibit_reasons.remove(reason)

    def yield_to_teleop(self, velocity: Velocity, now: float) -> None:
        self.abort(TELEOP_REASON)
        if velocity != ZERO_VELOCITY:
            self._last_teleop_time = now
            self._pending_stop_count = 0  # repeated stops would override the teleoperation velocity

    def abort(self, reason: str) -> None:
        self._finish_command(Result(Outcome.ABORTED, reason))

    def submit(self, command: Command, now: float) -> None:
        if cached_result := self._result_cache.get(command):
            self._base.send_result(command.id, *cached_result)
        elif command.stamp and self.active_command and command[:2] == self.active_command[:2]:
            pass  # a retransmission of the active command, whose result is sent on completion
        elif command.action == Action.STOP:
            self.abort("pre-empted by STOP")
            self._report_result(command, Result(Outcome.DONE))
        elif reason := self._get_rejection_reason(command, now):
            self._report_result(command, Result(Outcome.REJECTED, reason))
        else:
            self.active_command, self._accept_time = command, now

    def tick(self, now: float) -> None:
        if self.active_command and not self._is_moving:
            self._try_start_command(self.active_command, now)
        if self._is_moving:
            self._update_controller(now)
        elif self._pending_stop_count:
            self._pending_stop_count -= 1
            self._base.send_velocity(ZERO_VELOCITY)

    def _get_rejection_reason(self, command: Command, now: float) -> str:
        return (
            command.get_rejection_reason(self._base.get_base_time(), self._max_step)
            or get_unsupported_motion_reason(command.motion)
            or self.get_inhibit_reason(now)
            or (f"motion {self.active_command.id} is still running" if self.active_command else "")
        )

    def _try_start_command(self, command: Command, now: float) -> None:
        if fault := self._base.get_fault():
            if now - self._accept_time > START_TIMEOUT:
                self._finish_command(Result(Outcome.REJECTED, fault))
        # Validate again: the command's age is unknown until the driver has received odometry.
        elif reason := command.get_rejection_reason(self._base.get_base_time(), self._max_step):
            self._finish_command(Result(Outcome.REJECTED, reason))
        else:
            self._controller.start(command.motion, self._base.odometry, now)
            self._is_moving, self._had_fault = True, False

    def _update_controller(self, now: float) -> None:
        fault = self._base.get_fault()
        # Require a fault on two consecutive ticks: after a process stall, new input may still be queued.
        if fault and self._had_fault:
            self.abort(fault)
            return
        self._had_fault = bool(fault)
        output = self._controller.update(self._base.odometry, self._base.scan, now)
        if isinstance(output, Result):
            self._finish_command(output)
        else:
            self._velocity = output
            self._base.send_velocity(output)

    def _finish_command(self, result: Result) -> None:
        if self._is_moving:
            self._base.send_velocity(ZERO_VELOCITY)
            is_stationary = result.outcome == Outcome.DONE and self._velocity == ZERO_VELOCITY
            self._is_moving, self._velocity = False, ZERO_VELOCITY
            self._pending_stop_count = 0 if is_stationary else STOP_REPEAT_COUNT
        if command := self.active_command:
            self.active_command = None
            self._report_result(command, result)

    def _report_result(self, command: Command, result: Result) -> None:
        stamped_result = (result, self._base.get_base_time())
        self._result_cache.put(command, stamped_result)
        self._base.send_result(command.id, *stamped_result)
