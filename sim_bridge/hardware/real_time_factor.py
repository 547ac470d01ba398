"""Limits the real-time factor so that the nodes controlling the robot keep up with simulated time."""

TIME_STEP = 0.05  # simulated seconds
DRIVER_TIMEOUT = 1.0  # wall-clock seconds
SETTLING_STEPS = 10


def compute_step_duration(speed: float, has_driver: bool, steps_since_command: int, is_moving: bool) -> float:
    """Return the wall-clock seconds between the last step and the next, at real-time factor `speed`."""
    if speed <= 1 or not has_driver or steps_since_command == 0:
        return TIME_STEP / speed
    # The base driver publishes one velocity per step, so waiting for it keeps both in lock-step.
    if steps_since_command == 1:
        return DRIVER_TIMEOUT if is_moving else TIME_STEP
    if not is_moving and steps_since_command <= SETTLING_STEPS:
        return TIME_STEP / speed
    # The policy is computing an action. Run in real time, so that its timeouts match a real robot's.
    return TIME_STEP
