"""Conversion between a torch state dict and the NumPy arrays of a model or checkpoint."""

import numpy as np
import torch


def get_weights(network: torch.nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in network.state_dict().items()}


def restore_weights(network: torch.nn.Module, arrays: dict[str, np.ndarray]) -> None:
    network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
