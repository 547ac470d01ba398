"""TopicEnvironment returns the same observations as LocalEnvironment while bridges connect and disconnect."""

from contextlib import closing
from functools import partial

import numpy as np
from builtin_interfaces.msg import Time
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from support import wait_until

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.motion import LATTICE_MOTIONS
from nav_rl_ros.nodes.processes import get_namespace_args, run_nav_rl_process
from nav_rl_ros.ros.heartbeat import monitor_bridges
from nav_rl_ros.ros.simulator_pool import SimulatorPool
from nav_rl_ros.ros.topic_environment import SimulatorPoolConfig, TopicEnvironment
from nav_rl_ros.training.envs.environment import LocalEnvironment
from sim_bridge.backends import GRID_SCENE, open_scene

EPISODE_IDS = range(4)


def test_episodes_migrate_to_bridge_with_offset_clock(node, namespace, start_process):
    pool, rng = SimulatorPool(len(EPISODE_IDS), print), np.random.default_rng(0)
    monitor_bridges(node, pool, Camera())
    local = LocalEnvironment(partial(open_scene, camera=Camera()), EPISODE_IDS)
    config = SimulatorPoolConfig(pool, Camera.mount_height, timeout=60)

    def assert_random_steps_match():
        for actions in rng.integers(len(LATTICE_MOTIONS), size=(10, len(EPISODE_IDS))):
            motions = [LATTICE_MOTIONS[action] for action in actions]
            for actual, expected in zip(remote.step(motions), local.step(motions), strict=True):
                assert actual.pose.key == expected.pose.key
                assert np.array_equal(actual.image, expected.image)

    def get_active_bridges():
        return {slot.bridge_name for slot in pool.slots if slot.episode_state}

    clock_publisher = node.create_publisher(Clock, "clock", 1)
    node.create_timer(0.1, lambda: clock_publisher.publish(Clock(clock=Time(sec=2**31 - 10**6))))
    clock_args = ("-r", f"/clock:={clock_publisher.topic_name}", "-p", "use_sim_time:=true")
    first_bridge = start_process("sim", "--join", f"--scene={GRID_SCENE}", "--simulators=4")
    with closing(TopicEnvironment(Node("worker", namespace=namespace), config, EPISODE_IDS)) as remote:
        for environment in (remote, local):
            for index in EPISODE_IDS:
                environment.reset(index, GRID_SCENE, index)
        assert_random_steps_match()
        with run_nav_rl_process(
            "sim",
            "--join",
            f"--scene={GRID_SCENE}",
            "--simulators=2",
            *get_namespace_args(namespace),
            *clock_args,
        ):
            wait_until(lambda: len({slot.bridge_name for slot in pool.slots}) == 2)
            assert_random_steps_match()
            assert len(get_active_bridges()) == 2
            first_bridge.kill()
            assert_random_steps_match()
            assert len(get_active_bridges()) == 1
            assert remote.camera == Camera()
