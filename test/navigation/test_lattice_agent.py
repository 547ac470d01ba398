from nav_rl_ros.core.camera import Camera, Picture
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import ErrorCode
from nav_rl_ros.evaluation.lock_step_robot import LockStepRobot
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.navigation.navigator import Navigator
from nav_rl_ros.storage.model import load_model
from sim_bridge.backends import open_scene


def test_lattice_agent_reports_lost_early_in_unknown_scene():
    navigator = Navigator(make_policy(load_model("demo"), ModelSettings(), RobotSettings()))
    kitchen = open_scene("kitchen", Camera())
    status = navigator.navigate_to_goal(
        Picture(kitchen.render(kitchen.lattice.sample_pose(0))), LockStepRobot(kitchen)
    )
    assert status.error == ErrorCode.LOST
    assert status.steps < 20
