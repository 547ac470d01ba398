import pytest
from support import FIXTURES

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.training.envs.environment import LocalEnvironment
from sim_bridge.backends import open_scene


def test_local_environment_reopens_scene_after_failed_scene_switch():
    scene = str(FIXTURES / "v1/lattice.h5")
    environment = LocalEnvironment(lambda name: open_scene(name, Camera()), [0])
    initial_observation = environment.reset(0, scene, 3)
    with pytest.raises(SceneError):
        environment.reset(0, "missing.h5", 3)
    assert environment.reset(0, scene, 3).pose == initial_observation.pose
