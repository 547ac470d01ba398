"""Child processes that run other nav-rl nodes and terminate with their parent."""

import ctypes
import signal
import subprocess
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.settings import Settings

# -P prevents a checkout in the working directory from shadowing the installed package and generated messages.
NAV_RL_COMMAND = (sys.executable, "-P", "-m", "nav_rl_ros.cli")
PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def make_unique_namespace() -> str:
    """Return a random ROS namespace, isolated from any robot and from other runs."""
    return f"/nav_rl_{uuid.uuid4().hex[:8]}"


def get_namespace_args(namespace: str) -> list[str]:
    return ["--ros-args", "-r", f"__ns:={namespace}"]


def format_cli_options(settings: Settings) -> list[str]:
    """Return the non-default fields of `settings` as nav-rl command-line options."""
    values = settings.model_dump(exclude_defaults=True)
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def check_processes_alive(*processes: subprocess.Popen[Any]) -> None:
    for process in processes:
        if process.poll() is not None:
            assert isinstance(process.args, list)
            raise NavError(
                f"nav-rl {process.args[len(NAV_RL_COMMAND)]} exited unexpectedly "
                f"with status {process.returncode}"
            )


def get_sim_clock_args(namespace: str) -> list[str]:
    """Return ROS arguments that use `namespace`/clock, so that several simulations can run concurrently."""
    return ["-r", f"/clock:={namespace}/clock", "-p", "use_sim_time:=true"]


def run_nav_rl_process(
    *arguments: object, **popen_kwargs: Any
) -> AbstractContextManager[subprocess.Popen[Any]]:
    """Run `nav-rl` with `arguments` through `run_child_process`."""
    return run_child_process([*NAV_RL_COMMAND, *arguments], **popen_kwargs)


@contextmanager
def run_child_process(command: Sequence[object], **popen_kwargs: Any) -> Iterator[subprocess.Popen[Any]]:
    """Run `command` in a child process that terminates when the context exits or this process is killed."""
    process = subprocess.Popen(
        list(map(str, command)),
        preexec_fn=set_parent_death_signal,
        # Ctrl-C must reach only the parent, which may need its children during shutdown.
        process_group=0,
        **popen_kwargs,
    )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(timeout=10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def set_parent_death_signal() -> None:
    _prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
