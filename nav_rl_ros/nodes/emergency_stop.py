"""Client of the base driver's emergency_stop service. Imports are minimal to keep startup latency low."""

import math
import time

from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import SetBool

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.ros.runtime import create_wall_timer, spin_until

RESEND_PERIOD = 0.5  # seconds
POLL_PERIOD = 0.01  # seconds


def set_emergency_stop(latched: bool, timeout: float) -> str:
    """Latch or release the emergency stop within `timeout` seconds. Return the driver's response message."""
    node = Node("emergency_stop_client", start_parameter_services=False)
    client = node.create_client(SetBool, "emergency_stop")
    deadline, last_request_time = time.monotonic() + timeout, -math.inf
    futures: list[Future] = []

    def send_request() -> None:
        nonlocal last_request_time
        # Resend periodically: a response can be lost while discovery is incomplete.
        if client.service_is_ready() and time.monotonic() - last_request_time >= RESEND_PERIOD:
            last_request_time = time.monotonic()
            futures.append(client.call_async(SetBool.Request(data=latched)))

    create_wall_timer(node, POLL_PERIOD, send_request)
    spin_until(node, lambda: any(future.done() for future in futures) or time.monotonic() > deadline)
    response = next((future.result() for future in futures if future.done()), None)
    if response is None:
        service = node.resolve_service_name("emergency_stop")
        raise NavError(
            f"no response from a base driver on {service} within {timeout:g} s: "
            f"NOT {'stopped' if latched else 'released'}"
        )
    if not response.success:
        raise NavError(response.message)
    return response.message
