"""The parameters that determine an image's features. They are stored with each model."""

from typing import Literal

from pydantic import Field

from nav_rl_ros.core.settings import Settings


class EncoderSpec(Settings):
    name: str = "microsoft/resnet-18"
    """A `transformers` vision model on the Hugging Face Hub, or a directory that contains one."""
    revision: str = "main"
    """The Hub revision (commit or branch)."""
    size: int = Field(192, ge=32, le=1024)
    """Side length in pixels of the square input image."""
    stage: int = 3
    """Index of the hidden state used as the feature map; -1 is the last."""
    grid: int = Field(3, ge=1)
    """Side length of the feature map after average pooling."""
    precision: Literal["int8", "float32"] = "int8"
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)

    @property
    def is_default_model(self) -> bool:
        """Whether this is the default encoder's model, at any size, stage and precision."""
        return self.name == DEFAULT_ENCODER.name

    @property
    def needs_calibration(self) -> bool:
        """Whether int8 weights need calibration. For the default model, round-to-nearest suffices."""
        return self.precision == "int8" and not self.is_default_model


DEFAULT_ENCODER = EncoderSpec(revision="65a5785d9156231087c481e0c7dd33a5ff6f7e3e")
ZHU2017_ENCODER = EncoderSpec(
    name="microsoft/resnet-50",
    revision="34c2154c194f829b11125337b98c8f5f9965ff19",
    size=224,
    stage=-1,
    grid=1,
    precision="float32",
)
