"""int8 quantization of the encoder, on a small ResNet whose stem has an outlier channel, like ResNet-50."""

import numpy as np
import pytest
import torch
from transformers import ResNetConfig, ResNetModel, ViTConfig, ViTModel

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.encoder_spec import EncoderSpec
from nav_rl_ros.networks.encoder_export import export_encoder
from nav_rl_ros.networks.quantization.equalization import equalize_model, supports_equalization
from nav_rl_ros.networks.quantization.gptq import MAX_WEIGHT_LEVEL, round_weights
from nav_rl_ros.perception.encoder import Encoder
from sim_bridge.backends import open_scene

OUTLIER_GAIN = 9


@pytest.fixture(autouse=True)
def seed_torch():
    with torch.no_grad(), torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def make_resnet(layer_type="bottleneck", first_width=64):
    sizes = {"embedding_size": 16, "hidden_sizes": [first_width, 96], "depths": [2, 2]}
    model = ResNetModel(ResNetConfig(layer_type=layer_type, **sizes)).eval()
    model.embedder.embedder.normalization.weight[0] = OUTLIER_GAIN
    return model


@pytest.mark.parametrize("layer_type", ["bottleneck", "basic"])
def test_equalization_equalizes_channels_and_preserves_features(layer_type):
    model, images = make_resnet(layer_type), torch.randn(4, 3, 32, 32)
    before = model(images, output_hidden_states=True).hidden_states
    equalize_model(model, lambda: model(images))
    after = model(images, output_hidden_states=True).hidden_states
    torch.testing.assert_close(after[-1], before[-1], atol=1e-3, rtol=1e-3)
    maxima_before, maxima_after = (states[0].amax((0, 2, 3)) for states in (before, after))
    assert maxima_after.max() / maxima_after.median() < 1.5 < 5 < maxima_before.max() / maxima_before.median()


def test_equalization_excludes_unsupported_models_and_stages():
    assert [supports_equalization(make_resnet(), stage) for stage in (0, 1, 2, -1, -2)] == [
        False,
        False,
        True,
        True,
        False,
    ]
    assert not supports_equalization(make_resnet("basic", first_width=16), -1)
    assert not supports_equalization(torch.nn.Conv2d(3, 3, 1), -1)


@pytest.mark.parametrize("channel_count", [8, 128])  # with and without GPTQ error compensation
def test_round_weights_yields_integer_levels_with_less_error_than_round_to_nearest(channel_count):
    layer = torch.nn.Conv2d(channel_count, 16, 3, bias=False)
    inputs = 1 + torch.randn(8, 1, 1, 1) * (channel_count == 8) + 0.1 * torch.randn(8, channel_count, 12, 12)
    expected, scales = layer(inputs), layer.weight.abs().amax((1, 2, 3), keepdim=True) / MAX_WEIGHT_LEVEL
    round_to_nearest_output = torch.nn.functional.conv2d(inputs, (layer.weight / scales).round() * scales)
    round_weights(lambda: [layer(image[None]) for image in inputs])
    levels = layer.weight / scales
    torch.testing.assert_close(levels, levels.round(), atol=1e-3, rtol=0)
    assert (levels.abs().amax((1, 2, 3)).round() == MAX_WEIGHT_LEVEL).all()
    assert (layer(inputs) - expected).norm() < 0.3 * (round_to_nearest_output - expected).norm()


@pytest.fixture
def compute_features(tmp_path, monkeypatch, capfd):
    """Return a function that exports a model, asserts that it loads without warnings, and encodes 8 views."""
    scene, path = open_scene("bathroom", Camera(64, 64)), tmp_path / "onnx"
    monkeypatch.setattr("nav_rl_ros.perception.encoder.ensure_encoder_exported", lambda *_: path)

    def export_and_encode(model, precision):
        model.save_pretrained(tmp_path)
        spec = EncoderSpec(name=str(tmp_path), size=64, stage=-1, precision=precision)
        export_encoder(spec, spec.name, path)
        capfd.readouterr()
        encoder = Encoder(spec)
        assert not capfd.readouterr().err
        return np.array([encoder.encode(scene.render(pose)) for pose in scene.lattice.poses[:8]])

    return export_and_encode


def test_calibration_reduces_quantization_error(compute_features, monkeypatch):
    model = make_resnet()
    first_block = model.encoder.stages[0].layers[0]
    for consumer in (first_block.layer[0], first_block.shortcut):
        consumer.convolution.weight[:, 0] /= OUTLIER_GAIN
    expected, calibrated = compute_features(model, "float32"), compute_features(model, "int8")
    monkeypatch.setattr(EncoderSpec, "needs_calibration", False)
    assert np.linalg.norm(calibrated - expected) < 0.7 * np.linalg.norm(
        compute_features(model, "int8") - expected
    )


def test_transformer_quantization_tolerates_outlier_activation(compute_features):
    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = ViTModel(ViTConfig(image_size=64, patch_size=8, **sizes))
    model.embeddings.cls_token[..., 0] = 500
    expected, quantized = compute_features(model, "float32"), compute_features(model, "int8")
    assert 0 < np.linalg.norm(quantized - expected) < 0.1 * np.linalg.norm(expected - expected.mean(0))
