import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from nav_rl_ros.core.errors import ModelError
from nav_rl_ros.networks.export import export_graphs
from nav_rl_ros.networks.feature_batch import FeatureBatch
from nav_rl_ros.networks.graphs import get_graph_path
from nav_rl_ros.networks.pose_likelihood import PoseLikelihood
from nav_rl_ros.networks.relative_pose import RelativePoseNetwork
from nav_rl_ros.networks.weights import restore_weights
from nav_rl_ros.perception import onnx_inference
from nav_rl_ros.perception.onnx_inference import load_onnx_functions
from nav_rl_ros.storage.model import load_model


@torch.no_grad()
def assert_outputs_match(onnx_function, torch_function, *arguments):
    """Assert that both functions return the same outputs for `arguments`, and return those."""
    outputs, expected = onnx_function(*arguments), torch_function(*map(torch.from_numpy, arguments))
    for output, expected_output in zip(
        outputs, expected if isinstance(expected, tuple) else [expected], strict=True
    ):
        np.testing.assert_allclose(
            output, expected_output, rtol=1e-3, atol=1e-3, err_msg="run python -m nav_rl_ros.networks.export"
        )
    return outputs


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("is_regenerated", [False, True], ids=["bundled", "regenerated"])
def test_onnx_graphs_match_torch_module(is_regenerated, tmp_path, monkeypatch):
    if is_regenerated:
        export_graphs(tmp_path)
        monkeypatch.setattr(
            onnx_inference, "get_graph_path", lambda name: tmp_path / get_graph_path(name).name
        )
    model, network, rng = load_model("general"), RelativePoseNetwork(), np.random.default_rng(0)
    restore_weights(network, model.weights)
    compute_descriptors, predict_likelihood = load_onnx_functions(model)
    for _ in range(5):
        frame, goal = (
            FeatureBatch.from_feature_map(rng.normal(size=(8, 8, 256)), rng.uniform(0.3, 1, 2))
            for _ in range(2)
        )
        (frame_features,), (goal_features,) = (
            assert_outputs_match(compute_descriptors, network.compute_descriptors, batch.quantized_features)
            for batch in (frame, goal)
        )
        scan_depths = rng.uniform(0.2, 8, frame.scan_depths.shape).astype(np.float32)
        outputs = assert_outputs_match(
            predict_likelihood,
            network,
            frame_features,
            frame.half_fov_tangents,
            scan_depths,
            goal_features,
            goal.half_fov_tangents,
        )
        poses = rng.normal(size=(1, 4, 9)).astype(np.float32)
        torch_log_ratios = PoseLikelihood(*map(torch.from_numpy, outputs)).compute_log_ratios(
            torch.from_numpy(poses), torch
        )
        np.testing.assert_allclose(
            PoseLikelihood(*outputs).compute_log_ratios(poses), torch_log_ratios, atol=1e-4
        )


@pytest.mark.parametrize(
    "modify_weights",
    [
        lambda weights: weights | {"head.bias": np.zeros(3)},
        lambda weights: weights | {"another.bias": np.zeros(3)},
        lambda weights: dict(list(weights.items())[1:]),
    ],
    ids=["wrong shape", "extra weight", "missing weight"],
)
def test_load_onnx_functions_rejects_mismatched_weights(modify_weights):
    model = load_model("general")
    with pytest.raises(ModelError, match="its weights do not match"):
        load_onnx_functions(replace(model, weights=modify_weights(model.weights)))


@pytest.mark.parametrize("name", ["general", "demo_robot"])
def test_policy_node_does_not_import_torch(name):
    program = f"""
import sys
from nav_rl_ros.nodes.policy import PolicyNode
from nav_rl_ros.ros.runtime import open_session
with open_session():
    PolicyNode({{"model": "{name}"}})
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-P", "-c", program], check=True, timeout=100)
