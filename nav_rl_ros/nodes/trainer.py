"""Trainer node: collects experience over ROS topics and trains on it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from rclpy.node import Node

from nav_rl_ros.nodes.processes import (
    check_processes_alive,
    get_namespace_args,
    make_unique_namespace,
    run_nav_rl_process,
)
from nav_rl_ros.nodes.settings import TrainerSettings
from nav_rl_ros.ros.heartbeat import get_simulator_prefixes
from nav_rl_ros.ros.runtime import SettingsNode, declare_settings, publish_diagnostics
from nav_rl_ros.ros.simulator_pool import SimulatorPool
from nav_rl_ros.ros.topic_environment import SimulatorPoolConfig, TopicEnvironment


class TrainerNode(SettingsNode):
    def __init__(self, overrides: Mapping[str, Any]) -> None:
        super().__init__("trainer")
        self.settings = declare_settings(self, TrainerSettings, overrides)
        self.get_status_message = lambda: "starting"
        publish_diagnostics(self, lambda: (True, self.get_status_message()))

    def create_environment(
        self, pool_config: SimulatorPoolConfig, episode_indices: Sequence[int]
    ) -> TopicEnvironment:
        """Create one worker's environment on a dedicated node, so that workers never block each other."""
        node = Node(
            f"{self.get_name()}_worker{episode_indices[0]}",
            namespace=self.get_namespace(),
            use_global_arguments=False,
            start_parameter_services=False,
        )
        return TopicEnvironment(node, pool_config, episode_indices)


@contextmanager
def run_bridge_process(
    episode_count: int, camera_height: float, timeout: float, *options: str
) -> Iterator[SimulatorPoolConfig]:
    """Run `nav-rl sim` with `options` as a child process, with one simulator per parallel episode."""
    namespace, pool = make_unique_namespace(), SimulatorPool(episode_count, log=lambda _: None)
    pool.register_bridge(namespace, get_simulator_prefixes(f"{namespace}/", episode_count))
    with run_nav_rl_process(
        "sim", *options, f"--simulators={episode_count}", *get_namespace_args(namespace)
    ) as process:
        yield SimulatorPoolConfig(pool, camera_height, timeout, partial(check_processes_alive, process))
