"""Closed-loop controller that converts one discrete motion into velocity commands, using odometry."""

import math
from typing import NamedTuple

from nav_rl_ros.control.collision_monitor import TraversedSegment, compute_free_distance, has_scan_coverage
from nav_rl_ros.core.motion import Action, Motion, Outcome, Result
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import MAX_POSITION_JUMP, MAX_YAW_JUMP, Pose, wrap_angle
from nav_rl_ros.core.robot_settings import RobotSettings

CONTROL_PERIOD = 0.05  # s
APPROACH_GAIN = 3.0  # 1/s; low enough for a base with 0.2 s of command latency
DECELERATION_FRACTION = 0.7  # of the acceleration limit; the remainder corrects tracking error
HEADING_GAIN = 2.0  # 1/s
LOOKAHEAD_DISTANCE = 0.5  # m along the reference line, for cross-track correction
STANDSTILL_DURATION = 0.15  # s without movement before a motion is complete
STALL_TIMEOUT = 1.5  # s without progress before a motion is BLOCKED
DEADLINE_MARGIN = 10.0  # s; a motion is BLOCKED after twice its estimated duration plus this margin
MAX_HEADING_ERROR = math.radians(45)  # during a translation
MAX_SHORTFALL = 0.05  # m; a motion that exceeds the free distance by less runs as far as possible
MAX_OVERSHOOT = 0.1  # m; overshoot is corrected without a collision check in the opposite direction
MAX_TIME_JUMP = 10.0  # s between consecutive updates
ACTION_SIGNS = {Action.MOVE_AHEAD: 1, Action.MOVE_BACK: -1, Action.ROTATE_LEFT: 1, Action.ROTATE_RIGHT: -1}


class Velocity(NamedTuple):
    linear: float = 0.0
    angular: float = 0.0


ZERO_VELOCITY = Velocity()


class _AxisLimits(NamedTuple):
    """Limits of the linear axis (metres) or the angular axis (radians)."""

    max_speed: float
    max_acceleration: float
    min_speed: float  # motor deadband
    stop_threshold: float  # error at which the controller commands zero velocity
    goal_tolerance: float  # error accepted at standstill

    def compute_approach_speed(self, remaining: float) -> float:
        """Return a signed speed from which the base can stop within `remaining`."""
        braking_speed = math.sqrt(2 * DECELERATION_FRACTION * self.max_acceleration * abs(remaining))
        speed = max(min(braking_speed, APPROACH_GAIN * abs(remaining)), self.min_speed)
        return math.copysign(min(speed, self.max_speed), remaining)

    def estimate_duration(self, amount: float) -> float:
        """Return the approximate seconds needed to cover `amount`, from standstill to standstill."""
        return amount / self.max_speed + math.sqrt(amount / self.max_acceleration)

    def clamp_speed(self, desired_speed: float, current_speed: float, dt: float) -> float:
        max_change = self.max_acceleration * dt
        return min(
            max(desired_speed, current_speed - max_change, -self.max_speed),
            current_speed + max_change,
            self.max_speed,
        )


def get_unsupported_motion_reason(motion: Motion) -> str:
    """Return why a differential drive cannot execute `motion`, or "" if it can."""
    if motion.action in ACTION_SIGNS:
        return ""
    return f"a differential drive does not support action {motion.action.name}"


class BaseController:
    """Call `start`, then `update` every CONTROL_PERIOD. On a Result, command ZERO_VELOCITY immediately."""

    def __init__(self, robot: RobotSettings) -> None:
        self._radius = robot.radius
        self._linear_limits = _AxisLimits(
            robot.max_speed,
            robot.max_acceleration,
            min_speed=0.025,
            stop_threshold=0.004,
            goal_tolerance=0.012,
        )
        self._angular_limits = _AxisLimits(
            robot.max_turn_rate,
            robot.max_turn_acceleration,
            min_speed=0.05,
            stop_threshold=math.radians(0.2),
            goal_tolerance=math.radians(0.6),
        )
        self._traversed_segment = TraversedSegment()

    def start(self, motion: Motion, odometry: Pose, now: float) -> None:
        self._is_translation, self._sign = motion.action.translates, ACTION_SIGNS[motion.action]
        self._amount = motion.amount
        self._limits = self._linear_limits if self._is_translation else self._angular_limits
        self._start_pose = self._last_pose = odometry
        self._is_retracing = all(
            self._traversed_segment.contains_pose(pose, now) for pose in (odometry, odometry.after(motion))
        )
        if motion.action == Action.MOVE_AHEAD:
            self._traversed_segment.start_or_extend(odometry, now)
        self._velocity = ZERO_VELOCITY
        self._progress = self._progress_at_last_movement = 0.0
        self._last_update_time = self._last_movement_time = now
        self._deadline = now + 2 * self._limits.estimate_duration(self._amount) + DEADLINE_MARGIN
        self._is_stopping = False
        self._last_scan: Scan | None = None
        self._max_free_progress = math.inf
        self._has_scan_coverage = False

    def update(self, odometry: Pose, scan: Scan | None, now: float) -> Velocity | Result:
        """Return the next velocity command, or the Result once the motion has ended.

        `scan` is the latest scan; it is None only if the robot has no scanner.
        """
        if (
            odometry.distance_to(self._last_pose) > MAX_POSITION_JUMP
            or odometry.angle_to(self._last_pose) > MAX_YAW_JUMP
        ):
            return Result(Outcome.ABORTED, f"the odometry jumped from {self._last_pose} to {odometry}")
        if now - self._last_update_time > MAX_TIME_JUMP:
            return Result(Outcome.ABORTED, f"the clock jumped by {now - self._last_update_time:.1f} s")
        # Clamp dt so that a delayed update does not cause a velocity step.
        dt = min(max(now - self._last_update_time, 0.0), 2 * CONTROL_PERIOD)
        offset = self._update_progress(odometry, now)
        remaining = self._amount - self._progress
        if self._is_translation and remaining < -MAX_OVERSHOOT:
            return Result(Outcome.ABORTED, f"the base overshot by {-remaining:.2f} m, or the odometry jumped")
        if self._is_translation and (collision_reason := self._check_collision(scan, remaining)):
            is_within_tolerance = abs(remaining) <= self._limits.goal_tolerance
            return Result(Outcome.DONE) if is_within_tolerance else Result(Outcome.BLOCKED, collision_reason)
        if tracking_fault := self._get_tracking_fault(offset, now):
            return Result(Outcome.BLOCKED, tracking_fault)

        speed = self._velocity.linear if self._is_translation else self._velocity.angular
        self._is_stopping |= (
            abs(remaining) <= self._limits.stop_threshold or self._sign * speed * remaining < 0
        )
        if (
            self._is_stopping
            and self._velocity == ZERO_VELOCITY
            and now - self._last_movement_time >= STANDSTILL_DURATION
        ):
            if abs(remaining) <= self._limits.goal_tolerance:
                return Result(Outcome.DONE)
            self._is_stopping = False
        desired_velocity = ZERO_VELOCITY if self._is_stopping else self._compute_velocity(remaining, offset)
        self._velocity = Velocity(
            self._linear_limits.clamp_speed(desired_velocity.linear, self._velocity.linear, dt),
            self._angular_limits.clamp_speed(desired_velocity.angular, self._velocity.angular, dt),
        )
        return self._velocity

    def _update_progress(self, odometry: Pose, now: float) -> Pose:
        """Update the progress along the motion and return `odometry` relative to the start pose."""
        offset = odometry.relative_to(self._start_pose)
        if self._is_translation:
            self._progress = self._sign * offset.x
            if self._sign > 0:
                self._traversed_segment.add_pose(odometry, now)
        else:
            self._progress += self._sign * wrap_angle(odometry.yaw - self._last_pose.yaw)
        # Negative progress counts as a stall, because that direction is not checked for collisions.
        if (
            self._progress > 0
            and abs(self._progress - self._progress_at_last_movement) > self._limits.stop_threshold / 2
        ):
            self._progress_at_last_movement, self._last_movement_time = self._progress, now
        self._last_pose, self._last_update_time = odometry, now
        return offset

    def _check_collision(self, scan: Scan | None, remaining: float) -> str:
        """Return why translating by `remaining` metres is unsafe, or "" if it is safe."""
        heading, direction = (0.0, "ahead") if self._sign > 0 else (math.pi, "behind")
        if scan is not None and scan is not self._last_scan:
            self._last_scan, self._has_scan_coverage = scan, has_scan_coverage(scan, heading)
            self._max_free_progress = self._progress + compute_free_distance(
                scan.points(), self._radius, heading
            )
        free_distance = self._max_free_progress - self._progress
        if free_distance <= 0 or free_distance < remaining - MAX_SHORTFALL:
            return f"an obstacle is in the path, {max(free_distance, 0):.2f} m {direction}"
        if self._sign < 0 and not (self._has_scan_coverage or self._is_retracing):
            return "the area behind the base is not known to be clear: it has no scan coverage"
        if self._sign > 0 and scan is not None and not self._has_scan_coverage:
            return "the scan has too few valid ranges ahead"
        return ""

    def _get_tracking_fault(self, offset: Pose, now: float) -> str:
        """Return how the base fails to track the velocity commands, or "" if it tracks them."""
        if self._is_translation and abs(offset.yaw) > MAX_HEADING_ERROR:
            return (
                f"the heading error of {math.degrees(offset.yaw):.0f} deg exceeds the limit for a translation"
            )
        if now - self._last_movement_time <= STALL_TIMEOUT and now <= self._deadline:
            return ""
        if self._progress < -self._limits.goal_tolerance:
            return "the base moves in the opposite direction; check the signs of its velocities and odometry"
        return "the base makes no progress"

    def _compute_velocity(self, remaining: float, offset: Pose) -> Velocity:
        speed = self._sign * self._limits.compute_approach_speed(
            min(remaining, self._max_free_progress - self._progress)
        )
        if not self._is_translation:
            return Velocity(angular=speed)
        # Cross-track correction is scaled down near the goal, where heading error has priority.
        desired_yaw = (
            -self._sign * offset.y / LOOKAHEAD_DISTANCE * min(abs(remaining) / LOOKAHEAD_DISTANCE, 1.0)
        )
        return Velocity(speed, HEADING_GAIN * (desired_yaw - offset.yaw))
