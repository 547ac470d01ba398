import subprocess
import time
from pathlib import Path

from nav_rl_ros.nodes.processes import NAV_RL_COMMAND
from nav_rl_ros.ros.qos import RELIABLE

FIXTURES = Path(__file__).with_name("fixtures")


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.01)
    return value


def collect_messages(node, message_type, topic, qos=RELIABLE):
    """Subscribe to `topic`, and return the list to which received messages are appended."""
    messages = []
    node.create_subscription(message_type, topic, messages.append, qos)
    return messages


def call_service(node, service_type, service_name, **request_fields):
    client = node.create_client(service_type, service_name)
    assert client.wait_for_service(60), f"service {service_name} is not available"
    for _ in range(4):  # the first response can be lost if discovery is incomplete
        if (response := client.call(service_type.Request(**request_fields), timeout_sec=15)) is not None:
            return response
    raise AssertionError(f"service {service_name} did not respond")


def run_cli(*arguments, **run_kwargs):
    command = [*NAV_RL_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=280, check=False, **run_kwargs)
