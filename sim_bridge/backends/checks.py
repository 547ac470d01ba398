"""Input validation shared by all backends."""

import math

from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.motion import Motion, Outcome, Result
from nav_rl_ros.core.pose import Pose

MAX_COORDINATE = 1e6  # meters; much larger values overflow in rendering and rounding


def validate_pose(pose: Pose) -> Pose:
    if not all(abs(value) < MAX_COORDINATE for value in pose):
        raise SceneError(f"pose={tuple(pose)} must be finite, with magnitudes below {MAX_COORDINATE:g}")
    return pose


def get_motion_rejection(motion: Motion) -> Result | None:
    if 0 <= motion.amount < math.inf:
        return None
    return Result(Outcome.REJECTED, f"amount={motion.amount} must be finite and non-negative")
