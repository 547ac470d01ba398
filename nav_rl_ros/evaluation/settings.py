"""Settings of `nav-rl evaluate`."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.model_settings import DEFAULT_MODEL, ModelSettings
from nav_rl_ros.core.simulator import SensorSet
from nav_rl_ros.storage.scene_settings import SceneSettings


class EvaluationSettings(ModelSettings, SceneSettings):
    model: str = DEFAULT_MODEL
    """Model directory or bundled model name. The default applies to `unseen`; `lattice` defaults to demo."""
    protocol: Literal["lattice", "robot", "unseen", "photos"] = "lattice"
    """Evaluation protocol. Without --model, `robot` surveys each room and builds its map. `unseen` uses no
    survey. `photos` scores localization and the goal checker on --images."""
    images: str = ""
    """Photos: a directory of posed images (with poses.json), or a directory of such directories."""
    episodes: int = Field(0, ge=0)
    """Episodes per room and condition. 0: `lattice` 50 (at least 500 in total); `robot` 20; `unseen` 25."""
    targets: int = Field(5, ge=1)
    """Lattice: number of fixed targets per room to evaluate as in Zhu et al."""
    step_limit: int = Field(10_000, ge=1)
    """Lattice: maximum number of steps in a fixed-target episode."""
    flicker: float = Field(0.0, ge=0, lt=1)
    """Lattice: probability that a frame of a fixed-target episode is replaced by a black frame."""
    report: str = ""
    """Lattice: HTML report to write, with the learned policy and values for each target."""
    seed: int = Field(0, ge=0)
    """Random seed for the start and goal poses."""
    condition: tuple[str, ...] = ()
    """Robot, unseen: own_camera, all_views, phone, elsewhere, low_robot, low_robot_phone (the defaults of
    `robot`), night, tilted, portrait, close_up, dim_frames or narrow_camera. Repeatable."""
    sensors: SensorSet = "laser"
    """Robot, unseen: the sensors beside camera and odometry. `ideal` is an exact scan and a level camera."""
    room_type: str = ""
    """Robot, unseen: evaluate only the rooms of this type, such as apartment or house."""
    baseline: Literal["", "random", "turning"] = ""
    """Unseen: baseline to evaluate instead of a model. Baselines and lattice models get an oracle stop."""
    over_topics: bool = False
    """Robot, unseen: run the survey and the episodes with separate ROS nodes, over cmd_vel."""
    keep: str = ""
    """Robot: cache directory for each room's survey and model. Cached ones are reused."""
    jobs: int = Field(2, ge=1, le=256)
    """Robot, unseen: number of rooms to evaluate in parallel."""

    def check_default_scene(self, training_scenes: Sequence[str], default_scene: str) -> None:
        """Require an explicit scene for a scene-specific model that was not trained in `default_scene`."""
        if not (self.scene or self.rooms or default_scene in training_scenes):
            raise SettingsError(
                f"--scene or --rooms is required: {self.model} was trained in {training_scenes[0]}, "
                f"not in the default scene {default_scene}"
            )
