"""Parameters of the policy and trainer nodes, in a separate module so that `--help` needs no ROS or torch."""

from pathlib import Path
from typing import Any

from pydantic import Field

from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.settings import read_yaml
from nav_rl_ros.storage.scene_settings import SceneSettings
from nav_rl_ros.training.settings import TrainSettings


class PolicyOptions(ModelSettings):
    targets_dir: str = ""
    """Directory of saved targets. Empty: nav_rl_ros/targets in the ROS home directory."""
    max_steps: int = Field(0, ge=0)
    """Maximum number of motions per target. 0: the model's default."""
    autostart: bool = True
    """Activate without a lifecycle manager."""


class PolicySettings(PolicyOptions, RobotSettings):
    pass


class TrainerOptions(SceneSettings):
    out: str = ""
    """Output directory for the model. Interrupted training resumes from its checkpoint."""
    overwrite: bool = False
    """Train from scratch, replacing any model or checkpoint in the output directory."""
    config: str = ""
    """YAML file of these settings. Command-line options override it."""
    in_process: bool = False
    """Step the simulators in this process instead of over ROS topics."""
    attach: bool = False
    """Start no simulators. Use a running bridge and every `nav-rl sim --join`, including later ones."""
    survey: bool = False
    """Instead of --scene: survey the robot's room over ROS topics and build its map."""
    timeout: float = Field(120.0, gt=0)
    """Timeout for a simulator's response, in seconds."""
    encoder_folder: str = ""
    """Directory of the encoder's weights, for a machine without network access."""


class TrainerSettings(TrainSettings, TrainerOptions):
    @classmethod
    def _read_config_file(cls, values: dict[str, Any]) -> dict[str, Any]:
        return read_yaml(Path(values["config"])) if values.get("config") else {}

    @property
    def training(self) -> TrainSettings:
        return TrainSettings(**self.model_dump(include=set(TrainSettings.model_fields)))
