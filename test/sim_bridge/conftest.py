import runpy
from pathlib import Path

import pytest

from sim_bridge.settings import ThorSettings


@pytest.fixture
def fake_thor_settings(tmp_path, monkeypatch):
    """Return settings that launch fake_unity.py as Unity. Its `fault` and `pids` files are in tmp_path."""
    monkeypatch.setenv("HOME", str(tmp_path))  # each launch prunes ~/.ai2thor
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("DISPLAY", raising=False)
    launcher_path = runpy.run_path(str(Path(__file__).with_name("fake_unity.py")))["write_launcher"](tmp_path)
    return ThorSettings(thor_executable=str(launcher_path), thor_display="99")
