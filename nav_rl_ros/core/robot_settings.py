"""Schema of the robot YAML, shared by all commands and launch files."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from nav_rl_ros.core.settings import Settings

MAX_CAMERA_HEIGHT = 2.2  # metres
MAX_CAMERA_PITCH_DEG = 60

# Command lines and launch files pass the value as a string.
FloatTriple = Annotated[
    tuple[float, float, float],
    BeforeValidator(lambda value: value.strip("[]()").split(",") if isinstance(value, str) else value),
]


class RobotSettings(Settings):
    namespace: str = ""
    """The robot's ROS namespace."""
    image_topic: str = "camera/image_raw"
    """The raw image topic, also when transport is compressed."""
    camera_info_topic: str = "camera/camera_info"
    """The camera calibration (CameraInfo) topic."""
    odom_topic: str = "odom"
    """The odometry topic."""
    scan_topic: str = "scan"
    """The laser scan topic."""
    cmd_vel_topic: str = "cmd_vel"
    """The base's velocity command topic."""
    cmd_vel_type: Literal["auto", "twist", "stamped"] = "auto"
    """Twist or TwistStamped. `auto` uses the type that the base subscribes to."""
    hazard_topic: str = "hazard"
    """A std_msgs/Bool topic that is true while a bumper or cliff sensor is triggered."""
    teleop_topic: str = "cmd_vel_teleop"
    """The teleoperation velocity topic, if it is not cmd_vel."""
    transport: Literal["raw", "compressed"] = "raw"
    """Image transport. Use `compressed` over Wi-Fi."""
    has_scan: bool = True
    """False only for a robot without a laser scanner; this disables scan-based collision checks."""
    base_frame: str = ""
    """The TF frame at the base's centre. Empty means base_link or base_footprint."""
    scan_mount: FloatTriple | None = None
    """The scanner's x and y in metres and yaw in degrees. Overrides tf_static."""
    scan_upside_down: bool = False
    """With scan_mount: the scanner is mounted upside down."""
    radius: float = Field(0.18, gt=0, le=1)
    """Circumscribed radius of the footprint, in metres."""
    max_speed: float = Field(0.25, ge=0.02, le=1)
    """Maximum linear speed, in m/s."""
    max_turn_rate: float = Field(1.0, ge=0.05, le=3)
    """Maximum angular speed, in rad/s."""
    max_acceleration: float = Field(0.5, ge=0.05, le=5)
    """Maximum linear acceleration, in m/s^2. A safety stop ignores it."""
    max_turn_acceleration: float = Field(2.0, ge=0.1, le=20)
    """Maximum angular acceleration, in rad/s^2."""
    max_step: float = Field(2.0, gt=0, le=5)
    """Maximum translation per command, in metres. A longer motion is rejected."""
    camera_height: float = Field(1.0, gt=0, le=MAX_CAMERA_HEIGHT)
    """Camera height above the floor, in metres. By default it is read from tf_static, and is otherwise 1."""
    camera_pitch_deg: float | None = Field(None, ge=-MAX_CAMERA_PITCH_DEG, le=MAX_CAMERA_PITCH_DEG)
    """Downward camera pitch in degrees. By default it is read from tf_static, and is otherwise 0."""
    settle_time: float = Field(0.3, ge=0, le=5)
    """Delay in seconds after a motion before a frame is used. Must cover the camera latency."""

    @property
    def has_camera_height(self) -> bool:
        """Whether `camera_height` was given. To preserve this in a copy, dump with `exclude_unset`."""
        return "camera_height" in self.model_fields_set


class BaseDriverSettings(RobotSettings):
    autostart: bool = True
    """Activate at startup, without a lifecycle manager."""


# Maps each topic setting to the default topic name that it remaps.
DEFAULT_TOPICS = {
    name: field.default for name, field in RobotSettings.model_fields.items() if name.endswith("_topic")
}
