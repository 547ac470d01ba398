"""Fault injection in a child process.

The processes are forked from one fork server, so that torch is imported only once.
"""

import ctypes
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from nav_rl_ros.cli.main import main
from nav_rl_ros.core.errors import NavError

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "nav_rl_ros.cli.train_surveyed",
        "nav_rl_ros.training.runner",
        "nav_rl_ros.nodes.policy",
        "torch._dynamo",
    ]
)


class ProcessResult(NamedTuple):
    exit_code: int
    stderr: str


def run_with_fault(inject_fault, function, *arguments):
    """Call `inject_fault`, unless it is None, and then `function(*arguments)` in a child process.

    Both callables must be importable, so they cannot be defined in a test module.
    """
    with tempfile.TemporaryDirectory() as directory:
        os.mkfifo(stderr_pipe := Path(directory, "stderr"))  # A regular file would be subject to the fault.
        process = _context.Process(
            target=_run_child,
            args=(stderr_pipe, dict(os.environ), inject_fault, function, arguments),
            daemon=True,
        )
        process.start()
        try:
            stderr = stderr_pipe.read_text()
            process.join()
        finally:
            process.kill()
    return ProcessResult(process.exitcode, stderr)


def _run_child(stderr_pipe, environment, inject_fault, function, arguments):
    os.dup2(os.open(stderr_pipe, os.O_WRONLY), sys.stderr.fileno())
    os.environ.update(environment)
    sys.dont_write_bytecode = True
    if inject_fault:
        inject_fault()
    try:
        function(*arguments)
    except NavError as error:
        sys.exit(f"Error: {error}")


def run_cli(*arguments):
    """Run `nav-rl` with `arguments` in the current process."""
    sys.argv = ["nav-rl", *map(str, arguments)]
    main()


def limit_file_size(max_bytes):
    """Simulate a full disk: a write beyond `max_bytes` of any file fails."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))


def kill_at_file_size(max_bytes):
    """Make the kernel kill this process when it writes beyond `max_bytes` of any file."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    limit_file_size(max_bytes)


def kill_before_rename(destination_name):
    def on_audit_event(event, arguments):
        if event == "os.rename" and Path(arguments[1]).name == destination_name:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(on_audit_event)


def enter_network_namespace(host):
    """Enter the namespaces of `host`, a `hosts.Host`, which has no route to any external network."""
    for namespace_type in ("user", "net"):
        assert ctypes.CDLL(None).setns(os.open(f"/proc/{host.pid}/ns/{namespace_type}", os.O_RDONLY), 0) == 0
