"""Passive diagnosis of a robot's topics for `nav-rl doctor`. It creates no publisher on any of them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rclpy.exceptions import InvalidNamespaceException, InvalidTopicNameException
from rclpy.node import Node
from rclpy.parameter import Parameter

from nav_rl_ros.core.errors import SettingsError, format_single_line
from nav_rl_ros.core.robot_settings import DEFAULT_TOPICS, RobotSettings
from nav_rl_ros.nodes.diagnostic_results import DiagnosticLevel, DiagnosticResult
from nav_rl_ros.nodes.robot_graph import RobotGraph, resolve_topic_name
from nav_rl_ros.nodes.topic_diagnostics import TopicDiagnostics

DISCOVERY_SETTLE_TIME = 1.5  # seconds to wait for further topics or robots after one robot is discovered


def diagnose_robot(
    robot_settings: RobotSettings, timeout: float
) -> tuple[list[DiagnosticResult], RobotSettings]:
    """Return the diagnostic results, and `robot_settings` adapted to the discovered topics.

    `timeout`, in seconds, applies separately to discovery and to the wait for the first messages.
    """
    try:
        for setting in DEFAULT_TOPICS:
            resolve_topic_name(getattr(robot_settings, setting), "")
        # Keep discovery_node alive: destroying the last node of a process discards its discovery data.
        with _open_node("doctor") as discovery_node:
            robot_settings = robot_settings.model_copy(
                update={"namespace": discovery_node.get_namespace().strip("/")}
            )
            graph = _discover_graph(discovery_node, robot_settings, timeout)
            draft = graph.infer_settings(robot_settings)
            remap_rules = [f"__ns:=/{draft.namespace}", f"scan:={draft.scan_topic}"]
            with _open_node("examination", *remap_rules, use_sim_time="/clock" in graph.publishers) as node:
                diagnostics = TopicDiagnostics(node, graph, draft)
                diagnostics.collect_messages(timeout)
                results = list(diagnostics.run_checks())
    except (InvalidTopicNameException, InvalidNamespaceException) as error:
        raise SettingsError(format_single_line(error)) from error
    original_values, draft = robot_settings.model_dump(), diagnostics.robot_settings
    changes = [
        DiagnosticResult(DiagnosticLevel.SET, name, f"to '{value}' instead of '{original_values[name]}'")
        for name, value in draft.model_dump().items()
        if value != original_values[name]
    ]
    return results + changes, draft


@contextmanager
def _open_node(name: str, *remap_rules: str, use_sim_time: bool = False) -> Iterator[Node]:
    arguments = ["--ros-args", *(argument for rule in remap_rules for argument in ("-r", rule))]
    overrides = [Parameter("use_sim_time", value=use_sim_time)]
    node = Node(name, cli_args=arguments, parameter_overrides=overrides, start_parameter_services=False)
    try:
        yield node
    finally:
        node.destroy_node()


def _discover_graph(node: Node, robot_settings: RobotSettings, timeout: float) -> RobotGraph:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline and not (graph := RobotGraph(node)).has_required_topics(
        graph.infer_settings(robot_settings)
    ):
        time.sleep(0.2)
    time.sleep(DISCOVERY_SETTLE_TIME)
    return RobotGraph(node)
