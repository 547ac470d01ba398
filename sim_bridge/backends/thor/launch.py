"""Selects the THOR build and its launch options, with clearer errors than ai2thor's own."""

import os
import shlex
from typing import Any

from ai2thor.platform import CloudRendering, Linux64, Request

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.lattice import REACHABLE_SPACING
from nav_rl_ros.core.paths import expand_user
from sim_bridge.settings import ThorSettings

NO_VULKAN_MESSAGE = "no Vulkan (install libvulkan1 and a GPU driver)"
NO_DISPLAY_MESSAGE = "no X display (start one, and set thor_display)"


def get_controller_options(camera: Camera, settings: ThorSettings) -> dict[str, Any]:
    return {
        "width": camera.width,
        "height": camera.height,
        "fieldOfView": camera.vertical_fov_deg,
        "gridSize": REACHABLE_SPACING,
        "snapToGrid": False,
        "gpu_device": settings.thor_gpu,
        # Longer than the watchdog's timeout, so that the watchdog fires first.
        "server_timeout": 2 * settings.thor_timeout,
        "server_start_timeout": 2 * settings.thor_timeout,
        **(
            _get_local_build_options(settings)
            if settings.thor_executable
            else _get_release_build_options(camera, settings)
        ),
    }


def find_missing_graphics(settings: ThorSettings) -> list[str]:
    """Return the missing graphics dependencies, the likely causes of a crash at startup."""
    missing = []
    if settings.thor_platform != "cloud" and not _get_display(settings):
        missing.append(NO_DISPLAY_MESSAGE)
    if settings.thor_platform != "linux" and not CloudRendering.is_valid(None):
        missing.append(NO_VULKAN_MESSAGE)
    return missing


def _get_display(settings: ThorSettings) -> str:
    display = settings.thor_display or os.environ.get("DISPLAY", "")
    return f":{display}" if display and ":" not in display else display


def _get_local_build_options(settings: ThorSettings) -> dict[str, Any]:
    path = expand_user(settings.thor_executable).absolute()
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise SceneError(f"no THOR build at {path}: thor_executable must be an executable file")
    # ai2thor shell-splits the path, and requires a display even for a build that uses none.
    return {"local_executable_path": shlex.quote(str(path)), "x_display": _get_display(settings) or ":0"}


def _get_release_build_options(camera: Camera, settings: ThorSettings) -> dict[str, Any]:
    display, causes = _get_display(settings) or None, []
    # Only the cloud build supports thor_gpu.
    if settings.thor_platform == "linux" or (settings.thor_platform == "auto" and settings.thor_gpu is None):
        errors = Linux64.validate(Request("Linux", camera.width, camera.height, display, False))
        if not errors:
            return {"platform": Linux64, "x_display": display}
        causes.append(f"no usable X display ({errors[0].strip()})" if display else NO_DISPLAY_MESSAGE)
    if settings.thor_platform != "linux":
        if CloudRendering.is_valid(None):
            return {"platform": CloudRendering}
        causes.append(NO_VULKAN_MESSAGE)
    raise SceneError(f"THOR cannot render on this host: there is {' and '.join(causes)}")
