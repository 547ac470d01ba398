import pytest

from nav_rl_ros.control.emergency_stop import EmergencyStopFile
from nav_rl_ros.core.errors import NavError


def test_emergency_stop_file_is_set_when_unreadable(tmp_path, monkeypatch):
    assert not EmergencyStopFile("/").is_set()
    monkeypatch.setenv(
        "ROS_HOME", str(tmp_path / ("x" * 300))
    )  # unlike a permission error, also affects root
    assert EmergencyStopFile("/").is_set()
    with pytest.raises(NavError, match="can't remove"):
        EmergencyStopFile("/").clear()
