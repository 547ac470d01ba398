"""The `nav-rl` entry point. Each subcommand is the `command` attribute of a lazily imported module."""

import sys

try:
    import importlib
    import os
    from pathlib import Path

    import click

    from nav_rl_ros.cli.interrupts import INTERRUPTED_EXIT_CODE, interrupt_on_signal
    from nav_rl_ros.core.errors import NavError
except KeyboardInterrupt:  # raised before `main` installs its signal handlers
    sys.exit(130)

COMMAND_SUMMARIES = {
    "demo": "Navigate a simulated robot to several goal images, and write a GIF.",
    "sim": "Run the simulator bridge.",
    "record": "Render and store every lattice state of a simulated scene.",
    "policy": "Run the policy node.",
    "base-driver": "Run the node that converts motion commands to cmd_vel.",
    "goto": "Navigate to a goal image, and print progress.",
    "stop": "Latch or release the emergency stop.",
    "survey": "Explore a room, and record it.",
    "map": "Build a map from a recording, a rosbag or posed images.",
    "locate": "Estimate a photo's pose in a map, without a robot.",
    "train": "Train a model.",
    "pretrain": "Train the general model, which needs no survey.",
    "evaluate": "Evaluate a model.",
    "compare": "Train lattice methods with equal budgets, and report their metrics.",
    "bench": "Benchmark inference, training and topics against their baselines.",
    "doctor": "Check a robot's topics, or a THOR build.",
}
# Executable name -> subcommand. `ros2 run` starts copies of this program under these names.
NODE_EXECUTABLES = {
    "sim_bridge": "sim",
    "policy": "policy",
    "trainer": "train",
    "base_driver": "base-driver",
    "surveyor": "survey",
}
DAEMON_COMMANDS = ("sim", "policy", "base-driver")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMAND_SUMMARIES:
            return None
        return importlib.import_module(f"nav_rl_ros.cli.{cmd_name.replace('-', '_')}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMAND_SUMMARIES.items()))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
def nav_rl() -> None:
    """Image-goal navigation for ROS 2 robots. Commands that start a node also accept --ros-args."""


def main() -> None:
    program, *arguments = sys.argv
    if Path(program).name in NODE_EXECUTABLES:
        arguments.insert(0, NODE_EXECUTABLES[Path(program).name])
    if is_daemon := bool(arguments) and arguments[0] in DAEMON_COMMANDS:
        # Set before NumPy is imported: each OpenBLAS worker busy-waits for 0.1 s after a matrix product.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    ros_args_index = arguments.index("--ros-args") if "--ros-args" in arguments else len(arguments)
    try:
        # Subcommands receive the ROS arguments through @click.pass_obj.
        with (
            interrupt_on_signal(),
            nav_rl.make_context(
                "nav-rl", arguments[:ros_args_index], obj=arguments[ros_args_index:]
            ) as context,
        ):
            nav_rl.invoke(context)
    except click.exceptions.Exit as exit_request:
        sys.exit(exit_request.exit_code)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except NavError as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        package_name = (error.name or "").partition(".")[0]
        if package_name in ("", "nav_rl_ros", "sim_bridge"):
            raise
        sys.exit(
            f"Error: this command requires the Python package {package_name}, which is not installed; "
            "run `make setup` without ROBOT=1 or DRIVER=1"
        )
    except KeyboardInterrupt:
        sys.exit(0 if is_daemon else INTERRUPTED_EXIT_CODE)
