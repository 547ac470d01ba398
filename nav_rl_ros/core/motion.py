"""Discrete motions and their outcomes. Enum values match the ROS message constants."""

import math
from enum import IntEnum
from typing import NamedTuple


class Action(IntEnum):
    STOP = 0
    MOVE_AHEAD = 1
    MOVE_BACK = 2
    MOVE_LEFT = 3
    MOVE_RIGHT = 4
    ROTATE_LEFT = 5
    ROTATE_RIGHT = 6
    LOOK_UP = 7
    LOOK_DOWN = 8

    @property
    def translates(self) -> bool:
        return Action.MOVE_AHEAD <= self <= Action.MOVE_RIGHT


class Outcome(IntEnum):
    DONE = 0
    BLOCKED = 1
    REJECTED = 2
    ABORTED = 3


class Motion(NamedTuple):
    action: Action
    amount: float = 0.0  # metres or radians

    def __str__(self) -> str:
        amount_text = (
            f"{self.amount:.3g} m" if self.action.translates else f"{math.degrees(self.amount):.3g} deg"
        )
        return f"{self.action.name} {amount_text}"


class Result(NamedTuple):
    outcome: Outcome
    message: str = ""


LATTICE_STEP = 0.5
# In the column order of the scene dumps of Zhu et al. (2017).
LATTICE_MOTIONS = (
    Motion(Action.MOVE_AHEAD, LATTICE_STEP),
    Motion(Action.ROTATE_RIGHT, math.pi / 2),
    Motion(Action.ROTATE_LEFT, math.pi / 2),
    Motion(Action.MOVE_BACK, LATTICE_STEP),
)
