"""Only ros/rclpy_internals.py may use private or experimental rclpy APIs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
INTERNALS_PATH = ROOT / "nav_rl_ros/ros/rclpy_internals.py"
PRIVATE_API_PATTERN = re.compile(
    r"\.handle\b|\b_rclpy|\._parameter_overrides"
    r"|\brclpy(\.| import .*\b)(impl|experimental)\b"
    r"|\b\w*(node|executor|publisher|subscription|client|context)\._[a-z]"
)


def find_private_api_lines(path):
    return [line.strip() for line in path.read_text().splitlines() if PRIVATE_API_PATTERN.search(line)]


def test_private_rclpy_api_is_used_in_one_module():
    paths = [path for name in ("nav_rl_ros", "sim_bridge", "launch") for path in (ROOT / name).rglob("*.py")]
    lines_by_path = {path: lines for path in paths if (lines := find_private_api_lines(path))}
    assert lines_by_path.pop(INTERNALS_PATH)
    assert not lines_by_path
