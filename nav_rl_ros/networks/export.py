"""Regenerate the bundled ONNX graphs of the relative-pose network: python -m nav_rl_ros.networks.export

The weights are graph inputs, so all general models share one set of graphs.
"""

from pathlib import Path

import torch
from torch import Tensor, nn

from nav_rl_ros.networks.feature_batch import COLUMN_RAY_OFFSETS, FEATURE_SIZE, GRID_SIZE
from nav_rl_ros.networks.graphs import WEIGHT_PREFIX, get_graph_path
from nav_rl_ros.networks.relative_pose import APPEARANCE_SIZE, DESCRIPTOR_SIZE, RelativePoseNetwork
from nav_rl_ros.storage.atomic import atomic_write

OPSET_VERSION = 18


class _MethodWrapper(nn.Module):
    def __init__(self, network: nn.Module, method_name: str) -> None:
        super().__init__()
        self.add_module(WEIGHT_PREFIX, network)
        self._method_name = method_name

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return getattr(self.get_submodule(WEIGHT_PREFIX), self._method_name)(*inputs)


def export_graphs(output_directory: Path | None = None) -> None:
    """Write the graphs to `output_directory`. By default, replace the bundled ones."""
    descriptors = torch.ones(1, GRID_SIZE**2, DESCRIPTOR_SIZE + APPEARANCE_SIZE)
    half_fov_tangents, scan_depths = torch.ones(1, 2), torch.ones(1, GRID_SIZE, len(COLUMN_RAY_OFFSETS))
    example_inputs = {
        "compute_descriptors": (torch.ones(1, GRID_SIZE**2, FEATURE_SIZE, dtype=torch.uint8),),
        "forward": (descriptors, half_fov_tangents, scan_depths, descriptors, half_fov_tangents),
    }
    for method_name, inputs in example_inputs.items():
        path = get_graph_path(method_name)
        with atomic_write((output_directory or path.parent) / path.name) as temporary_path:
            torch.onnx.export(
                _MethodWrapper(RelativePoseNetwork(), method_name),
                tuple(map(torch.clone, inputs)),  # the tracer merges inputs that are the same tensor
                temporary_path,
                export_params=False,
                opset_version=OPSET_VERSION,
                do_constant_folding=False,
                dynamo=False,
            )


if __name__ == "__main__":
    export_graphs()
