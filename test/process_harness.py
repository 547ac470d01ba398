"""Runs `nav-rl` in a new session, as a terminal does, so that tests can interrupt or kill it."""

import json
import multiprocessing
import os
import re
import signal
import sys
import tempfile
from contextlib import suppress
from multiprocessing import resource_tracker
from pathlib import Path

from fault_harness import run_cli
from support import wait_until


class CliProcess:
    """Context manager for a `nav-rl` process from `fault_harness`'s fork server, which preloads torch."""

    def __init__(self, *arguments):
        self._log_file = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self._process = multiprocessing.get_context("forkserver").Process(
            target=_run_in_new_session, args=(self._log_file.name, dict(os.environ), arguments)
        )
        self._process.start()
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.join(15)
        for pid in self.get_session_processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._log_file.close()

    @property
    def output(self):
        return Path(self._log_file.name).read_text(errors="replace")

    @property
    def has_exited(self):
        return not self._process.is_alive()

    def get_session_processes(self):
        """Return the command lines of this process and its descendants, keyed by PID."""
        command_lines = {}
        for directory in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.getsid(int(directory.name)) == self.pid and (
                    command_line := (directory / "cmdline").read_text()
                ):
                    command_lines[int(directory.name)] = command_line
        return command_lines

    def wait_until(self, condition):
        """Return the first truthy result of `condition`. Fail if the process exits first."""

        def check_condition():
            has_exited, value = self.has_exited, condition()
            assert value or not has_exited, self.output
            return value

        return wait_until(check_condition, 200)

    def wait_for_output(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.output))

    def wait_for_exit(self):
        """Wait until every process in the session has exited, and return the exit code."""
        self.wait_until(lambda: self.has_exited)
        wait_until(lambda: not self.get_session_processes())
        assert "Traceback" not in self.output, self.output
        return self._process.exitcode

    def read_json_output(self):
        """Wait for a successful exit, and parse the output of --json."""
        assert self.wait_for_exit() == 0, self.output
        return json.loads(self.wait_for_output(r"(?ms)^\{.*^\}")[0])

    def interrupt_and_wait(self):
        """Send SIGINT to the process group, as Ctrl-C does, and return the exit code."""
        os.killpg(self.pid, signal.SIGINT)
        return self.wait_for_exit()

    def kill(self):
        self._process.kill()
        assert self.wait_for_exit() == -signal.SIGKILL


def _run_in_new_session(log_path, environment, arguments):
    os.setsid()
    # Match a process not started by multiprocessing: locks leave no named semaphores, and a pool starts its
    # own resource tracker.
    multiprocessing.set_start_method("fork", force=True)
    resource_tracker._resource_tracker._fd = None
    descriptor = os.open(log_path, os.O_WRONLY | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(descriptor, stream.fileno())
        stream.reconfigure(line_buffering=True)
    os.environ.clear()
    os.environ.update(environment)
    run_cli(*arguments)
