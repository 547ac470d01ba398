"""Every node exits with a one-line error when a ROS parameter is misspelled or out of range."""

import pytest
from fault_harness import run_cli, run_with_fault

from nav_rl_ros.nodes.processes import get_namespace_args

OUT_OF_RANGE_PARAMETERS = {
    "sim": "width:=5",
    "sim --hardware": "speed:=-1.0",
    "policy": "max_steps:=-1",
    "base-driver": "max_speed:=25.0",
    "survey --out=room.h5": "max_radius:=0.0",
    "train --scene=grid --out=model": "discount:=1.5",
}


def get_error_line(subcommand, namespace, *ros_args):
    result = run_with_fault(None, run_cli, *subcommand.split(), *get_namespace_args(namespace), *ros_args)
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.parametrize("subcommand", OUT_OF_RANGE_PARAMETERS)
def test_node_rejects_misspelled_or_out_of_range_parameter(subcommand, namespace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = OUT_OF_RANGE_PARAMETERS[subcommand].partition(":=")[0]
    assert f"{name}: Input should be" in get_error_line(
        subcommand, namespace, "-p", OUT_OF_RANGE_PARAMETERS[subcommand]
    )
    (tmp_path / "params.yaml").write_text(f"/**:\n  ros__parameters:\n    {name}x: 1\n")
    assert f"{name}x: no such setting" in get_error_line(
        subcommand, namespace, "--params-file", "params.yaml"
    )


@pytest.mark.parametrize(
    ("ros_args", "expected_text"),
    [("-p radius:=.nan", "finite"), ("-p use_sim_time:=1", "use_sim_time")],
)
def test_node_reports_invalid_ros_arguments_in_one_line(namespace, ros_args, expected_text):
    assert expected_text in get_error_line("base-driver", namespace, *ros_args.split())


def test_sim_rejects_other_hosts_as_ros_parameter(namespace):
    assert "pass --other-hosts" in get_error_line("sim --scene=grid", namespace, "-p", "other_hosts:=true")
