"""The camera mount check of `nav-rl doctor`."""

import math

from nav_rl_ros.nodes.diagnostic_results import CheckResults, DiagnosticLevel
from nav_rl_ros.ros.static_transforms import DEFAULT_SOURCE, SETTINGS_SOURCE, ResolvedCameraMount

# Differences between the robot YAML and tf_static that are not reported.
HEIGHT_TOLERANCE = 0.1  # metres
PITCH_TOLERANCE_DEG = 3.0


def check_camera_mount(resolved: ResolvedCameraMount) -> CheckResults:
    """Report the mount, the source of each value, and settings that contradict tf_static."""
    mount, tf_mount, pitch_deg = resolved.mount, resolved.tf_mount, math.degrees(resolved.mount.pitch)
    description = (
        f"height {mount.z:.2f} m ({resolved.height_source}), "
        f"downward pitch {pitch_deg:z.1f} degrees ({resolved.pitch_source})"
    )
    if tf_mount:
        description += (
            f", x={mount.x:z.2f} m, y={mount.y:z.2f} m, yaw {math.degrees(mount.yaw):z.1f} degrees, "
            f"roll {math.degrees(mount.roll):z.1f} degrees (tf_static)"
        )
    sources = {"camera_height": resolved.height_source, "camera_pitch_deg": resolved.pitch_source}
    if missing_settings := [name for name, source in sources.items() if source == DEFAULT_SOURCE]:
        cause = (
            f"tf_static gives an implausible height of {tf_mount.z:z.2f} m" if tf_mount else resolved.tf_fault
        )
        yield (
            DiagnosticLevel.NOTE,
            f"{description}; {cause}; measure and set {' and '.join(missing_settings)}",
        )
    else:
        yield DiagnosticLevel.OK, description
    if tf_mount is None:
        return
    for name, value, tf_value, tolerance in (
        ("camera_height", mount.z, tf_mount.z, HEIGHT_TOLERANCE),
        ("camera_pitch_deg", pitch_deg, math.degrees(tf_mount.pitch), PITCH_TOLERANCE_DEG),
    ):
        if sources[name] == SETTINGS_SOURCE and abs(value - tf_value) > tolerance:
            yield (
                DiagnosticLevel.NOTE,
                f"{name}={value:g} overrides {tf_value:z.2f} from tf_static; remove it to use that value",
            )
