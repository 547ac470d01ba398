"""General models of each format version load and reproduce the outputs of release 0.2.0.

Trained weights take 2 MB, so the fixture lists only their names and shapes, and the values are sampled here.
"""

import json
import math
import shutil

import numpy as np
import pytest
import safetensors.numpy
from support import FIXTURES

from nav_rl_ros.core.observation import Scan
from nav_rl_ros.networks.feature_batch import FeatureBatch
from nav_rl_ros.networks.pose_likelihood import PoseLikelihood
from nav_rl_ros.perception.onnx_inference import load_onnx_functions
from nav_rl_ros.storage.model import CONFIG_FILENAME, WEIGHTS_FILENAME, load_model, save_model


def read_shapes(version):
    return json.loads((FIXTURES / version / "general_model/shapes.json").read_text())


def load_with_sampled_weights(version, tmp_path):
    model_directory = shutil.copytree(FIXTURES / version / "general_model", tmp_path / "general")
    rng = np.random.RandomState(0)  # unlike a Generator, stable across NumPy versions
    weights = {
        name: np.asarray(rng.normal(0, math.prod(shape[1:]) ** -0.5, shape), np.float32)
        for name, shape in read_shapes("v1").items()
    }
    # Version 2 lists the same weights in the same order, without the actor's, which come first.
    names = list(read_shapes(version))
    weights = dict(zip(names, list(weights.values())[-len(names) :], strict=True))
    safetensors.numpy.save_file(weights, model_directory / WEIGHTS_FILENAME)
    return load_model(model_directory)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_pose_likelihood_matches_released_outputs(version, tmp_path):
    compute_descriptors, predict_likelihood = load_onnx_functions(
        load_with_sampled_weights(version, tmp_path)
    )
    feature_maps = np.random.RandomState(1).normal(size=(2, 8, 8, 256))
    scan = Scan(np.linspace(-0.3, 1, 90), np.linspace(0.5, 4, 90))
    frame_features, frame_tangents, scan_depths = FeatureBatch.from_feature_map(
        feature_maps[0], np.array([0.8, 0.6]), scan
    )
    goal_features, goal_tangents, _ = FeatureBatch.from_feature_map(feature_maps[1], np.array([0.4, 0.5]))
    likelihood = PoseLikelihood(
        *predict_likelihood(
            *compute_descriptors(frame_features),
            frame_tangents,
            scan_depths,
            *compute_descriptors(goal_features),
            goal_tangents,
        )
    )
    poses = np.array([[0, 0, 0, 1], [1, 0, 0, 1], [0, -2, 0.5, 1], [-3, 1, -2, 1]]).T[None]
    assert likelihood.compute_log_ratios(poses)[0].tolist() == pytest.approx(
        [1.795, 0.606, -1.003, 1.246], abs=2e-3
    )


def test_v1_general_model_is_saved_as_version_2(tmp_path):
    save_model(tmp_path, model := load_with_sampled_weights("v1", tmp_path))
    config = json.loads((tmp_path / CONFIG_FILENAME).read_text())
    assert config["format_version"] == 2 and "motions" not in config
    np.testing.assert_equal(load_model(tmp_path).weights, model.weights)
