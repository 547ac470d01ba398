import numpy as np
import pytest

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.encoder_spec import DEFAULT_ENCODER
from nav_rl_ros.core.errors import ModelError
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.evaluation.lattice import LatticeEvalConfig, evaluate_room, summarize_results
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.storage.model import load_model
from nav_rl_ros.storage.scene_set import resolve_room
from sim_bridge.backends import open_scene
from sim_bridge.settings import DEMO_SCENE


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_demo_model_succeeds_at_either_encoder_precision(precision):
    policy = make_policy(load_model("demo"), ModelSettings(encoder_precision=precision), RobotSettings())
    assert policy.feature_cache.encoder.spec.precision == precision
    room = resolve_room(DEMO_SCENE)
    metrics = summarize_results(
        [evaluate_room(policy, open_scene(room, Camera()), room, LatticeEvalConfig(1, 100), 0)]
    )
    assert metrics["success"] >= 0.99
    assert metrics["spl"] >= 0.95


def test_encoder_precision_override_requires_lattice_model():
    with pytest.raises(ModelError, match="for lattice models; general runs in int8"):
        make_policy(load_model("general"), ModelSettings(encoder_precision="float32"), RobotSettings())


def test_encoder_features_match_across_image_sizes():
    encoder = Encoder(DEFAULT_ENCODER)
    small_scene, large_scene = (open_scene(DEMO_SCENE, Camera(size, size)) for size in (224, 1000))
    features = np.array([encoder.encode(small_scene.render(pose)) for pose in small_scene.lattice.poses[:12]])
    assert np.linalg.norm(features - encoder.encode(large_scene.render()), axis=1).argmin() == 0


def test_encoder_error_names_directory_without_config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(ModelError, match=r"encoder-folder=.*missing contains no config.json"):
        Encoder(DEFAULT_ENCODER, str(tmp_path / "missing"))
