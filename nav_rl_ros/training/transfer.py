"""Transfer to a new scene as in Zhu et al. (2017): freeze the shared layers and train a new head."""

from nav_rl_ros.core.errors import ModelError
from nav_rl_ros.networks.base import Network
from nav_rl_ros.networks.weights import restore_weights
from nav_rl_ros.storage.model import load_model, strip_prefix
from nav_rl_ros.training.settings import TrainSettings


def transfer_shared_layers(network: Network, settings: TrainSettings) -> None:
    """Load `network.shared_layers` from the model at `settings.transfer` and freeze them."""
    if not network.shared_layers:
        raise ModelError(
            f"network={settings.network_name} has no shared layers to transfer; use network=siamese"
        )
    source = load_model(settings.transfer)
    if source.config.kind != "lattice":
        raise ModelError(f"transfer={settings.transfer} is not a lattice model, so it has no shared layers")
    for name, source_value, current_value in (
        ("network", source.config.network, settings.network_name),
        ("encoder", source.config.encoder.name, settings.encoder_spec.name),
        ("encoder_grid", source.config.encoder.grid, settings.encoder_spec.grid),
        ("encoder_size", source.config.encoder.size, settings.encoder_spec.size),
        ("state", source.config.state, settings.state),
        ("history", source.config.shape.history, settings.history),
        ("shape.features", source.config.shape.features, network.shape.features),
    ):
        if source_value != current_value:
            raise ModelError(
                f"{settings.transfer} was trained with {name}={source_value}, not {current_value}"
            )
    for name in network.shared_layers:
        layer = network.get_submodule(name)
        try:
            restore_weights(layer, strip_prefix(source.weights, name))
        except RuntimeError as error:
            raise ModelError(f"the weights of {settings.transfer} do not match the layer '{name}'") from error
        layer.requires_grad_(False)
