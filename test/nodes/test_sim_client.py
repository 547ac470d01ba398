import time
from contextlib import closing

from std_srvs.srv import Trigger

from nav_rl_ros.nodes.client import NavClient
from nav_rl_ros.nodes.sim_client import DEADLINE_CHECK_PERIOD_S, SimClient


def test_cancel_goal_after_cancels_only_after_simulated_deadline(ros_session, namespace):
    with closing(NavClient(namespace)) as client:
        sim_client, requests = SimClient(client), []
        client.node.create_service(
            Trigger, "cancel", lambda request, response: requests.append(request) or response
        )
        with sim_client.cancel_goal_after(10.0):
            end_time = time.monotonic() + 3 * DEADLINE_CHECK_PERIOD_S
            client.wait_until(lambda: time.monotonic() > end_time, "cancel")
            assert not requests
            sim_client.sim_time = 10.1
            client.wait_until(lambda: bool(requests), "cancel")
