from functools import partial

import pytest
from fault_harness import enter_network_namespace, run_cli, run_with_fault
from hosts import create_host_pair
from support import FIXTURES

from nav_rl_ros.perception.encoder import ensure_encoder_exported
from nav_rl_ros.storage.model import load_model

MODEL_PATH, SCENE_PATH = FIXTURES / "v1/lattice_model", FIXTURES / "v1/lattice.h5"


@pytest.fixture
def evaluate_offline(tmp_path, monkeypatch):
    def run_evaluation():
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        with create_host_pair() as (host, _):
            return run_with_fault(
                partial(enter_network_namespace, host),
                run_cli,
                "evaluate",
                "--model",
                MODEL_PATH,
                "--scene",
                SCENE_PATH,
                "--episodes=1",
            )

    return run_evaluation


def test_evaluate_succeeds_offline_with_cached_encoder(evaluate_offline):
    ensure_encoder_exported(load_model(MODEL_PATH).config.encoder)
    result = evaluate_offline()
    assert result.exit_code == 0, result.stderr


def test_evaluate_suggests_encoder_folder_offline_without_cache(evaluate_offline, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    result = evaluate_offline()
    assert result.exit_code == 1 and "Traceback" not in result.stderr
    assert "Without network access, set --encoder-folder" in result.stderr.splitlines()[-1]
    assert not list(tmp_path.rglob("*.onnx"))
