"""Settings that select the model for inference."""

from typing import Literal

from pydantic import Field

from nav_rl_ros.core.settings import Settings

DEFAULT_MODEL, LATTICE_DEMO_MODEL = "planner", "demo"


class ModelSettings(Settings):
    model: str = DEFAULT_MODEL
    """A model directory, or the name of a bundled model."""
    map: str = ""
    """A map file from `nav-rl map build`, in which the planner localizes the robot and its goals."""
    network: str = ""
    """The custom network class (module:Class) that the model is allowed to import."""
    encoder_folder: str = ""
    """A directory that contains the encoder's weights, for offline use."""
    encoder_precision: Literal["auto", "int8", "float32"] = "auto"
    """Encoder precision of a lattice model. int8 is faster; auto uses the training precision."""
    search_radius: float = Field(10.0, ge=0.5, le=25)
    """Search radius with no map, in metres from the robot's position when the target was set."""
