"""Hyperparameters and options for pretraining the general model."""

from pydantic import Field

from nav_rl_ros.core.settings import Settings
from nav_rl_ros.storage.scene_settings import SceneSettings


class PretrainConfig(Settings):
    generated: int = Field(6, ge=0, le=1000)
    """Number of generated rooms per built-in room type, in addition to the specified rooms."""
    cameras: int = Field(3, ge=1, le=100)
    """Number of cameras per room, each with a random mount height and field of view."""
    views: int = Field(400, ge=16, le=10_000)
    """Number of rendered views per camera."""
    updates: int = Field(10_000, ge=1)
    """Number of updates of the relative-pose network. Each uses 128 image pairs per rank."""
    seed: int = Field(0, ge=0)
    """Random seed for the cameras, views, pairs and initial weights."""


class PretrainSettings(PretrainConfig, SceneSettings):
    out: str
    """Output directory for the model. An interrupted run resumes from the checkpoint in it."""
    overwrite: bool = False
    """Restart training, and replace any model or checkpoint in the output directory."""
    device: str = "auto"
    """The torch device. Auto selects a GPU if one is available."""
    checkpoint_seconds: float = Field(60.0, ge=0)
    """Checkpoint interval in seconds."""
    encoder_folder: str = ""
    """Directory with the encoder's weights, for offline use."""
    lessons: int | None = Field(None, ge=1)
    """Deprecated and ignored: the general model has no actor to train."""

    @property
    def pretrain_config(self) -> PretrainConfig:
        return PretrainConfig(**self.model_dump(include=set(PretrainConfig.model_fields)))
