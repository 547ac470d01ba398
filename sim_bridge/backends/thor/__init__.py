"""The AI2-THOR backend, built on ai2thor's Controller."""

from importlib.util import find_spec

from nav_rl_ros.core.errors import SceneError

if find_spec("ai2thor") is None:
    raise SceneError("THOR scenes require the ai2thor package; install it with `make setup THOR=1`")

from sim_bridge.backends.thor.check import check_thor
from sim_bridge.backends.thor.simulator import ThorSimulator

__all__ = ["ThorSimulator", "check_thor"]
