"""Settings of a mapping run."""

from typing import Self

from pydantic import Field, model_validator

from nav_rl_ros.core.settings import Settings


class SurveySettings(Settings):
    max_radius: float = Field(10.0, ge=0.1, le=25)
    """Maximum distance from the start pose, in metres, at which the robot drives or records."""
    max_minutes: float = Field(75.0, gt=0, le=240)
    """Time limit of the survey, in minutes on the robot's clock."""
    spacing: float = Field(0.65, ge=0.3, le=3)
    """Metres between the viewpoints at which the robot captures a full rotation; scaled up in large rooms."""
    pose_topic: str = ""
    """SLAM pose topic (PoseStamped, PoseWithCovarianceStamped or Odometry) that replaces scan matching."""


class SurveyorSettings(SurveySettings):
    out: str
    """Output path of the recording, ROOM.h5. The coverage plot is written to ROOM.png."""
    overwrite: bool = False
    """Overwrite the output files if they exist."""
    manual: bool = False
    """Send no motion commands, and record during teleoperation until Ctrl-C."""
    bag: str = ""
    """Path of a rosbag to map offline, with no robot."""

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if not self.out.endswith(".h5"):
            raise ValueError(f"out must end in .h5; got '{self.out}'")
        if self.manual and self.bag:
            raise ValueError(f"manual and bag are mutually exclusive; got manual=True and bag='{self.bag}'")
        return self
