"""SimulatorClient against a lock-step bridge process."""

import time

from rclpy.node import Node
from support import wait_until

from nav_rl_ros.control.commands import MAX_COMMAND_AGE
from nav_rl_ros.core.motion import LATTICE_MOTIONS, Outcome
from nav_rl_ros.ros.simulator_client import SimulatorClient
from sim_bridge.backends import GRID_SCENE

ROTATION = LATTICE_MOTIONS[1]


def test_late_result_read_does_not_make_next_command_stale(ros_session, namespace, start_process):
    start_process("sim", f"--scene={GRID_SCENE}")
    node = Node("worker", namespace=namespace)
    client = SimulatorClient(node, "", compressed=False)

    def execute_command(command_id, delay=0.0):
        client.send_command(command_id, ROTATION)
        time.sleep(delay)
        wait_until(lambda: client.poll_result() or client.resend_command())
        return client.result.outcome

    wait_until(client.poll_connection)
    wait_until(lambda: execute_command(1) == Outcome.DONE)
    assert execute_command(2, delay=1.2 * MAX_COMMAND_AGE) == Outcome.DONE
    assert execute_command(3) == Outcome.DONE
    node.destroy_node()
