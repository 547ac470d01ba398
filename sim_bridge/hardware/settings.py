"""Parameters of the hardware bridge."""

from typing import Literal

from pydantic import Field

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.robot_settings import FloatTriple
from nav_rl_ros.core.settings import Settings
from nav_rl_ros.core.simulator import FrameLighting, SensorSet
from sim_bridge.settings import DEMO_SCENE

MAX_CAMERA_PITCH_DEG = 60
CAMERA_LATENCY = 0.1  # seconds


class HardwareSettings(Settings):
    scene: str = DEMO_SCENE
    """A built-in room (NAME or NAME:SEED) or a .glb."""
    width: int = Field(640, ge=32, le=2048)
    """Frame width in pixels."""
    height: int = Field(480, ge=32, le=2048)
    """Frame height in pixels."""
    vertical_fov_deg: float = Field(60.0, ge=10, le=150)
    """Vertical field of view of the camera, in degrees."""
    camera_height: float = Field(1.0, ge=0.1, le=2.2)
    """Height of the camera above the floor, in meters."""
    other_hosts: bool = False
    """Do not restrict ROS discovery to localhost, so that other hosts can reach this simulator."""
    speed: float = Field(1.0, ge=0.1, le=100)
    """With --hardware: maximum real-time factor. Unless it is 1, nodes require use_sim_time."""
    seed: int = Field(0, ge=0)
    """With --hardware: random seed for odometry errors, sensor noise and lighting."""
    start: FloatTriple | None = None
    """With --hardware: x,y,yaw in meters and degrees. Defaults to the position of maximum clearance."""
    sensors: SensorSet = "laser"
    """With --hardware: the sensors in addition to the camera and odometry. `laser` is one plane, 0.18 m high;
    `ideal` scans every obstacle and has no wheel slip, blur or latency."""
    camera_pitch_deg: float = Field(0.0, ge=-MAX_CAMERA_PITCH_DEG, le=MAX_CAMERA_PITCH_DEG)
    """With --hardware: downward camera pitch in degrees, published on tf_static if tf2_msgs is installed."""
    camera_rate: float = Field(10.0, ge=0.5, le=20)
    """With --hardware: frames per second."""
    camera_latency: float | None = Field(None, ge=0, le=5)
    """With --hardware: seconds from a frame's capture to its publication. Defaults to 0.1, or 0 if ideal."""
    lighting: FrameLighting = "normal"
    """With --hardware: `dim` makes the camera frames dark and noisy."""
    obstacle: tuple[str, ...] = ()
    """With --hardware: add box:X,Y[,YAW,LENGTH,WIDTH,HEIGHT], panel:X1,Y1,X2,Y2 (a shut door) or
    person:X1,Y1,X2,Y2[,...] (waypoints) to the scene, in meters and degrees. May be repeated."""
    cmd_vel_type: Literal["twist", "stamped"] = "twist"
    """With --hardware: the message type of cmd_vel, Twist or TwistStamped."""

    @property
    def camera(self) -> Camera:
        return Camera(self.width, self.height, self.vertical_fov_deg, self.camera_height)

    @property
    def effective_camera_latency(self) -> float:
        if self.camera_latency is not None:
            return self.camera_latency
        return 0.0 if self.sensors == "ideal" else CAMERA_LATENCY
