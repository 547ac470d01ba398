"""Navigation status. Enum values match the constants of NavigationStatus.msg."""

import math
from dataclasses import dataclass
from enum import IntEnum

from nav_rl_ros.core.errors import NavError


class State(IntEnum):
    IDLE = 0
    NAVIGATING = 1
    ARRIVED = 2
    FAILED = 3
    CANCELED = 4


class ErrorCode(IntEnum):
    NONE = 0
    BAD_TARGET = 1
    NOT_FOUND = 2
    STEP_LIMIT = 3
    STUCK = 4
    LOST = 5
    CAMERA_SILENT = 6
    CAMERA_FROZEN = 7
    BAD_CAMERA = 8
    BASE_SILENT = 9
    MOTION_REJECTED = 10
    MOTION_ABORTED = 11
    REPLACED = 12
    INTERNAL = 13


class NavigationFailure(NavError):
    """Terminates a navigation or a survey with an error code."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Status:
    state: State = State.IDLE
    error: ErrorCode = ErrorCode.NONE
    message: str = ""
    steps: int = 0
    estimated_distance: float = math.nan
