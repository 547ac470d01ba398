"""Unpickling can execute arbitrary code, and models and recordings may come from untrusted sources."""

import re
from pathlib import Path

UNPICKLING_PATTERN = re.compile(
    r"\b(import|from) (pickle|cloudpickle|dill|joblib|shelve)\b|(?<![.\w])torch\.(jit\.|hub\.)?load\("
    r"|allow_pickle=True|trust_remote_code=True|from_pretrained\((?![^)]*use_safetensors=True)"
)


def test_sources_do_not_load_pickles():
    root = Path(__file__).parents[1]
    sources = [path for package in ("nav_rl_ros", "sim_bridge") for path in (root / package).rglob("*.py")]
    assert sources
    assert [path for path in sources if UNPICKLING_PATTERN.search(path.read_text())] == []
