"""Construction of the policy for a loaded model."""

from nav_rl_ros.core.errors import ModelError
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.paths import expand_user
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.navigation.navigator import Policy
from nav_rl_ros.navigation.planner_policy import PlannerPolicy
from nav_rl_ros.navigation.settings import PlannerSettings
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.storage.map_file import read_map
from nav_rl_ros.storage.model import Model


def make_policy(model: Model, model_settings: ModelSettings, robot_settings: RobotSettings) -> Policy:
    config = model.config
    encoder_spec = config.encoder
    if model_settings.encoder_precision not in ("auto", encoder_spec.precision):
        if config.kind != "lattice":
            raise ModelError(
                f"--encoder-precision={model_settings.encoder_precision} is only for lattice models; "
                f"{model.name} runs in {encoder_spec.precision}"
            )
        encoder_spec = encoder_spec.model_copy(update={"precision": model_settings.encoder_precision})
    if config.kind == "lattice":
        if model_settings.map:
            raise ModelError(
                f"--map={model_settings.map} is for the planner; {model.name} is a lattice model"
            )
        # Imported lazily: only lattice models need torch, because their network may be user-defined code.
        from nav_rl_ros.navigation.lattice_agent import LatticePolicy
        from nav_rl_ros.networks.registry import BUILT_IN_NETWORKS, build_network

        if config.network not in (*BUILT_IN_NETWORKS, model_settings.network):
            raise ModelError(
                f"the model runs the code {config.network}; if you trust it, pass --network {config.network}"
            )
        network = build_network(config.network, config.shape)
        return LatticePolicy(model, config, network, Encoder(encoder_spec, model_settings.encoder_folder))
    loaded_map = read_map(expand_user(model_settings.map)) if model_settings.map else model.map
    return PlannerPolicy(model, loaded_map, model_settings, robot_settings.radius, PlannerSettings())
