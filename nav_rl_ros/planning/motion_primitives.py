"""The planner's discrete motions. A primitive is a rotation to one of HEADINGS, followed by one step."""

import math

import numpy as np

from nav_rl_ros.core.motion import Action, Motion
from nav_rl_ros.core.pose import wrap_angle

HEADING_RESOLUTION_DEG = 5
STEP_LENGTHS = (0.1, 0.25, 0.5)  # metres
ROTATION_ANGLES_DEG = (5, 15, 30, 45, 90)
MOTIONS = (
    *(Motion(Action.MOVE_AHEAD, length) for length in STEP_LENGTHS),
    *(
        Motion(action, math.radians(angle))
        for action in (Action.ROTATE_LEFT, Action.ROTATE_RIGHT)
        for angle in ROTATION_ANGLES_DEG
    ),
)
HEADINGS = np.radians(np.arange(0, 360, HEADING_RESOLUTION_DEG, dtype=np.float32))  # relative to the robot


def _plan_rotations() -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum rotation count for each heading, and the first motion index of each primitive."""
    angles = [*ROTATION_ANGLES_DEG, *(-angle for angle in ROTATION_ANGLES_DEG)]
    rotations = dict(enumerate(angles, start=len(STEP_LENGTHS)))
    plans: dict[int, list[int]] = {0: []}
    for heading in sorted(range(-180, 181, HEADING_RESOLUTION_DEG), key=abs)[1:]:
        # Limit the overshoot: with actuation error, a large one could oscillate indefinitely.
        candidates = [(index, angle) for index, angle in rotations.items() if 0 < angle / heading < 1.5]
        plans[heading] = min(
            ([index, *plans[heading - angle]] for index, angle in reversed(candidates)), key=len
        )
    ordered_plans = [plans[(heading + 180) % 360 - 180] for heading in range(0, 360, HEADING_RESOLUTION_DEG)]
    step_indices = range(len(STEP_LENGTHS))
    first_motions = [[plan[0] if plan else index for index in step_indices] for plan in ordered_plans]
    return np.array([len(plan) for plan in ordered_plans], np.float32), np.array(first_motions)


TURN_COUNTS, FIRST_MOTIONS = _plan_rotations()


def compute_motion_logits(primitive_scores: np.ndarray) -> np.ndarray:
    """Return, for each of MOTIONS, the best of the (HEADINGS, STEP_LENGTHS) scores that starts with it."""
    logits = np.full(len(MOTIONS), -np.inf)
    np.maximum.at(logits, FIRST_MOTIONS, primitive_scores)
    return logits


def compute_rotation_logits(angle: float) -> np.ndarray:
    """Return logits that allow only the first motion of a rotation by `angle`, or the smallest rotation."""
    heading_index = round(math.degrees(wrap_angle(angle)) / HEADING_RESOLUTION_DEG) or 1
    return np.where(np.arange(len(MOTIONS)) == FIRST_MOTIONS[heading_index, 0], 0, -np.inf)
