"""ONNX Runtime inference of a general model's network. Importing PyPI's torch would take 550 MB."""

from pathlib import Path

import numpy as np

from nav_rl_ros.core.errors import ModelError
from nav_rl_ros.networks.graphs import WEIGHT_PREFIX, get_graph_path
from nav_rl_ros.perception.onnx_runtime import create_session
from nav_rl_ros.storage.model import Model


class OnnxFunction:
    """One exported method of a torch network. It takes the same arguments as arrays, with batch size 1."""

    def __init__(self, graph_path: Path, model: Model) -> None:
        if not graph_path.is_file():
            raise ModelError(f"the bundled ONNX graph {graph_path} is missing: reinstall nav_rl_ros")
        self._session = create_session(graph_path)
        self._argument_names: list[str] = []
        self.weights: dict[str, np.ndarray] = {}
        for graph_input in self._session.get_inputs():
            if not graph_input.name.startswith(f"{WEIGHT_PREFIX}."):
                self._argument_names.append(graph_input.name)
                continue
            weight = model.weights.get(graph_input.name.removeprefix(f"{WEIGHT_PREFIX}."))
            if weight is None or list(weight.shape) != graph_input.shape:
                raise model.make_weight_mismatch_error()
            self.weights[graph_input.name] = weight.astype(np.float32, copy=False)

    def __call__(self, *arguments: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, self.weights | dict(zip(self._argument_names, arguments, strict=True)))


def load_onnx_functions(model: Model) -> list[OnnxFunction]:
    """Return `compute_descriptors` and `forward` of RelativePoseNetwork, with the weights of `model`."""
    functions = [OnnxFunction(get_graph_path(name), model) for name in ("compute_descriptors", "forward")]
    if len({name for function in functions for name in function.weights}) < len(model.weights):
        raise model.make_weight_mismatch_error()
    return functions
