"""The bridge's parameters."""

from typing import Literal

from pydantic import Field

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.settings import Settings

DEMO_SCENE = "living_room"


class ThorSettings(Settings):
    thor_platform: Literal["auto", "cloud", "linux"] = "auto"
    """THOR's rendering platform: `cloud` requires Vulkan and no display, `linux` an X display."""
    thor_gpu: int | None = Field(None, ge=0)
    """Index of the GPU that THOR renders on."""
    thor_display: str = ""
    """The X display for THOR, such as :0."""
    thor_executable: str = ""
    """Path of a local THOR build to use instead of the download."""
    thor_timeout: float = Field(30.0, gt=0)
    """Timeout in seconds for THOR to start or respond, after which it is restarted."""
    thor_download_timeout: float = Field(3600.0, gt=0)
    """Timeout in seconds for the initial download of the THOR build."""


class BridgeSettings(ThorSettings):
    scene: str = DEMO_SCENE
    """A built-in room (NAME or NAME:SEED), a .glb, an .h5 recording, or thor:FloorPlan1."""
    simulators: int = Field(1, ge=1, le=256)
    """Number of simulators to host. With more than one, each has a namespace: sim0, sim1, ..."""
    width: int = Field(Camera.width, ge=32, le=2048)
    """Frame width in pixels."""
    height: int = Field(Camera.height, ge=32, le=2048)
    """Frame height in pixels."""
    vertical_fov_deg: float = Field(Camera.vertical_fov_deg, ge=10, le=150)
    """Vertical field of view of the camera, in degrees."""
    camera_height: float = Field(Camera.mount_height, ge=0.1, le=2.2)
    """Height of the camera above the floor, in meters."""
    join: bool = False
    """Advertise the simulators to `nav-rl train --attach`, in a namespace unique to this bridge."""
    other_hosts: bool = False
    """Do not restrict ROS discovery to localhost, so that simulators and clients may be on other hosts."""

    @property
    def camera(self) -> Camera:
        return Camera(self.width, self.height, self.vertical_fov_deg, self.camera_height)


SIMULATOR_OPTIONS = ("width", "height", "vertical_fov_deg", "camera_height", *ThorSettings.model_fields)
