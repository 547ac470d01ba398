"""nav-rl doctor"""

import json
from pathlib import Path
from typing import Any

import click

from nav_rl_ros.cli.options import add_settings_options, get_overrides
from nav_rl_ros.cli.robot import robot_option
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.storage.atomic import atomic_write, check_overwrite_allowed
from sim_bridge.settings import ThorSettings

LEVEL_COLORS = {"ok": "green", "note": "yellow", "set": "cyan", "fix": "red"}
UNDETECTABLE_SETTINGS = "radius and, unless tf_static gives it, camera_height"


@click.command()
@robot_option
@click.option("--namespace", help="ROS namespace of the robot, for multi-robot systems.")
@click.option(
    "--out", "output_path", type=click.Path(dir_okay=False, path_type=Path), help="Draft robot YAML to write."
)
@click.option("--overwrite", is_flag=True, help="Overwrite the --out file if it exists.")
@click.option(
    "--wait",
    "timeout",
    type=click.FloatRange(0, 600),
    default=8.0,
    show_default=True,
    help="Timeout for a topic, in seconds.",
)
@click.option("--thor", is_flag=True, help="Check a THOR build instead of a robot.")
@add_settings_options(ThorSettings)
@click.pass_obj
def command(
    ros_args: list[str],
    robot: RobotSettings,
    namespace: str | None,
    output_path: Path | None,
    overwrite: bool,
    timeout: float,
    thor: bool,
    **thor_options: Any,
) -> None:
    """Check a robot's topics, report faults, and draft its YAML. The robot does not move."""
    if thor or get_overrides(thor_options):
        _check_thor(ThorSettings.from_values(get_overrides(thor_options)))
        return
    if output_path:
        check_overwrite_allowed(output_path, overwrite)
    from nav_rl_ros.nodes.diagnostic_results import DiagnosticLevel
    from nav_rl_ros.nodes.doctor import diagnose_robot
    from nav_rl_ros.ros.runtime import open_session

    click.echo("Monitoring the robot's topics...", err=True)
    robot_namespace = (robot.namespace if namespace is None else namespace).strip("/")
    with open_session([*ros_args, "--ros-args", "-r", f"__ns:=/{robot_namespace}"]):
        diagnostics, draft_settings = diagnose_robot(robot, timeout)
    for diagnostic in diagnostics:
        _print_diagnostic(*diagnostic)
    levels = [diagnostic.level for diagnostic in diagnostics]
    if output_path and DiagnosticLevel.OK in levels:
        with atomic_write(output_path) as temporary_path:
            temporary_path.write_text(format_robot_yaml(draft_settings))
        click.echo(
            f"Wrote {output_path}. Measure {UNDETECTABLE_SETTINGS}, set them in that file, "
            f"and pass --robot {output_path}"
        )
    if DiagnosticLevel.FIX in levels:
        raise NavError(f"the robot is not ready: {levels.count(DiagnosticLevel.FIX)} to fix")
    if DiagnosticLevel.SET in levels and not output_path:
        raise NavError("the settings do not match this robot; pass --out robot.yaml to write matching ones")
    click.echo("The robot is ready.")


def format_robot_yaml(robot_settings: RobotSettings) -> str:
    lines = [f"# Drafted by nav-rl doctor. Measure {UNDETECTABLE_SETTINGS}."]
    for name, value in robot_settings.model_dump(mode="json").items():
        # A written default would override tf_static.
        prefix = "# " if name == "camera_height" and not robot_settings.has_camera_height else ""
        description = RobotSettings.model_fields[name].description
        lines += ["", f"# {description}", f"{prefix}{name}: {json.dumps(value)}"]
    return "\n".join(lines) + "\n"


def _print_diagnostic(level: str, component: str, message: str) -> None:
    click.echo(f"{click.style(f'{level:<5}', fg=LEVEL_COLORS[level])}{component}: {message}")


def _check_thor(settings: ThorSettings) -> None:
    from sim_bridge.backends.thor import check_thor

    click.echo("Starting THOR...", err=True)
    faults = check_thor(settings)
    for fault in faults:
        _print_diagnostic("fix", "THOR", fault)
    if faults:
        raise NavError(f"THOR is not ready: {len(faults)} to fix")
    click.echo("THOR works: it renders, executes all eight motions, stops at walls, and matches its lattice.")
