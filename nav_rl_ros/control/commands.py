"""Validation and deduplication of motion commands, shared by the bridge and the base driver."""

import math
from typing import NamedTuple

from cachetools import FIFOCache

from nav_rl_ros.core.motion import Action, Motion

MAX_COMMAND_AGE = 1.0  # s
RESULT_CACHE_SIZE = 64
_MAX_ACTION = max(Action)


class Command(NamedTuple):
    id: int
    stamp: float  # seconds on the base's clock; 0 if published from a shell
    action: int
    amount: float

    @property
    def motion(self) -> Motion:
        return Motion(Action(self.action), self.amount)

    def get_rejection_reason(self, now: float, max_distance: float, max_angle: float = math.tau) -> str:
        """Return why the command must be REJECTED, or "" if it is valid. STOP is always valid."""
        if self.action == Action.STOP:
            return ""
        if self.action > _MAX_ACTION:
            return f"there is no action {self.action}"
        limit, unit = (max_distance, "m") if Action(self.action).translates else (max_angle, "rad")
        if not 0 < self.amount <= limit + 1e-6:  # float32 may round an amount equal to the limit upward
            return f"amount must be above 0 and at most {limit:.3g} {unit}, not {self.amount:.3g}"
        if self.stamp and now - self.stamp > MAX_COMMAND_AGE:
            return f"the command is {now - self.stamp:.1f} s old: it was delayed, or stamped by another clock"
        return ""


class ResultCache[Value]:
    """Results of recent commands, so that a retransmitted command is acknowledged but not executed again."""

    def __init__(self) -> None:
        self._results: FIFOCache[tuple[int, float], Value] = FIFOCache(RESULT_CACHE_SIZE)

    def put(self, command: Command, result: Value) -> None:
        # Commands from a shell all have id 0 and stamp 0, and must not be deduplicated.
        if command.stamp:
            self._results[command.id, command.stamp] = result

    def get(self, command: Command) -> Value | None:
        return self._results.get((command.id, command.stamp))
