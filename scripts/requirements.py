"""Print the requirements of the extras or dependency groups in argv, or the project's non-ROS dependencies.

The group `ros-wheels` holds the project's ROS dependencies.
"""

import sys
import tomllib
from pathlib import Path

pyproject = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
dependencies = pyproject["project"]["dependencies"]
groups = pyproject["project"]["optional-dependencies"] | pyproject["dependency-groups"]
groups["ros-wheels"] = [name for name in dependencies if name.startswith("ros-")]
groups["default"] = [name for name in dependencies if name not in groups["ros-wheels"]]
print(*(name for group in sys.argv[1:] or ["default"] for name in groups[group]), sep="\n")
