"""Monotonic time for timeouts, unaffected by clock adjustments and simulator restarts."""

import threading
import time
from weakref import WeakKeyDictionary

from rclpy.clock import Clock, ClockType, ROSClock
from rclpy.node import Node

from nav_rl_ros.ros.runtime import get_ros_time

_lock = threading.Lock()
_clock_states: WeakKeyDictionary[Node, tuple[float, float]] = WeakKeyDictionary()  # (last ROS time, offset)


def get_steady_time(node: Node) -> float:
    """Return monotonic seconds, which advance at the simulated rate under use_sim_time. Not for stamps."""
    if not _uses_sim_time(node.get_clock()):
        return time.monotonic()
    with _lock:
        now = get_ros_time(node)
        previous_time, offset = _clock_states.get(node, (now, 0.0))
        if now < previous_time or not previous_time:  # simulated time is zero until the first /clock message
            offset += previous_time - now
        _clock_states[node] = now, offset
    return now + offset


def get_timer_clock(node: Node) -> Clock:
    """Return the ROS clock under use_sim_time, otherwise a steady clock.

    A timer on the system clock would stall for the duration of any backward adjustment.
    """
    clock = node.get_clock()
    return clock if _uses_sim_time(clock) else Clock(clock_type=ClockType.STEADY_TIME)


def _uses_sim_time(clock: Clock) -> bool:
    return isinstance(clock, ROSClock) and clock.ros_time_is_active
