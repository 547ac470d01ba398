"""The names of the bundled ONNX graphs, shared by their export and their inference."""

from pathlib import Path

from nav_rl_ros.core.paths import get_resource_path

WEIGHT_PREFIX = "network"  # of the names of the graph inputs that are weights


def get_graph_path(method_name: str) -> Path:
    """Return the path of the graph of `RelativePoseNetwork.<method_name>`."""
    return get_resource_path("models") / "onnx" / f"relative_pose.{method_name}.onnx"
