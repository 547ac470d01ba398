"""The launch files, run with ROS 2 launch if it is installed."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from nav_rl_ros.msg import NavigationStatus
from nav_rl_ros.srv import SaveTarget, SetTarget
from support import call_service, collect_messages, wait_until

from nav_rl_ros.cli.main import NODE_EXECUTABLES, nav_rl
from nav_rl_ros.cli.options import get_overrides
from nav_rl_ros.core.paths import get_resource_path
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import State
from nav_rl_ros.ros.qos import LATCHED

REQUIRED_ARGUMENTS = {"sim": {}, "train": {"out": "m"}, "survey": {"out": "a room.h5"}, "robot": {}}
BOOLEAN_ARGUMENTS = {"driver", "policy", "use_sim_time"}


def get_node_command(executable):
    return nav_rl.get_command(None, NODE_EXECUTABLES[executable])


def parse_overrides(executable, arguments):
    """Return the settings that `arguments` override when `executable` parses them."""
    options = get_overrides(get_node_command(executable).make_context(executable, list(arguments)).params)
    return {name: value for name, value in options.items() if value not in (False, RobotSettings())}


@pytest.mark.parametrize("executable", NODE_EXECUTABLES)
def test_node_options_treat_empty_value_as_unset(executable):
    assert (
        parse_overrides(executable, (f"{option.opts[0]}=" for option in get_node_command(executable).params))
        == {}
    )


def load_launch_source(name):
    pytest.importorskip("launch_ros")
    from launch.launch_description_sources import PythonLaunchDescriptionSource

    return PythonLaunchDescriptionSource(str(get_resource_path(f"launch/{name}.launch.py")))


def capture_launched_processes(name, **arguments):
    """Return {executable: (options, ROS arguments, environment)}. The launch prefix `true` stubs each one."""
    source = load_launch_source(name)
    from launch import LaunchDescription, LaunchService
    from launch.actions import IncludeLaunchDescription, RegisterEventHandler
    from launch.event_handlers import OnProcessStart

    processes = {}

    def on_process_start(event, _):
        _, program, *argv = event.cmd
        split_index = argv.index("--ros-args")
        processes[Path(program).name] = (argv[:split_index], argv[split_index:], event.env)

    include_action = IncludeLaunchDescription(
        source, launch_arguments=(arguments | {"launch-prefix": "true"}).items()
    )
    service = LaunchService()
    service.include_launch_description(
        LaunchDescription([RegisterEventHandler(OnProcessStart(on_start=on_process_start)), include_action])
    )
    assert (service.run() == 0) == bool(processes)
    return processes


@pytest.mark.parametrize(
    ("name", "executables"),
    [
        ("sim", {"sim_bridge", "policy"}),
        ("train", {"trainer"}),
        ("survey", {"base_driver", "surveyor"}),
        ("robot", {"base_driver", "policy"}),
    ],
)
def test_launch_file_starts_nodes_without_overriding_defaults(name, executables):
    processes = capture_launched_processes(name, **REQUIRED_ARGUMENTS[name])
    assert set(processes) == executables
    for executable, (options, ros_args, _) in processes.items():
        assert parse_overrides(executable, options).items() <= REQUIRED_ARGUMENTS[name].items()
        # A __ns remapping would override the namespace in the robot YAML.
        assert not any(argument.startswith("__ns") for argument in ros_args)


@pytest.mark.parametrize("name", REQUIRED_ARGUMENTS)
def test_launch_arguments_have_descriptions_and_are_forwarded(name):
    declared_arguments = (
        load_launch_source(name).try_get_launch_description_without_context().get_launch_arguments()
    )
    assert all(argument.description != "no description given" for argument in declared_arguments)
    values = {
        argument.name: f"my_{argument.name}"
        for argument in declared_arguments
        if argument.name not in BOOLEAN_ARGUMENTS
    }
    processes = capture_launched_processes(name, **values).values()
    assert all("__ns:=/my_namespace" in ros_args for _, ros_args, _ in processes)
    del values["namespace"]
    passed_options = {option for options, _, _ in processes for option in options}
    assert passed_options == {f"--{argument.replace('_', '-')}={value}" for argument, value in values.items()}


def test_driver_and_policy_arguments_select_nodes():
    assert set(capture_launched_processes("robot", policy="false")) == {"base_driver"}
    assert set(capture_launched_processes("robot", driver="false", model="m")) == {"policy"}
    assert set(capture_launched_processes("survey", driver="false", out="room.h5")) == {"surveyor"}


def test_only_sim_launch_restricts_discovery(monkeypatch):
    discovery_env = {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
        "ROS_STATIC_PEERS": "localhost",
        "ROS_DISCOVERY_SERVER": "localhost:11811",
    }
    for variable, value in discovery_env.items():
        monkeypatch.setenv(variable, value)
    for _, _, environment in capture_launched_processes("sim").values():
        assert [environment[variable] for variable in discovery_env] == ["LOCALHOST", "", ""]
    for name in ("survey", "robot"):
        for _, _, environment in capture_launched_processes(name, **REQUIRED_ARGUMENTS[name]).values():
            assert discovery_env.items() <= (environment or os.environ).items()


def test_sim_launch_navigates_and_exits_cleanly_on_sigint(node, namespace, tmp_path):
    pytest.importorskip("ros2launch")
    statuses = collect_messages(node, NavigationStatus, "navigation_status", LATCHED)
    with (tmp_path / "log").open("w") as log:
        launch = subprocess.Popen(
            ["ros2", "launch", "nav_rl_ros", "sim.launch.py", f"namespace:={namespace}"],
            stdout=log,
            stderr=log,
            process_group=0,
        )
    try:
        wait_until(lambda: statuses or launch.poll() is not None, 200)
        assert statuses, (tmp_path / "log").read_text()
        wait_until(lambda: call_service(node, SaveTarget, "save_target", name="here").saved)
        assert call_service(node, SetTarget, "set_target", name="here").accepted
        wait_until(lambda: statuses[-1].state == State.ARRIVED)
        os.killpg(launch.pid, signal.SIGINT)
        assert launch.wait(60) == 0
        with pytest.raises(ProcessLookupError):
            os.killpg(launch.pid, 0)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(launch.pid, signal.SIGKILL)
    assert "Traceback" not in (tmp_path / "log").read_text()
