import os

from nav_rl_ros.ros.isolation import restrict_discovery_to_localhost


def test_restrict_discovery_overrides_all_discovery_variables(monkeypatch):
    discovery_env = {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
        "ROS_STATIC_PEERS": "robot",
        "ROS_DISCOVERY_SERVER": "hub",
    }
    for name, value in discovery_env.items():
        monkeypatch.setenv(name, value)
    restrict_discovery_to_localhost()
    assert [os.environ[name] for name in discovery_env] == ["LOCALHOST", "", ""]
