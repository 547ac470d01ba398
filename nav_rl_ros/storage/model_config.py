"""The schema of model.json for each kind of model: its inference configuration and training metadata."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainSerializer, model_validator

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.encoder_spec import EncoderSpec
from nav_rl_ros.core.motion import Action
from nav_rl_ros.core.network_shape import Head, Shape
from nav_rl_ros.core.observation_spec import ObservationKind
from nav_rl_ros.core.rewards import RewardFunction

FORMAT_VERSION = 2
MAX_HISTORY = 16


def _validate_camera(camera: Camera) -> Camera:
    if not camera.is_within_limits:
        raise ValueError(f"{camera} is outside the limits")
    return camera


ValidatedCamera = Annotated[Camera, AfterValidator(_validate_camera)]
NamedAction = Annotated[
    Action,
    BeforeValidator(lambda name: Action.__members__.get(name, name)),
    PlainSerializer(lambda action: action.name),
]


class _BaseModelConfig(BaseModel, allow_inf_nan=False):
    format_version: int = FORMAT_VERSION
    encoder: EncoderSpec
    scenes: list[str]
    training_frames: int
    training_seconds: float
    settings: dict[str, Any]


class LatticeModelConfig(_BaseModelConfig):
    format_version: int = 1  # version 2 changed only the other kinds, so earlier releases can load these
    kind: Literal["lattice"] = "lattice"
    motions: list[tuple[NamedAction, float]]
    camera: ValidatedCamera
    network: str
    shape: Shape
    rewards: RewardFunction
    head: Head = "policy"
    state: ObservationKind = "frames"

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        """Validate `shape` before a network is built, because it determines the network's memory use."""
        shape = self.shape
        if (shape.motions, shape.scenes) != (len(self.motions), len(self.scenes)):
            raise ValueError(
                f"shape has motions={shape.motions} and scenes={shape.scenes}, "
                f"but the config lists {len(self.motions)} motions and {len(self.scenes)} scenes"
            )
        if not 1 <= shape.history <= MAX_HISTORY:
            raise ValueError(f"shape.history={shape.history}; expected 1 to {MAX_HISTORY}")
        if not 0 < self.rewards.discount < 1:
            raise ValueError(f"rewards.discount={self.rewards.discount}; expected a value in (0, 1)")
        return self


class SurveyedModelConfig(_BaseModelConfig):
    kind: Literal["surveyed"] = "surveyed"
    camera: ValidatedCamera


class GeneralModelConfig(_BaseModelConfig):
    kind: Literal["general"] = "general"


ModelConfig = Annotated[
    LatticeModelConfig | SurveyedModelConfig | GeneralModelConfig, Field(discriminator="kind")
]
