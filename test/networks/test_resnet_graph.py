"""The default encoder's graph, built without torch, against torch's export of the same weights."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from transformers import ResNetConfig, ResNetModel

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.encoder_spec import DEFAULT_ENCODER, EncoderSpec
from nav_rl_ros.core.errors import ModelError
from nav_rl_ros.networks.encoder_export import export_encoder
from nav_rl_ros.networks.resnet_graph import EXPECTED_CONFIG, build_resnet_graph, load_resnet_weights
from nav_rl_ros.perception.onnx_runtime import create_session
from sim_bridge.backends import open_scene

IMAGE_SIZE = 48


def make_spec(**overrides):
    return DEFAULT_ENCODER.model_copy(update={"size": IMAGE_SIZE, **overrides})


def compute_features(spec, source, graph_path):
    export_encoder(spec, source, graph_path)
    session, scene = create_session(graph_path), open_scene("bathroom", Camera(IMAGE_SIZE, IMAGE_SIZE))
    images = [scene.render(pose)[None] for pose in scene.lattice.poses[:4]]
    return np.array([session.run(None, {"image": image})[0] for image in images])


@pytest.mark.parametrize(
    ("precision", "stage", "max_relative_error"),
    # Intel MKL's square root can be one ulp off, which moves a few int8 activations by one level.
    # int8 differs from float32 by about 0.12.
    [("float32", 0, 1e-5), ("float32", -1, 1e-5), ("int8", 3, 0.02)],
)
def test_features_match_torch_export(precision, stage, max_relative_error, tmp_path, monkeypatch):
    spec = make_spec(precision=precision, stage=stage)
    export_and_encode = partial(compute_features, spec, spec.name, tmp_path / "graph.onnx")
    actual = export_and_encode()
    monkeypatch.setattr(EncoderSpec, "is_default_model", False)
    monkeypatch.setattr(EncoderSpec, "needs_calibration", False)
    expected = export_and_encode()
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) < max_relative_error * np.linalg.norm(expected)


def test_load_resnet_weights_reads_directory_saved_without_classifier(tmp_path):
    config = {key: value for key, value in EXPECTED_CONFIG.items() if key != "model_type"}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = ResNetModel(ResNetConfig(**config))
    model.save_pretrained(tmp_path)
    weights = load_resnet_weights(str(tmp_path), DEFAULT_ENCODER.revision)
    assert all(np.array_equal(weights[key], value) for key, value in model.state_dict().items())


def test_load_resnet_weights_rejects_other_architecture(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(EXPECTED_CONFIG | {"depths": [3, 4, 6, 3]}))
    with pytest.raises(ModelError, match=r"depths=\[3, 4, 6, 3\]; expected \[2, 2, 2, 2\]"):
        load_resnet_weights(str(tmp_path), DEFAULT_ENCODER.revision)


@pytest.mark.parametrize("stage", [5, -6])
def test_build_resnet_graph_rejects_stage_out_of_range(stage):
    with pytest.raises(ModelError, match=f"stage={stage} is out of range"):
        build_resnet_graph(make_spec(stage=stage), {})
