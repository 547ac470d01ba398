"""The registry of network classes by name."""

import pkgutil

from nav_rl_ros.core.errors import ModelError
from nav_rl_ros.networks.base import Network, Shape
from nav_rl_ros.networks.default import DefaultNetwork
from nav_rl_ros.networks.siamese import OneHeadSiameseNetwork, SiameseNetwork
from nav_rl_ros.networks.small import LinearNetwork, MLPNetwork, TableNetwork
from nav_rl_ros.networks.variants import (
    AuxiliaryNetwork,
    HierarchicalNetwork,
    ImageToPositionNetwork,
    RecurrentNetwork,
)

BUILT_IN_NETWORKS: dict[str, type[Network]] = {
    "default": DefaultNetwork,
    "siamese": SiameseNetwork,
    "siamese-one-head": OneHeadSiameseNetwork,
    "recurrent": RecurrentNetwork,
    "auxiliary": AuxiliaryNetwork,
    "image-to-position": ImageToPositionNetwork,
    "hierarchical": HierarchicalNetwork,
    "perceptron": MLPNetwork,
    "linear": LinearNetwork,
    "table": TableNetwork,
}


def build_network(name: str, shape: Shape) -> Network:
    """Build a built-in network, or import `module:Class`. Importing runs code: `name` must be the user's."""
    if name in BUILT_IN_NETWORKS:
        return BUILT_IN_NETWORKS[name](shape)
    if ":" not in name:
        raise ModelError(
            f"unknown network '{name}'; expected module:Class or one of {', '.join(BUILT_IN_NETWORKS)}"
        )
    try:
        network_class = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ModelError(f"cannot import the network {name}: {error}. Is it on PYTHONPATH?") from error
    if not (isinstance(network_class, type) and issubclass(network_class, Network)):
        raise ModelError(f"{name} is not a subclass of nav_rl_ros.networks.base.Network")
    return network_class(shape)
