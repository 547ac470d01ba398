"""A Unity process with a watchdog, without which the Controller hangs when Unity exits or stalls."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from ai2thor.controller import Controller
from ai2thor.server import Event

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import SceneError, format_single_line
from sim_bridge.backends.thor.launch import find_missing_graphics, get_controller_options
from sim_bridge.settings import ThorSettings

POLL_INTERVAL = 0.05  # seconds
SHUTDOWN_TIMEOUT = 2.0  # seconds


class UnityLostError(SceneError):
    """Unity exited or timed out and has been killed. A restart may succeed."""


class UnityProcess:
    def __init__(self, scene: str, camera: Camera, settings: ThorSettings) -> None:
        options = get_controller_options(camera, settings)
        self._timeout = settings.thor_timeout
        self._future: Future[Any] = Future()
        # __init__ starts Unity and may never return, so the watchdog needs the instance beforehand.
        self._controller = Controller.__new__(Controller)
        if not settings.thor_executable:
            self._download_build(options, settings.thor_download_timeout)
        try:
            self._call_with_watchdog(
                lambda: Controller.__init__(self._controller, scene=scene, **options), self._timeout
            )
        except UnityLostError as error:
            causes = "".join(f"; there is {cause}" for cause in find_missing_graphics(settings))
            log_path = Path(self._controller.log_dir) / "unity.log"
            raise SceneError(f"{error} during startup{causes}; see {log_path}") from error
        except Exception as error:
            self.close()
            if "not contained in build" in str(error):
                raise SceneError(
                    f"THOR has no scene '{scene}'; expected a name such as FloorPlan1"
                ) from error
            raise SceneError(f"THOR failed to start: {format_single_line(error)}") from error

    def step(self, action: dict[str, Any]) -> Event:
        try:
            return self._call_with_watchdog(lambda: self._controller.step(action), self._timeout)
        except ValueError as error:
            raise SceneError(f"THOR rejected {action['action']}: {format_single_line(error)}") from error
        except (RuntimeError, OSError) as error:  # the Controller is unusable after these
            self.close()
            raise UnityLostError(f"the connection to THOR failed: {format_single_line(error)}") from error

    def close(self) -> None:
        if self._process is None:
            return
        self._process.kill()
        self._process.wait()
        server, deadline = self._controller.server, time.monotonic() + SHUTDOWN_TIMEOUT
        while True:
            with suppress(OSError):  # flushing a pipe with no reader fails
                self._controller.stop()
            if self._future.done() or time.monotonic() > deadline:
                break
            # Unblock a thread that is waiting for Unity to open its end of a pipe.
            for pipe_path in (server.server_pipe_path, server.client_pipe_path):
                os.close(os.open(pipe_path, os.O_RDWR | os.O_NONBLOCK))
            wait([self._future], POLL_INTERVAL)
        server.tmp_dir.cleanup()

    @property
    def _process(self) -> subprocess.Popen[bytes] | None:
        server = getattr(self._controller, "server", None)
        return server.unity_proc if server else None

    def _download_build(self, options: dict[str, Any], timeout: float) -> None:
        """Download the build, unless it is already on disk."""
        hint = "check the network, or set thor_executable to a build on disk"
        try:
            self._call_with_watchdog(lambda: Controller(download_only=True, **options), timeout)
        except UnityLostError as error:
            raise SceneError(
                f"no THOR build: the download timed out after {timeout:g} s (thor_download_timeout); {hint}"
            ) from error
        except Exception as error:
            if "gpu_device" in str(error):
                raise SceneError(f"invalid thor_gpu: {format_single_line(error)}") from error
            # When offline, ai2thor reports an invalid commit_id.
            cause = "the server is unreachable" if "commit_id" in str(error) else format_single_line(error)
            raise SceneError(f"no THOR build is on disk, and the download failed: {cause}; {hint}") from error

    def _call_with_watchdog(self, operation: Callable[[], Any], timeout: float) -> Any:
        future = self._future = Future()
        deadline = time.monotonic() + timeout

        def run_operation() -> None:
            try:
                future.set_result(operation())
            except Exception as error:
                future.set_exception(error)

        # Not an executor: its threads are joined at exit, and a stalled download cannot be interrupted.
        threading.Thread(target=run_operation, daemon=True).start()
        try:
            while not wait([future], POLL_INTERVAL).done:
                if self._process and self._process.poll() is not None:
                    raise UnityLostError(f"THOR exited with code {self._process.returncode}")
                if time.monotonic() > deadline:
                    raise UnityLostError(f"THOR did not respond within {timeout:g} s (thor_timeout)")
        except BaseException:  # including KeyboardInterrupt
            self.close()
            raise
        return future.result()
